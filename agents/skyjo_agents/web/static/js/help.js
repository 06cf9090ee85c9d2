// How to play, and what the table's marks and keys mean.

import { STANDARD_CARDS, cardsOf, sameDeck, valuesOf } from "./deck.js";
import { fill, h, showDialog } from "./dom.js";
import { USUAL_LIMITS, counted, number, valueWords, variantOf } from "./words.js";

const STANDARD = { target_score: 100, penalty: "beaten", clear_rows: false, ...USUAL_LIMITS };
const CARDS_DEALT = { 2: "six", 3: "nine", 4: "twelve" }; // by columns
const DOUBLING = {
  beaten: "If one of them scores less, your score doubles.",
  tied_or_beaten: "If one of them scores less or the same, your score doubles.",
  off: "In this match there is no penalty for finishing.",
};
const MARKS = [
  ["Gold edge", "A card that you can play now."],
  ["White dot", "The card that a player played last."],
  ["Showing, or up", "The sum of a player's face-up cards. Their total is that of earlier rounds."],
  ["81+61=142", "After a round, on a small seat: the total before it, the round's score and the new total."],
  ["Turns left", "The player's turns before the round is scored as it lies, unless somebody finishes first."],
  ["Percentages", "With Hints on, the chance of winning the match after each move. The best has a star."],
  [
    "Points, as +4.2",
    "They rank the moves once a match is all but decided: the lead to expect in this round, less 1 for each 0.1% of chance given up.",
  ],
  ["Round numbers", "In the score sheet, they open the table as that round ended."],
];
const KEYS = [
  ["Arrows, Enter", "Move between the cards that can be played, and play one."],
  ["D, T", "Draw, or take the discard."],
  ["X", "Discard the drawn card, or keep it after all."],
  ["N", "Next round."],
  ["H", "Hints."],
  ["P, S", "Pause and step, when watching."],
  ["U", "Undo, under Advice."],
  ["←, →, Home, End", "Step through a review."],
  ["?", "This help."],
];

let played = STANDARD; // the rules that the help describes

export function describeRules(rules = STANDARD) {
  played = rules;
}

// A phone has room for the title only.
export function showHeading(title, rules, page) {
  describeRules(rules);
  fill("#subtitle", page && h("span", {}, `${page} · `), h("b", {}, title), h("span", {}, ` · ${variantOf(rules)}`));
}

export const cardsDealt = (rules) => CARDS_DEALT[cardsOf(rules).columns];

export function essentials(rules) {
  const lines = rules.clear_rows ? "in a column, or three or four side by side in a row," : "in a column";
  return [
    `Your ${cardsDealt(rules)} cards are added up at the end of each round, so you want low ones. The deck has ${valueWords(rules) || "no cards"}.`,
    "Start by turning up two. Then, on your turn, take the discard or draw. Swap that card for one of yours, or discard a drawn card and turn one up.",
    `Three equal cards ${lines} leave the table, and count nothing.`,
    `Turning up your last card gives everyone else one more turn. ${DOUBLING[rules.penalty]}`,
    ending(rules),
  ];
}

function ending({ max_rounds, target_score }) {
  if (max_rounds === 1) return "The match is one round, and the lowest total wins.";
  const limit = max_rounds === USUAL_LIMITS.max_rounds ? "" : ` or after ${max_rounds} rounds,`;
  return `The rounds' scores add up. When a total reaches the target of ${target_score},${limit} the match ends and the lowest total wins.`;
}

function details(rules) {
  const { max_rounds, max_turns, penalty, clear_rows } = rules;
  const { copies, with_replacement } = cardsOf(rules);
  const counts = valuesOf(rules).map((value) => `${copies[value]} of ${number(value)}`);
  const later = max_rounds > 1 ? " After that, whoever finished the last round starts." : "";
  return [
    clear_rows && "Empty places do not separate the cards of a row. A column that has lost a card cannot be cleared.",
    !sameDeck(rules, STANDARD_CARDS) && `The deck's cards: ${counts.join(", ")}.`,
    with_replacement
      ? "Every card comes from the whole deck, so the odds never change and the draw pile never runs out."
      : "When the draw pile is empty, the next draw shuffles all discards but the top one into a new pile.",
    `The highest two cards start the first round.${later}`,
    penalty !== "off" && "A score of zero or less is never doubled.",
    max_turns !== USUAL_LIMITS.max_turns &&
      `If nobody has finished after ${counted(max_turns, "turn")} each, the round is scored as it lies.`,
  ].filter(Boolean);
}

export function showHelp() {
  const terms = (pairs) =>
    h(
      "dl",
      { class: "terms" },
      pairs.map(([term, text]) => [h("dt", {}, term), h("dd", {}, text)]),
    );
  showDialog(
    "How to play",
    h(
      "ul",
      { class: "how" },
      [...essentials(played), ...details(played)].map((line) => h("li", {}, line)),
    ),
    h("h3", {}, "On the table"),
    terms(MARKS),
    h("h3", {}, "Keys"),
    terms(KEYS),
  );
}
