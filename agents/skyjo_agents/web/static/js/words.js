// Numbers, rules and results as the page says them.

import { STANDARD_CARDS, cardsOf, sameDeck, valuesOf } from "./deck.js";

const TENTHS = { signDisplay: "exceptZero", minimumFractionDigits: 1, maximumFractionDigits: 1 };

export const number = (value) => String(value).replace("-", "−");
export const percent = (chance, digits = 1) => `${(100 * chance).toFixed(digits)}%`;
export const signed = (points) => number(points.toLocaleString("en", TENTHS));
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function signedPercent(chance) {
  const size = percent(Math.abs(chance), 0);
  return size === "0%" ? size : `${chance < 0 ? "−" : "+"}${size}`;
}

export const PENALTIES = {
  beaten: "Doubled if beaten",
  tied_or_beaten: "Doubled if tied or beaten",
  off: "Never doubled",
};

export const USUAL_LIMITS = { max_rounds: 200, max_turns: 100 }; // they only keep a match finite, so go unsaid

export function limitsOf({ max_rounds, max_turns }) {
  return [
    max_rounds > 1 && max_rounds !== USUAL_LIMITS.max_rounds && `at most ${max_rounds} rounds`,
    max_turns !== USUAL_LIMITS.max_turns && `at most ${counted(max_turns, "turn")} each in a round`,
  ].filter(Boolean);
}

export function roundWords(round, { max_rounds }) {
  const limited = max_rounds > 1 && max_rounds !== USUAL_LIMITS.max_rounds;
  return limited ? `Round ${round} of ${max_rounds}` : `Round ${round}`;
}

// The deck's values, as in "−1, 2 and 5 to 8".
export function valueWords(rules) {
  const runs = [];
  for (const value of valuesOf(rules)) {
    if (runs.at(-1)?.at(-1) === value - 1) runs.at(-1).push(value);
    else runs.push([value]);
  }
  const worded = (run) => (run.length > 2 ? `${number(run[0])} to ${number(run.at(-1))}` : run.map(number));
  return new Intl.ListFormat("en-GB").format(runs.flatMap(worded));
}

function otherCards(rules) {
  const { columns, with_replacement } = cardsOf(rules);
  return [
    columns !== STANDARD_CARDS.columns && `${columns} columns`,
    !sameDeck(rules, STANDARD_CARDS) && `a deck of ${valueWords(rules)}`,
    with_replacement && "with replacement",
  ];
}

export function variantOf(rules) {
  const length = rules.max_rounds === 1 ? "one round" : `to ${counted(rules.target_score, "point")}`;
  const penalty = rules.penalty !== "beaten" && `finisher ${PENALTIES[rules.penalty].toLowerCase()}`;
  const rows = rules.clear_rows && "rows clear too";
  return [length, ...limitsOf(rules), penalty, rows, ...otherCards(rules)].filter(Boolean).join(" · ");
}

export function roundResult({ scores, finisher, doubled }, names) {
  if (finisher === null) return "Nobody finished within the turn limit, so the cards count as they lie.";
  const score = scores[finisher];
  if (doubled) return `${names[finisher]} finished with ${score / 2} but did not beat everyone: doubled to ${score}.`;
  return `${names[finisher]} finished and scored ${number(score)}.`;
}

export function matchResult(winners, names) {
  const who = new Intl.ListFormat("en").format(winners.map((seat) => names[seat]));
  return `${who} ${winners.length > 1 ? "shared the win" : "won the match"}`;
}

export function endingWords({ ending, winners, forfeiter, names }) {
  if (ending === "abandoned") return { title: "This match was ended early", detail: "It has no winner." };
  const title = matchResult(winners, names);
  return ending === "forfeit" ? { title: `${title} by forfeit`, detail: `${names[forfeiter]} forfeited.` } : { title };
}

export function scoreWords({ scores, finisher, doubled }, seat) {
  return doubled && finisher === seat ? `${scores[seat] / 2}×2` : number(scores[seat]);
}
