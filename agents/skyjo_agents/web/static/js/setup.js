// The first page: set up a match, go back to one, or open a file.

import { get } from "./api.js";
import { face } from "./cards.js";
import { STANDARD_CARDS, sameDeck, valuesOf } from "./deck.js";
import { button, fill, h, panel } from "./dom.js";
import { filePicker } from "./files.js";
import { cardsDealt, describeRules, essentials, showHelp } from "./help.js";
import { keptMatches } from "./kept.js";
import { matchForm } from "./match-form.js";
import { capital } from "./words.js";

const STANDARD_FAN = [-2, 0, 3, 7, 12]; // one of each colour

export async function setupPage(signal) {
  const lobby = await get("lobby", signal);
  const fan = h("div", { class: "fan", "aria-hidden": "true" });
  const title = h("h1", {});
  const analysis = panel(
    "Advice and review",
    h("p", {}, "Tap in a game at your own table to see the best move, or open a record or a position."),
    h(
      "div",
      { class: "actions" },
      h("a", { class: "button", href: "#advice" }, "Enter a game"),
      filePicker("Open a file…", lobby, signal),
    ),
  );
  const how = h("ul", { class: "how" });
  const howToPlay = panel("How to play", how, button("More, and the keys", showHelp));

  function describe(rules) {
    describeRules(rules);
    fill(fan, fanOf(rules));
    fill(title, `${capital(cardsDealt(rules))} cards. Lowest total wins.`);
    fill(
      how,
      essentials(rules).map((line) => h("li", {}, line)),
    );
  }
  fill("#tools", h("a", { class: "button", href: "#advice" }, "Advice"));
  fill(
    "main",
    h(
      "div",
      { class: "setup" },
      fan,
      title,
      h("div", { class: "stack" }, matchForm(lobby, describe, signal), keptMatches(lobby.matches, signal)),
      h("div", { class: "stack" }, analysis, howToPlay),
    ),
  );
}

// A few of the deck's values, from its lowest to its highest.
function fanOf(rules) {
  const all = sameDeck(rules, STANDARD_CARDS) ? STANDARD_FAN : valuesOf(rules);
  const count = Math.min(all.length, STANDARD_FAN.length);
  return Array.from({ length: count }, (_, index) => {
    const value = all[Math.round((index * (all.length - 1)) / Math.max(count - 1, 1))];
    return h("span", { class: "card", "--offset": index - (count - 1) / 2 }, face(value));
  });
}
