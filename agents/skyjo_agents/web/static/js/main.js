// Picks the page from the address. Matches live on the server, so a reload comes back to the same place.

import { fill, h, showError } from "./dom.js";
import { matchPage } from "./match.js";
import { reviewPage } from "./review.js";
import { setupPage } from "./setup.js";

const PAGES = { match: matchPage, review: reviewPage };
let leaving = new AbortController();

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [name, ...rest] = location.hash.slice(1).split("/");
  for (const part of ["main", "#tools", "#subtitle", "#error"]) fill(part);
  try {
    await (Object.hasOwn(PAGES, name) ? PAGES[name] : setupPage)(signal, ...rest);
  } catch (error) {
    if (signal.aborted) return;
    showError(error);
    fill("main", h("p", { class: "notice" }, h("a", { class: "button primary", href: "#" }, "Back to the start")));
  }
}

addEventListener("hashchange", route);
route();
