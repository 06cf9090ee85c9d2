// One card. Its value is a number, FACE_DOWN, or null where no card lies.

import { h } from "./dom.js";
import { number, percent, signed } from "./words.js";

export const FACE_DOWN = "?";
const BANDS = [
  [-1, "negative"],
  [0, "zero"],
  [4, "low"],
  [8, "middle"],
  [12, "high"],
];

export function face(value, extraClass) {
  if (value === null) return h("span", { class: "face none" });
  if (value === FACE_DOWN) return h("span", { class: "face back" });
  const [, band] = BANDS.find(([highest]) => value <= highest);
  return h("span", { class: ["face", band, extraClass] }, number(value));
}

// `key` names the place, for focus and motion. Without `onclick` the card cannot be played.
export function card({ key, label, value, cleared, onclick, hints = [], marks }) {
  const spoken = value === null ? "empty" : value === FACE_DOWN ? "face down" : number(value);
  const worth = hints.map(spokenHint).join("");
  const attributes = { type: "button", "data-key": key, "aria-label": `${label}: ${spoken}${worth}` };
  return h(
    "button",
    { ...attributes, class: ["card", marks], disabled: !onclick, onclick },
    face(value),
    cleared !== undefined && face(cleared, "cleared"),
    hints.map(badge),
  );
}

// A hint shows the figure that ranks the moves: its `points` in a match that is all but decided, and else its `chance`.
function badge({ chance, points, best, label, above }) {
  const figure = points === undefined ? percent(chance) : signed(points);
  return h("span", { class: ["hint", best && "best", above && "above"] }, label && `${label} `, figure);
}

function spokenHint({ chance, points, best }) {
  const figure = points === undefined ? `${percent(chance)} to win` : `${signed(points)} points`;
  return `, ${figure}${best ? ", the best move" : ""}`;
}
