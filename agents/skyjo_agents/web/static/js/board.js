// Draws a frame: the seats, the piles and the prompt. Playing, watching and reviewing all use it.

import { FACE_DOWN, card } from "./cards.js";
import { h } from "./dom.js";
import { number, percent } from "./words.js";

// The game's actions: 0 to 11 put the held card in that slot, and FLIP + slot turns it up.
export const FLIP = 12;
export const DRAW = 24;
export const TAKE = 25;
const ROWS = 3;

export const slotKey = (seat, slot) => `slot-${seat}-${slot}`;

// The place on the table that stands for an action of the mover's.
export function keyOf(action, frame) {
  return action === DRAW ? "pile" : action === TAKE ? "discard" : slotKey(frame.to_move, action % FLIP);
}

// `places` maps a place's key to what it offers: { onclick, hint, marks }.
export function board({ frame, names, person = null, places = {}, touched = [], chances, winners = [], prompt }) {
  const seats = names.map((name, seat) => {
    const details = { name, touched: touched[seat], chance: chances?.[seat], won: winners.includes(seat) };
    return seatPanel(frame, seat, places, details);
  });
  const layout = names.length === 2 ? "duel" : person === null ? "round-table" : "facing";
  const others = names.length - (layout === "round-table" ? 0 : 1);
  return h(
    "div",
    { class: ["board", layout, person === null && "watched"], "data-others": others },
    prompt,
    layout !== "round-table" && h("div", { class: "own" }, seats.shift()),
    piles(frame, places),
    h("div", { class: "others" }, seats),
  );
}

export function promptBox({ title, detail, tone, actions }) {
  return h(
    "div",
    { class: ["prompt", tone] },
    h("div", {}, h("h1", {}, title), h("p", {}, detail)),
    actions && h("div", { class: "actions" }, actions),
  );
}

export function seatName(name, seat) {
  return h("span", { class: ["name", `colour-${seat}`], title: name }, name);
}

function seatPanel(frame, seat, places, { name, touched, chance, won }) {
  const cards = frame.grids[seat].map((value, slot) => {
    const key = slotKey(seat, slot);
    const label = `${name}, column ${Math.floor(slot / ROWS) + 1}, row ${(slot % ROWS) + 1}`;
    const cleared = frame.cleared.find(([owner, place]) => owner === seat && place === slot)?.[2];
    return card({ key, label, value, cleared, marks: slot === touched && value !== null && "touched", ...places[key] });
  });
  const total = frame.totals[seat];
  return h(
    "section",
    { class: ["seat", frame.to_move === seat && "moving", won && "won"], "aria-label": name },
    h("h2", {}, seatName(name, seat), h("span", { class: "total" }, h("small", {}, "total "), number(total))),
    h("div", { class: "grid" }, cards),
    h(
      "footer",
      {},
      standing(frame, seat),
      chance !== undefined && h("span", { class: "chance" }, percent(chance, 0), h("small", {}, " to win")),
    ),
    ribbon(frame, seat, won),
  );
}

function standing({ grids, scored }, seat) {
  if (!scored) {
    const showing = grids[seat].filter(Number.isInteger).reduce((sum, value) => sum + value, 0);
    return h("span", {}, h("b", {}, number(showing)), h("small", {}, " showing"));
  }
  const score = scored.scores[seat];
  const doubled = scored.doubled && scored.finisher === seat;
  return h(
    "span",
    { class: "score" },
    doubled ? `${score / 2} × 2 = ` : h("small", {}, "scores "),
    h("b", {}, number(score)),
  );
}

function ribbon({ finisher, scored, to_move, cleared }, seat, won) {
  const flag = (text, tone) => h("span", { class: ["ribbon", tone] }, text);
  if (won) return flag("Winner", "gold");
  if (finisher === seat) return scored?.doubled ? flag("Doubled", "red") : flag("Finished", "plain");
  if (cleared.some(([owner]) => owner === seat)) return flag("Cleared", "green");
  return finisher !== null && to_move === seat && flag("Last turn", "red");
}

function piles(frame, places) {
  const hand = frame.held ?? (frame.phase === "holding_drawn" ? FACE_DOWN : null);
  const pile = (key, label, value, note) =>
    h("div", { class: key }, card({ key, label, value, ...places[key] }), h("span", {}, label, note));
  return h(
    "div",
    { class: "piles" },
    pile("pile", "Draw", frame.pile ? FACE_DOWN : null, h("small", {}, ` ${frame.pile}`)),
    pile("discard", "Discard", frame.discard),
    pile("hand", "In hand", hand),
  );
}
