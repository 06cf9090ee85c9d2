// What the person may do now, and how the page asks for it. `discarding` is true once they have chosen to throw away
// the drawn card, and have still to pick one to turn up.

import { DRAW, FLIP, keyOf } from "./board.js";
import { FACE_DOWN } from "./cards.js";
import { matchResult, number, roundResult } from "./words.js";

const isFlip = (action) => action >= FLIP && action < DRAW;

// The places that can be played, each with its hint. `moves` has the functions `play` and `toggleDiscarding`.
export function offeredPlaces({ frame, legal, hints = [] }, discarding, moves) {
  const hintFor = (wanted) => {
    const rank = hints.findIndex(([action]) => wanted(action));
    return rank >= 0 && { chance: hints[rank][1], best: rank === 0 };
  };
  const mayDiscard = frame.phase === "holding_drawn" && legal.length > 0;
  const places = {};
  for (const action of legal.filter((action) => !mayDiscard || isFlip(action) === discarding)) {
    places[keyOf(action, frame)] = { onclick: () => moves.play(action), hint: hintFor((other) => other === action) };
  }
  if (mayDiscard && discarding) {
    places.hand = { onclick: moves.toggleDiscarding, hint: hintFor((action) => !isFlip(action)), marks: "leaving" };
  } else if (mayDiscard) {
    places.discard = { onclick: moves.toggleDiscarding, hint: hintFor(isFlip) };
  }
  return places;
}

export function wording(state, discarding) {
  const { frame, names, winners, log } = state;
  const result = frame.scored && roundResult(frame.scored, names);
  if (winners.length) return { title: matchResult(winners, names), detail: result, tone: "result" };
  if (state.ended) return { title: "This match was ended early", detail: "You can still review it.", tone: "result" };
  if (result) return { title: `Round ${frame.round} is over`, detail: result, tone: "result" };

  const lastTurn = frame.finisher !== null;
  if (state.legal.length) {
    const [title, detail] = request(frame, discarding, lastTurn && names[frame.finisher]);
    return { title, detail, tone: lastTurn ? "urgent" : "yours" };
  }
  const doing = {
    opening: "turns up two cards",
    choosing: lastTurn ? "has one last turn" : "is choosing a pile",
    holding_drawn: "drew a card",
    holding_taken: `took the ${number(frame.held)}`,
  }[frame.phase];
  const latest = log.at(-1);
  return { title: `${names[frame.to_move]} ${doing}`, detail: names[latest?.seat] && sentence(latest, names) };
}

export const sentence = ({ seat, text }, names) => (seat === null ? text : `${names[seat]} ${text}.`);

function request(frame, discarding, finisher) {
  const held = number(frame.held);
  if (frame.phase === "opening") {
    const first = frame.grids[frame.to_move].every((value) => value === FACE_DOWN);
    return [first ? "Turn up two cards" : "Turn up one more", "Pick any of your cards."];
  }
  if (frame.phase === "choosing") {
    const choice = `Draw a card, or take the ${number(frame.discard)}.`;
    return finisher ? ["Your last turn", `${finisher} has finished. ${choice}`] : ["Your turn", choice];
  }
  if (frame.phase === "holding_taken") return [`You took the ${held}`, "Pick the card that it replaces."];
  if (discarding) return [`Discarding the ${held}`, "Pick a face-down card to turn up."];
  return [
    `You drew ${[8, 11].includes(frame.held) ? "an" : "a"} ${held}`,
    "Pick the card that it replaces, or discard it.",
  ];
}
