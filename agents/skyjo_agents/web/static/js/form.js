// The fields that the first page and the advice page share.

import { MINI_CARDS, STANDARD_CARDS, VALUES, cardsOf, sameCards, withCards } from "./deck.js";
import { button, h } from "./dom.js";
import { PENALTIES, USUAL_LIMITS, number } from "./words.js";

export const SIZES = [2, 3, 4, 5, 6, 7, 8];
const TARGETS = { 50: "Speed", 100: "Standard", 150: "Marathon", 200: "Marathon" };
const ONE_ROUND = "one round";
const COLUMNS = [2, 3, 4];
const COPIES = Array.from({ length: 16 }, (_, count) => count);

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
  const cards = cardFields(rules);

  function read() {
    const max_rounds = rules.max_rounds > 1 ? rules.max_rounds : USUAL_LIMITS.max_rounds;
    const limits = length.value === ONE_ROUND ? { max_rounds: 1 } : { target_score: Number(length.value), max_rounds };
    return withCards({ ...rules, ...limits, penalty: penalty.value, clear_rows: rows.checked }, cards.read());
  }
  const elements = [
    h("div", { class: "fields" }, field("Length", length), field("The finisher's score", penalty)),
    h("label", { class: "tick" }, rows, "Equal cards in a row clear too"),
    cards.element,
  ];
  return { elements, read };
}

// The columns and the deck, folded away while they are standard.
function cardFields(rules) {
  const menu = (name, numbers) =>
    choice(
      name,
      numbers.map((each) => [each, String(each)]),
    );
  const columns = menu("columns", COLUMNS);
  const counts = VALUES.map((value) => menu(`copies${value}`, COPIES));
  counts.forEach((count, index) => count.setAttribute("aria-label", `Cards of ${number(VALUES[index])}`));
  const replaced = h("input", { type: "checkbox", name: "replaced", "data-key": "replaced" });

  function show(cards) {
    [columns.value, replaced.checked] = [cards.columns, cards.with_replacement];
    counts.forEach((count, index) => (count.value = cards.copies[VALUES[index]] ?? 0));
  }
  function read() {
    const copies = VALUES.map((value, index) => [value, Number(counts[index].value)]).filter(([, count]) => count);
    return { columns: Number(columns.value), copies: Object.fromEntries(copies), with_replacement: replaced.checked };
  }
  const preset = (label, cards) =>
    button(label, () => {
      show(cards);
      columns.dispatchEvent(new Event("change", { bubbles: true }));
    });
  const presets = [preset("Standard", STANDARD_CARDS), preset("Mini", MINI_CARDS)];
  const element = h(
    "details",
    { class: "cards", open: !sameCards(rules, STANDARD_CARDS) },
    h("summary", {}, "Columns and deck"),
    h("div", { class: "presets" }, field("Columns", columns), presets),
    h(
      "fieldset",
      { class: "copies" },
      h("legend", {}, "Cards of each value"),
      counts.map((count, index) => field(number(VALUES[index]), count)),
    ),
    h("label", { class: "tick" }, replaced, "Every card comes from the whole deck"),
  );
  show(cardsOf(rules));
  return { element, read };
}
