// Draws a frame: the seats, the piles and the prompt. Playing, watching, reviewing and advice all use it.

import { FACE_DOWN, card } from "./cards.js";
import { ROWS } from "./deck.js";
import { h } from "./dom.js";
import { number, percent, scoreWords } from "./words.js";

// The game's actions: 0 to 11 put the held card in that slot, and FLIP + slot turns it up.
export const FLIP = 12;
export const DRAW = 24;
export const TAKE = 25;
// What is kept when a name is shortened, since names often differ only there: a short last part, or a seat's number.
const NAME_END = /(?<=[-/:])[^-/:]{1,8}$|.{0,2}$/su;
const NEAR_LIMIT = 20; // turns

// A screen with room for one large seat only.
export const compact = matchMedia("(width <= 640px), (height <= 520px)");

export const isFlip = (action) => action >= FLIP && action < DRAW;
export const slotKey = (seat, slot) => `slot-${seat}-${slot}`;
export const slotName = (slot) => `column ${Math.floor(slot / ROWS) + 1}, row ${(slot % ROWS) + 1}`;

// The mover's turns before the turn limit, if it is near.
export const turnsLeft = ({ turns_left }) => (turns_left <= NEAR_LIMIT ? turns_left : null);
export const isLastTurn = (frame) => frame.finisher !== null || frame.turns_left === 1;

// The place on the table that stands for an action of the mover's.
export function keyOf(action, frame) {
  return action === DRAW ? "pile" : action === TAKE ? "discard" : slotKey(frame.to_move, action % FLIP);
}

// The seat in `focus` is drawn large. `places` maps a place's key to what it offers: { onclick, hints, marks } for a
// card, { marks } for a whole seat, and { oninput, marks } for a total.
export function board({ frame, names, focus, places = {}, touched = [], chances, winners = [], prompt, kind }) {
  const seats = names.map((name, seat) => {
    const details = { name, touched: touched[seat], chance: chances?.[seat], won: winners.includes(seat) };
    return seatPanel(frame, seat, places, details);
  });
  const layout = names.length === 2 ? "duel" : focus === null ? "round-table" : "facing";
  const own = layout !== "round-table" && h("div", { class: "own" }, seats.splice(focus ?? 0, 1));
  return h(
    "div",
    { class: ["board", layout, focus === null && "watched", kind], "data-others": seats.length },
    prompt,
    own,
    piles(frame, places),
    h("div", { class: "others" }, seats),
  );
}

// A round of the score sheet, with the totals after it.
export function scoredTable(round, totals, names) {
  const frame = { grids: round.grids, totals, scored: round, finisher: round.finisher, cleared: [] };
  return h(
    "div",
    { class: "scored" },
    names.map((name, seat) => seatPanel(frame, seat, {}, { name })),
  );
}

// Gives a board the marks and words of a `fresh` one with the same cards. No control is replaced, so a field keeps its
// caret and no tap is lost.
export function retouch(shown, fresh) {
  const [parts, freshParts] = [shown, fresh].map((each) => each.querySelectorAll(".prompt, .seat, [data-key]"));
  parts.forEach((part, index) => (part.className = freshParts[index].className));
  shown.querySelector(".prompt > div").replaceWith(fresh.querySelector(".prompt > div"));
}

export function promptBox({ title, detail, recent, tone, actions }) {
  return h(
    "div",
    { class: ["prompt", tone] },
    h("div", {}, h("h1", {}, title), h("p", {}, detail)),
    actions && h("div", { class: "actions" }, actions),
    recent !== undefined && h("p", { class: "recent" }, recent),
  );
}

export function seatName(name, seat) {
  const cut = name.search(NAME_END);
  const parts = [name.slice(0, cut), name.slice(cut)].map((part) => h("span", {}, part));
  return h("span", { class: ["name", `colour-${seat}`], title: name }, parts);
}

function seatPanel(frame, seat, places, { name, touched, chance, won }) {
  const cards = frame.grids[seat].map((value, slot) => {
    const key = slotKey(seat, slot);
    const label = `${name}, ${slotName(slot)}`;
    const cleared = frame.cleared.find(([owner, place]) => owner === seat && place === slot)?.[2];
    return card({ key, label, value, cleared, marks: slot === touched && value !== null && "touched", ...places[key] });
  });
  const marks = [frame.to_move === seat && "moving", won && "won", places[`seat-${seat}`]?.marks];
  return h(
    "section",
    { class: ["seat", marks], "aria-label": name },
    h(
      "div",
      {},
      h("h2", {}, seatName(name, seat)),
      h("span", { class: "total" }, h("small", {}, "total "), total(frame, seat, name, places[`total-${seat}`])),
      h("div", { class: "grid" }, cards),
      standing(frame, seat),
      chance !== undefined && h("span", { class: "chance" }, percent(chance, 0), h("small", {}, " to win")),
    ),
    ribbon(frame, seat, won),
  );
}

function total({ totals }, seat, name, { oninput, marks } = {}) {
  if (!oninput) return number(totals[seat]);
  return h("input", {
    type: "number",
    value: String(totals[seat]),
    class: [marks],
    "aria-label": `${name}, total`,
    "data-key": `total-${seat}`,
    onfocus: (event) => event.target.select(),
    oninput: (event) => oninput(Math.trunc(event.target.valueAsNumber) || 0),
  });
}

// A small seat has no room for words, so it shows a scored round as a sum: 81+61=142.
function standing({ grids, totals, scored }, seat) {
  if (scored) {
    const score = scored.scores[seat];
    const before = h("small", { class: "short" }, `${number(totals[seat] - score)}${score < 0 ? "" : "+"}`);
    const parts = [h("small", {}, "scores "), before, h("b", {}, scoreWords(scored, seat))];
    return h("span", { class: "standing score" }, parts, h("small", { class: "short" }, "="));
  }
  const showing = grids[seat].filter(Number.isInteger).reduce((sum, value) => sum + value, 0);
  const words = [h("small", {}, " showing"), h("small", { class: "short" }, " up")];
  return h("span", { class: "standing" }, h("b", {}, number(showing)), words);
}

function ribbon(frame, seat, won) {
  const { finisher, scored, to_move, cleared } = frame;
  const flag = (text, tone) => h("span", { class: ["ribbon", tone] }, text);
  if (won) return flag("Winner", "gold");
  if (finisher === seat) return scored?.doubled ? flag("Doubled", "red") : flag("Finished", "plain");
  if (cleared.some(([owner]) => owner === seat)) return flag("Cleared", "green");
  if (to_move !== seat) return null;
  if (isLastTurn(frame)) return flag("Last turn", "red");
  return turnsLeft(frame) && flag(`${turnsLeft(frame)} turns left`, "plain");
}

function piles(frame, places) {
  const hand = frame.held ?? (frame.phase === "holding_drawn" ? FACE_DOWN : null);
  const pile = (key, label, value, note) =>
    h("div", { class: key }, card({ key, label, value, ...places[key] }), h("span", {}, label, note));
  return h(
    "div",
    { class: "piles" },
    pile("pile", "Draw", frame.pile === 0 ? null : FACE_DOWN, h("small", {}, ` ${frame.pile ?? ""}`)),
    pile("discard", "Discard", frame.discard),
    pile("hand", "In hand", hand),
  );
}
