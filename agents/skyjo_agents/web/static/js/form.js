// The fields that the first page and the advice page share.

import { STANDARD_CARDS, VALUES, cardsOf, sameCards, withCards } from "./deck.js";
import { button, fill, h } from "./dom.js";
import { deckProblem, problemNote } from "./problems.js";
import { PENALTIES, USUAL_LIMITS, number } from "./words.js";

export const SIZES = [2, 3, 4, 5, 6, 7, 8];
const TARGETS = { 50: "Speed", 100: "Standard", 150: "Marathon", 200: "Marathon" };
const ONE_ROUND = "one round";
const COLUMNS = [2, 3, 4];
const COPIES = Array.from({ length: 16 }, (_, count) => count);
const TURN_LIMITS = [5, 10, 15, 20, 30, 50, USUAL_LIMITS.max_turns];
const GAMES = { standard: "Standard", mini: "Mini" };

export function field(label, control, ...notes) {
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, notes);
}

export function choice(name, options, chosen) {
  const option = ([value, text]) => h("option", { value: String(value), selected: value === chosen }, text);
  return h("select", { name, id: name, "data-key": name }, options.map(option));
}

export function numberChoice(name, numbers, chosen) {
  const options = numbers.map((each) => [each, String(each)]);
  return choice(name, options, chosen);
}

// A button for each of the server's named `games`, which calls `choose(name)`. `show(rules)` lights the one that is set.
export function gameButtons(games, choose) {
  const buttons = Object.entries(GAMES).map(([name, label]) => [
    name,
    button(label, () => choose(name), { "data-key": name }),
  ]);
  const note = h(
    "p",
    { class: "note" },
    "Mini has six cards and one round. It is solved, so it has a perfect opponent.",
  );
  function show(rules) {
    for (const [name, each] of buttons) {
      const game = name === "mini" ? games.mini : { ...games[name], num_players: rules.num_players };
      const others = Object.keys(game).filter((setting) => !(setting in STANDARD_CARDS));
      each.setAttribute("aria-pressed", sameCards(rules, game) && others.every((key) => rules[key] === game[key]));
    }
  }
  const element = h(
    "fieldset",
    { class: "games" },
    h("legend", {}, "Game"),
    buttons.map(([, each]) => each),
    note,
  );
  return { element, show };
}

// `read()` gives `rules` with the person's changes. `checkDeck(players)` shows the deck's problem, and returns it.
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
    const changes = {
      ...limits,
      max_turns: Number(cards.turns.value),
      penalty: penalty.value,
      clear_rows: rows.checked,
    };
    return withCards({ ...rules, ...changes }, cards.read());
  }
  function checkDeck(players) {
    const problem = deckProblem(read(), players);
    fill(cards.problem, problem);
    if (problem) cards.element.open = true;
    return problem;
  }
  const elements = [
    h("div", { class: "fields" }, field("Length", length), field("The finisher's score", penalty)),
    h("label", { class: "tick" }, rows, "Equal cards in a row clear too"),
    cards.element,
  ];
  return { elements, read, checkDeck };
}

// The columns, the deck and the turn limit, folded away while the cards are standard.
function cardFields(rules) {
  const cards = cardsOf(rules);
  const columns = numberChoice("columns", COLUMNS, cards.columns);
  const limits = [...new Set([...TURN_LIMITS, rules.max_turns])].sort((a, b) => a - b);
  const turns = numberChoice("turns", limits, rules.max_turns);
  const counts = VALUES.map((value) => numberChoice(`copies${value}`, COPIES, cards.copies[value] ?? 0));
  counts.forEach((count, index) => count.setAttribute("aria-label", `Cards of ${number(VALUES[index])}`));
  const replaced = h("input", {
    type: "checkbox",
    name: "replaced",
    "data-key": "replaced",
    checked: cards.with_replacement,
  });
  const problem = problemNote();

  function read() {
    const copies = VALUES.map((value, index) => [value, Number(counts[index].value)]).filter(([, count]) => count);
    return { columns: Number(columns.value), copies: Object.fromEntries(copies), with_replacement: replaced.checked };
  }
  const element = h(
    "details",
    { class: "cards", open: !sameCards(rules, STANDARD_CARDS) },
    h("summary", {}, "Columns, deck and turn limit"),
    h("div", { class: "fields" }, field("Columns", columns), field("Turns each in a round", turns)),
    h(
      "fieldset",
      { class: "copies" },
      h("legend", {}, "Cards of each value"),
      counts.map((count, index) => field(number(VALUES[index]), count)),
    ),
    problem,
    h("label", { class: "tick" }, replaced, "Every card comes from the whole deck"),
  );
  return { element, read, turns, problem };
}
