// Why a deck or a position cannot be played, in the page's own words, and the note that says so beside a field.

import { STANDARD_CARDS, cardsOf, slotsOf } from "./deck.js";
import { h } from "./dom.js";
import { capital, counted, number } from "./words.js";

const SPARE_CARDS = 2; // beside the grids: the top discard, and one to draw
const cardCount = ({ copies }) => Object.values(copies).reduce((sum, count) => sum + count, 0);

// It takes no room while it is empty.
export const problemNote = () => h("p", { class: "problem", role: "alert" });

export function deckProblem(rules, players) {
  const cards = cardCount(cardsOf(rules));
  const most = cardCount(STANDARD_CARDS);
  const needed = slotsOf(rules) * players + SPARE_CARDS;
  if (cards === 0) return "The deck is empty. Give it some cards.";
  if (cards > most) return `The deck has ${cards} cards, and ${most} is the most. Take out ${cards - most}.`;
  if (cards >= needed || cardsOf(rules).with_replacement) return null;
  const remedy = `Add ${needed - cards}, or let every card come from the whole deck.`;
  return `The deck has ${counted(cards, "card")}, and ${players} players need ${needed}. ${remedy}`;
}

// The prompt's words for a refused position. The server counts the players, where the page names them.
export function problemWords({ title, message, places }, { position, names }) {
  if (title) return { title, detail: message };
  const [part, seat] = places?.[0] ?? [];
  let detail;
  if (part === "total") {
    const total = position.totals[seat];
    const target = position.rules.target_score;
    const reason = total >= target ? `would have ended a match to ${target}` : "is lower than these rules allow";
    detail = `${names[seat]}: a total of ${number(total)} ${reason}.`;
  } else {
    const named = (_, player, has) => `${names[player - 1]}${has ? ": the grid has" : ""}`;
    detail = `${capital(message.replace(/ -(?=\d)/g, " −")).replace(/player (\d)( has)?/gi, named)}.`;
  }
  return { title: "This cannot be", detail };
}
