// The fields that the first page and the advice page share.

import { h } from "./dom.js";
import { PENALTIES, USUAL_LIMITS } from "./words.js";

export const SIZES = [2, 3, 4, 5, 6, 7, 8];
const TARGETS = { 50: "Speed", 100: "Standard", 150: "Marathon", 200: "Marathon" };
const ONE_ROUND = "one round";

export function field(label, control, ...notes) {
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, notes);
}

export function choice(name, options, chosen) {
  const option = ([value, text]) => h("option", { value: String(value), selected: value === chosen }, text);
  return h("select", { name, id: name, "data-key": name }, options.map(option));
}

// `read()` gives `rules` with the person's changes.
export function rulesFields(rules) {
  const targets = Object.entries({ [rules.target_score]: "Custom", ...TARGETS });
  const lengths = [...targets.map(([target, name]) => [target, `${name}, to ${target}`]), [ONE_ROUND, "One round"]];
  const length = choice("duration", lengths, rules.max_rounds === 1 ? ONE_ROUND : String(rules.target_score));
  const penalty = choice("penalty", Object.entries(PENALTIES), rules.penalty);
  const rows = h("input", { type: "checkbox", name: "rows", "data-key": "rows", checked: rules.clear_rows });

  function read() {
    const max_rounds = rules.max_rounds > 1 ? rules.max_rounds : USUAL_LIMITS.max_rounds;
    const limits = length.value === ONE_ROUND ? { max_rounds: 1 } : { target_score: Number(length.value), max_rounds };
    return { ...rules, ...limits, penalty: penalty.value, clear_rows: rows.checked };
  }
  const elements = [
    h("div", { class: "fields" }, field("Length", length), field("The finisher's score", penalty)),
    h("label", { class: "tick" }, rows, "Equal cards in a row clear too"),
  ];
  return { elements, read };
}
