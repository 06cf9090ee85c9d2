// Changes to a position that is being entered. Whether the result is possible is for the server to say.

import { slotKey } from "./board.js";
import { FACE_DOWN } from "./cards.js";
import { ROWS, cardsOf, sameCards, slotsOf } from "./deck.js";
import { usualName } from "./notebook.js";
import { deckProblem } from "./problems.js";

// A place is [part, seat, slot], as the server names those that are wrong.
export const FIRST_PLACE = ["grid", 0, 0];
const OPENING_CARDS = 2;

function readingOrder(rules) {
  const { columns } = cardsOf(rules);
  return Array.from({ length: slotsOf(rules) }, (_, index) => ROWS * (index % columns) + Math.floor(index / columns));
}

export function placeKey([part, seat, slot]) {
  if (part === "grid") return slot === null ? `seat-${seat}` : slotKey(seat, slot);
  return { total: `total-${seat}`, held: "hand", buried: "discard" }[part] ?? part;
}

export function editablePlaces({ grids, rules }) {
  const slots = readingOrder(rules);
  return [...grids.flatMap((_, seat) => slots.map((slot) => ["grid", seat, slot])), ["discard"], ["held"]];
}

export function blankEntry(rules, players) {
  const position = { rules, grids: [], totals: [], discard: null, held: null, to_move: 0, buried: [], round: 0 };
  return { ...withPlayers({ position, names: [] }, players), editing: true, fresh: true };
}

export function withPlayers({ position, names }, players) {
  const resized = (list, fresh) => Array.from({ length: players }, (_, seat) => list[seat] ?? fresh(seat));
  const changes = {
    grids: resized(position.grids, () => Array(slotsOf(position.rules)).fill(FACE_DOWN)),
    totals: resized(position.totals, () => 0),
    to_move: Math.min(position.to_move, players - 1),
    starter: null,
  };
  return { position: edited(position, changes), names: resized(names, usualName), cursor: FIRST_PLACE, move: null };
}

// In the opening, which goes by seat, this is who starts after it: a seat, or null for the highest cards.
export function withMover({ position }, seat) {
  const starter = isOpening(position) ? seat : position.starter;
  return { position: edited(position, { to_move: seat ?? 0, starter }), move: null };
}

// Columns come and go at the right.
export function withRules({ position }, rules) {
  const changed = { ...position, rules, round: Math.min(position.round, rules.max_rounds - 1) };
  if (sameCards(rules, position.rules)) return { position: changed };
  const dealt = Array(slotsOf(rules)).fill(FACE_DOWN);
  const grids = position.grids.map((grid) => [...grid, ...dealt].slice(0, dealt.length));
  return { position: edited(changed, { grids }), cursor: FIRST_PLACE, move: null };
}

// The draw pile's cards followed from the moves, and do not hold for other cards.
export function edited(position, changes) {
  return { ...position, ...changes, pile: null };
}

// `value` is a number, FACE_DOWN, or null for no card.
export function withCard(position, [part, seat, slot], value) {
  const card = value === FACE_DOWN ? null : value;
  if (part === "discard") return edited(position, { discard: card });
  if (part === "held") return edited(position, { held: card, taken: Boolean(position.taken) && card !== null });
  const together = (other) => !position.rules.clear_rows && Math.floor(other / ROWS) === Math.floor(slot / ROWS);
  const grid = position.grids[seat].map((old, other) => {
    if (other === slot || (together(other) && value === null)) return value;
    return together(other) && old === null ? FACE_DOWN : old;
  });
  return edited(position, { grids: position.grids.with(seat, grid) });
}

// A move with `value` as the card from `place`, instead of any that was entered there before.
export function withShownCard({ action, cards, places }, place, value) {
  const elsewhere = (_, index) => placeKey(places[index]) !== placeKey(place);
  return { action, cards: [...cards.filter(elsewhere), value], places: [...places.filter(elsewhere), place] };
}

export function withoutLastCard({ action, cards, places }) {
  return { action, cards: cards.slice(0, -1), places: places?.slice(0, -1) };
}

// Row by row, past cleared slots, and at last to the discard. A card in hand is the exception, so it must be picked.
export function nextPlace(position, place) {
  if (place[0] !== "grid") return place;
  const places = editablePlaces(position);
  const later = places.slice(places.map(placeKey).indexOf(placeKey(place)) + 1);
  return later.find(([part, seat, slot]) => part !== "grid" || position.grids[seat][slot] !== null);
}

const turnedUp = ({ grids }) => grids.map((grid) => grid.filter((value) => value !== FACE_DOWN).length);

export function isOpening(position) {
  const turned = turnedUp(position);
  return position.held === null && Math.min(...turned) < OPENING_CARDS && Math.max(...turned) <= OPENING_CARDS;
}

// A refusal that needs no server: a deck that cannot be dealt, or what is still to be entered.
export function evidentProblem({ position, names }) {
  const deck = deckProblem(position.rules, names.length);
  if (deck) return { title: "Change the deck under This game", message: deck };
  const request = (message, place) => ({ title: "Not all is entered", message, places: [place] });
  const turned = turnedUp(position);
  const seat = turned.findIndex((count) => count < OPENING_CARDS);
  // An opening can be followed only in seat order.
  if (isOpening(position) && turned.slice(seat + 1).some(Boolean))
    return request(`Enter the two cards that ${names[seat]} turned up.`, ["grid", seat, null]);
  return position.discard === null && !position.taken ? request("Enter the top discard.", ["discard"]) : null;
}

export function frameOf({ grids, totals, discard, held, to_move }) {
  return { grids, totals, discard, held, to_move, finisher: null, cleared: [], scored: null };
}
