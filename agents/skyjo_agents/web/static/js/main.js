// Picks the page from the address. Matches live on the server, so a reload comes back to the same place.

import { advicePage } from "./advice.js";
import { fill, showFailure } from "./dom.js";
import { describeRules, showHelp } from "./help.js";
import { matchPage } from "./match.js";
import { guardAgainstSecondPresses } from "./presses.js";
import { reviewPage } from "./review.js";
import { setupPage } from "./setup.js";

const PAGES = { match: matchPage, review: reviewPage, advice: advicePage };
let leaving = new AbortController();

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [name, ...rest] = location.hash.slice(1).split("/");
  for (const part of ["main", "#tools", "#subtitle", "#error"]) fill(part);
  document.querySelector("dialog").close();
  describeRules();
  try {
    await (Object.hasOwn(PAGES, name) ? PAGES[name] : setupPage)(signal, ...rest);
  } catch (error) {
    if (!signal.aborted) showFailure(error, route);
  }
}

guardAgainstSecondPresses();
document.querySelector("#help").addEventListener("click", showHelp);
addEventListener("keydown", (event) => event.key === "?" && showHelp());
// An error stays for the whole of a tap on it, or that tap would reach whatever lies beneath.
addEventListener("pointerdown", (event) => event.target.closest("#error") || fill("#error"));
document.querySelector("#error").addEventListener("click", () => fill("#error"));
addEventListener("hashchange", route);
route();
