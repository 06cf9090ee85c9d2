// What the person may do now, and how the page asks for it. `discarding` is true once they have chosen to throw away
// the drawn card, and have still to pick one to turn up.

import { isFlip, isLastTurn, keyOf, slotKey, turnsLeft } from "./board.js";
import { FACE_DOWN } from "./cards.js";
import { endingWords, number, roundResult } from "./words.js";

// The places that can be played, each with its hint. `moves` has the functions `play` and `toggleDiscarding`.
export function offeredPlaces({ frame, legal, hints = [], ranking_points }, discarding, moves) {
  const hintsFor = (wanted) => {
    const rank = hints.findIndex(([action]) => wanted(action));
    if (rank < 0) return [];
    const [action, chance] = hints[rank];
    return [{ chance, points: ranking_points?.[action], best: rank === 0 }];
  };
  const mayDiscard = frame.phase === "holding_drawn" && legal.length > 0;
  const places = {};
  for (const action of legal.filter((action) => !mayDiscard || isFlip(action) === discarding)) {
    places[keyOf(action, frame)] = { onclick: () => moves.play(action), hints: hintsFor((other) => other === action) };
  }
  if (mayDiscard && discarding) {
    places.hand = { onclick: moves.toggleDiscarding, hints: hintsFor((action) => !isFlip(action)), marks: "leaving" };
  } else if (mayDiscard) {
    places.discard = { onclick: moves.toggleDiscarding, hints: hintsFor(isFlip) };
  }
  return places;
}

// `places`, each of which calls `tap(key)` instead, so that the page can make a tap wait for a reply.
export function tappedBy(places, tap) {
  const tapped = ([key, place]) => [key, { ...place, onclick: place.onclick && (() => tap(key)) }];
  return Object.fromEntries(Object.entries(places).map(tapped));
}

// `places`, with the piles and the other cards of these `seats` open to a `tap(key)` that comes before the reply that
// may offer them. They look as they did.
export function withEarlyTaps(places, frame, seats, tap) {
  const slots = seats.flatMap((seat) => frame.grids[seat].map((_, slot) => slotKey(seat, slot)));
  const opened = { ...places };
  for (const key of ["pile", "discard", "hand", ...slots].filter((key) => !places[key]?.onclick))
    opened[key] = { ...places[key], onclick: () => tap(key), marks: [places[key]?.marks, "plain"] };
  return opened;
}

export function wording(state, { discarding, offline, failure }) {
  const { frame, names, log, halted } = state;
  const trouble = (title, detail) => ({ title, detail, tone: "urgent" });
  const result = frame.scored && roundResult(frame.scored, names);
  if (state.ended) return { detail: result, ...endingWords(state), tone: "result" };
  if (offline)
    return trouble("The server does not answer", "Start skyjo play again, and this match goes on from here.");
  if (halted) return trouble("This match cannot go on", `${halted}.`);
  if (failure && !state.legal.length) return trouble("The match has halted", failure);
  if (result) return { title: `Round ${frame.round} is over`, detail: result, tone: "result" };

  const latest = log.at(-1);
  const recent = latest && latest.seat !== null ? `${names[latest.seat]} ${latest.text}.` : "";

  const lastTurn = isLastTurn(frame);
  if (state.legal.length) {
    const [title, detail] = request(frame, discarding, names[frame.finisher]);
    const unit = state.ranking_points ? " All but decided: hints are in points." : "";
    return { title, detail: detail + unit, recent, tone: lastTurn ? "urgent" : "yours" };
  }
  const doing = {
    opening: "turns up two cards",
    choosing: lastTurn ? "has one last turn" : "is choosing a pile",
    holding_drawn: "drew a card",
    holding_taken: `took the ${number(frame.held)}`,
  }[frame.phase];
  return { title: `${names[frame.to_move]} ${doing}`, recent };
}

function request(frame, discarding, finisher) {
  const held = number(frame.held);
  if (frame.phase === "opening") {
    const first = frame.grids[frame.to_move].every((value) => value === FACE_DOWN);
    return [first ? "Turn up two cards" : "Turn up one more", "Pick any of your cards."];
  }
  if (frame.phase === "choosing") {
    const choice = `Draw a card, or take the ${number(frame.discard)}.`;
    const left = turnsLeft(frame);
    if (finisher) return ["Your last turn", `${finisher} has finished. ${choice}`];
    if (left === 1) return ["Your last turn", `The turn limit ends this round. ${choice}`];
    return ["Your turn", left ? `${choice} You have ${left} turns left.` : choice];
  }
  if (frame.phase === "holding_taken") return [`You took the ${held}`, "Pick the card that it replaces."];
  if (discarding) return [`Discarding the ${held}`, "Pick a face-down card to turn up."];
  return [
    `You drew ${[8, 11].includes(frame.held) ? "an" : "a"} ${held}`,
    "Pick the card that it replaces, or discard it.",
  ];
}
