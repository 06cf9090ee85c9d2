// The columns and the deck of a match. Its rules have these three fields only if one is not standard.

export const ROWS = 3;
export const VALUES = Array.from({ length: 15 }, (_, index) => index - 2);
export const STANDARD_CARDS = {
  columns: 4,
  copies: Object.fromEntries(VALUES.map((value) => [value, { "-2": 5, 0: 15 }[value] ?? 10])),
  with_replacement: false,
};
export const PERFECT = "perfect"; // the agent that plays only games small enough to solve, such as Mini

export const cardsOf = ({ columns, copies, with_replacement }) =>
  copies ? { columns, copies, with_replacement } : STANDARD_CARDS;
export const slotsOf = (rules) => ROWS * cardsOf(rules).columns;
export const valuesOf = (rules) => VALUES.filter((value) => cardsOf(rules).copies[value]);

export function sameDeck(rules, others) {
  const [copies, otherCopies] = [rules, others].map((each) => cardsOf(each).copies);
  return VALUES.every((value) => (copies[value] ?? 0) === (otherCopies[value] ?? 0));
}

export function sameCards(rules, others) {
  const [one, other] = [rules, others].map(cardsOf);
  return one.columns === other.columns && one.with_replacement === other.with_replacement && sameDeck(one, other);
}

// `rules`, played with these cards instead.
export function withCards(rules, cards) {
  const others = Object.entries(rules).filter(([name]) => !(name in STANDARD_CARDS));
  return { ...Object.fromEntries(others), ...(sameCards(cards, STANDARD_CARDS) ? {} : cards) };
}
