// How to play, and what the table's marks and keys mean.

import { h, showDialog } from "./dom.js";

export const ESSENTIALS = [
  "Your twelve cards are added up at the end of each round, so you want low ones. They run from −2 to 12.",
  "Start by turning up two. Then, on your turn, take the discard or draw. Swap that card for one of yours, or discard a drawn card and turn one up.",
  "Three equal cards in a column leave the table, and count nothing.",
  "Turning up your last card gives everyone else one more turn. If one of them scores less, your score doubles.",
  "The rounds' scores add up. When a total reaches the target, usually 100, the match ends and the lowest total wins.",
];
const DETAILS = [
  "When the draw pile is empty, the next draw shuffles all discards but the top one into a new pile.",
  "The highest two cards start the first round. After that, whoever finished the last round starts.",
  "A score of zero or less is never doubled.",
];
const MARKS = [
  ["Gold edge", "A card that you can play now."],
  ["White dot", "The card that a player played last."],
  ["Showing, or up", "The sum of a player's face-up cards. Their total is that of earlier rounds."],
  ["Percentages", "With Hints on, the chance of winning the match after each move. The best has a star."],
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
      [...ESSENTIALS, ...DETAILS].map((line) => h("li", {}, line)),
    ),
    h("h3", {}, "On the table"),
    terms(MARKS),
    h("h3", {}, "Keys"),
    terms(KEYS),
  );
}
