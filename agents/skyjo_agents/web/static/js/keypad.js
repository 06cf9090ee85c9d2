// The cards to choose from when a real game is entered.

import { FACE_DOWN, face } from "./cards.js";
import { VALUES, valuesOf } from "./deck.js";
import { h } from "./dom.js";
import { number } from "./words.js";

// Built once, so that it keeps the focus and loses no quick tap. `offer` takes "any", "values" or null.
// It keeps its room while it is idle, so that nothing moves under a finger.
export function keypad(pick) {
  const key = (value, label, text) =>
    h("button", { type: "button", "aria-label": label, onclick: () => pick(value) }, face(value), text);
  const blanks = [key(FACE_DOWN, "face down", h("b", {}, "?")), key(null, "no card", h("b", {}, "none"))];
  const values = VALUES.map((value) => key(value, number(value)));
  const element = h(
    "div",
    { class: "keypad", role: "group", "aria-label": "Cards", "data-repeats": true },
    values,
    blanks,
  );
  function offer(what, rules) {
    values.forEach((each, index) => (each.hidden = !valuesOf(rules).includes(VALUES[index])));
    for (const each of values) each.disabled = !what;
    element.classList.toggle("idle", !what);
    for (const blank of blanks) blank.hidden = what !== "any";
  }
  return { element, offer };
}
