// Numbers, rules and results as the page says them.

export const number = (value) => String(value).replace("-", "−");
export const percent = (chance, digits = 1) => `${(100 * chance).toFixed(digits)}%`;

export function signedPercent(chance) {
  const size = percent(Math.abs(chance), 0);
  return size === "0%" ? size : `${chance < 0 ? "−" : "+"}${size}`;
}

export const PENALTIES = {
  beaten: "Doubled if beaten",
  tied_or_beaten: "Doubled if tied or beaten",
  off: "Never doubled",
};

function lengthOf(rules) {
  return rules.max_rounds === 1 ? "one round" : `to ${rules.target_score} points`;
}

export function variantOf(rules) {
  const penalty = rules.penalty !== "beaten" && `finisher ${PENALTIES[rules.penalty].toLowerCase()}`;
  return [lengthOf(rules), penalty, rules.clear_rows && "rows clear too"].filter(Boolean).join(" · ");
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
