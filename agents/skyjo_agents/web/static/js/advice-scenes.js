// What the advice page shows for its last entry. A scene has what `board` takes, and:
//   words      for the prompt
//   seat       the one that matters most, which a phone draws large
//   keys       what the keypad offers
//   controls   by key, what a tap does on anything but a place of the board

import { DRAW, FLIP, TAKE, isFlip, isLastTurn, slotKey, slotName } from "./board.js";
import { FACE_DOWN } from "./cards.js";
import { VALUES } from "./deck.js";
import { button } from "./dom.js";
import * as editing from "./editing.js";
import { placeKey } from "./editing.js";
import { problemWords } from "./problems.js";
import { offeredPlaces, withEarlyTaps } from "./turn.js";
import { counted, matchResult, number, percent, roundResult } from "./words.js";

// These keys are stored with the taps that wait, as those of the places are.
export const cardKey = (value) => `card-${value}`;
export const moveKey = (action) => `move-${action}`;

const allSeats = ({ grids }) => [...grids.keys()];

function mark(places, place, name) {
  const key = placeKey(place);
  places[key] = { ...places[key], marks: [places[key]?.marks, name] };
}

function placeWords([part, seat, slot], names) {
  return { discard: "The top discard", held: "The card in hand" }[part] ?? `${names[seat]}, ${slotName(slot)}`;
}

export function editorScene(page) {
  const { position, names, cursor, move } = page.book.last;
  const places = {};
  for (const place of editing.editablePlaces(position))
    places[placeKey(place)] = { onclick: () => page.pointAt(place) };
  for (const seat of names.keys()) places[`total-${seat}`] = { oninput: (total) => page.setTotal(seat, total) };
  for (const place of page.problem?.places ?? []) mark(places, place, "wrong");
  mark(places, cursor, "picked");

  let detail = "Tap its card on the keypad, or tap another place. Type in the totals too.";
  if (editing.isOpening(position) && position.round > 0)
    detail = "Enter each player's two opening cards, and the top discard.";
  if (move) detail = "This is the table before the last move. Advise goes on with that move and its cards.";
  const words = page.problem
    ? { ...problemWords(page.problem, page.book.last), tone: "urgent" }
    : { title: placeWords(cursor, names), detail, tone: "yours" };
  const actions = button("Advise", page.endEditing, { class: "primary" });
  const seat = names.length === 2 ? null : (cursor[1] ?? position.to_move); // two seats fit side by side
  return { frame: editing.frameOf(position), places, words: { ...words, actions }, seat, keys: "any", kind: "editor" };
}

export function followingScene(page) {
  const { scored, move, told, names } = page.book.last;
  const scene = scored ? roundEnd(page) : move ? nextCard(page) : verdict(page);
  const recent = page.notice || (told && !move ? `${names[told.seat]} ${told.text}.` : "");
  const tone = [scene.words.tone, page.notice && "noticed"];
  return { ...scene, words: { ...scene.words, recent, tone }, kind: "following" };
}

// The last scene once more, with every control open, since the reply will tell which taps fit.
export function waitingScene(page) {
  const { position, move } = page.book.last;
  const taps = page.book.taps.length;
  const scene = page.lastScene ?? {
    frame: editing.frameOf(position),
    places: {},
    words: { title: "Judging the moves…" },
    seat: position.to_move,
    kind: "following",
  };
  const words = { ...scene.words, actions: scene.discardButton && discardButton(page, scene.discardButton, true) };
  if (taps) words.recent = `Waiting for the server, with ${counted(taps, "tap")} still to enter.`;
  if (page.offline) {
    words.title = "The server does not answer";
    words.detail = "Start skyjo play again. What you tap until then is kept.";
    words.tone = "urgent";
  }
  const places = withEarlyTaps(scene.places, scene.frame, allSeats(scene.frame), page.tap);
  const cardMayFollow = scene.keys || taps > 0 || (move && mayShowCards(move, scene.frame));
  return { ...scene, words, places, keys: cardMayFollow && "values" };
}

// Whether the move may turn up a card, or end the round. `frame` may be that of a later step, which Undo has just left.
function mayShowCards({ action, cards }, frame) {
  if (action === TAKE) return false;
  const slot = frame.grids[frame.to_move]?.[action % FLIP];
  return cards.length > 0 || action === DRAW || slot === FACE_DOWN || isLastTurn(frame);
}

// Its key says what its label says, so a tap that has to wait cannot turn into the opposite.
function discardButton(page, key, enabled) {
  const label = key === "keep-it" ? "Keep it" : "Discard it";
  return button(label, () => page.tap(key), { title: "Key: X", disabled: !enabled });
}

// Gives a scene the button that switches between keeping the drawn card and discarding it. Without `toggle`, it is idle.
function withDiscardButton(scene, page, discarding, toggle) {
  const key = discarding ? "keep-it" : "discard-it";
  return {
    ...scene,
    words: { ...scene.words, actions: discardButton(page, key, Boolean(toggle)) },
    controls: { ...scene.controls, [key]: toggle, "discard-or-keep": toggle },
    discardButton: key,
  };
}

function moveControls(page) {
  return Object.fromEntries(page.advice.moves.map(({ action }) => [moveKey(action), () => page.play(action)]));
}

function verdict(page) {
  const { discarding } = page;
  const { frame, moves, chances, ranking_points } = page.advice;
  const hints = moves.map((move) => [move.action, move.win_probability]);
  const legal = moves.map(({ action }) => action);
  const places = offeredPlaces({ frame, hints, legal, ranking_points }, discarding, page);
  const mover = page.book.last.names[frame.to_move];
  const worth = ranking_points ? "All but decided: figures are points." : `${percent(hints[0][1])} to win.`;
  const words = discarding
    ? { title: `${mover}: discarding the ${number(frame.held)}`, detail: "Tap the card that was turned up." }
    : { title: `${mover}: ${moves[0].words}`, detail: `${worth} ${instruction(frame, moves[0].action)}` };
  const controls = { ...moveControls(page), edit: page.editCards };
  const scene = { frame, places, controls, chances, words: { ...words, tone: "judged" }, seat: frame.to_move };
  return frame.phase === "holding_drawn" ? withDiscardButton(scene, page, discarding, page.toggleDiscarding) : scene;
}

function instruction({ phase, held }, best) {
  if (phase === "opening") return "Tap the card that was turned up.";
  if (phase === "choosing") return "Tap the pile that was chosen.";
  if (isFlip(best)) return "Press Discard it first: a card tapped now is swapped.";
  return `Tap the card that the ${number(held)} replaced${phase === "holding_drawn" ? ", or Discard it" : ""}.`;
}

// The move needs a card, or one of its cards was refused. Any that is entered can be tapped to change it.
function nextCard(page) {
  const { move } = page.book.last;
  const { asked, question } = page;
  const before = page.advice.frame;
  const places = {};
  for (const place of [...move.places, question.needs])
    places[placeKey(place)] = { onclick: () => (page.asked = place), marks: "plain" };
  for (const place of question.refused) mark(places, place, "wrong");
  if (asked) mark(places, asked, "picked");

  const controls = { ...(move.cards.length ? {} : moveControls(page)), edit: page.editCards };
  for (const value of asked ? VALUES : [])
    controls[cardKey(value)] = () => page.follow(editing.withShownCard(move, asked, value));
  const shown = asked ?? question.needs;
  const stopped = question.refused.some((place) => placeKey(place) === placeKey(shown));
  const own = placeKey(shown) === (move.action === DRAW ? "hand" : slotKey(before.to_move, move.action % FLIP));
  // Whoever taps on past a refused card does not mean their next key for it, so the keypad rests until they pick it.
  const wentOn = () => {
    page.asked = null;
    page.skipped++;
  };
  const scene = {
    frame: question.frame,
    places: stopped ? withEarlyTaps(places, question.frame, allSeats(before), wentOn) : places,
    controls,
    words: stopped ? refusalWords(page, shown) : questionWords(page, own),
    seat: shown[1] ?? before.to_move,
    keys: asked && "values",
  };
  if (stopped) Object.assign(controls, { [moveKey(DRAW)]: wentOn, [moveKey(TAKE)]: wentOn });
  if (move.action === DRAW) return withDiscardButton(scene, page, false, stopped && wentOn);
  if (stopped || !own || before.phase !== "holding_drawn") return scene;

  // A face-down card can be swapped or turned up, so it is not too late to say which.
  const discarding = isFlip(move.action);
  const toggle = () => page.follow({ ...move, action: move.action + (discarding ? -FLIP : FLIP) });
  if (discarding) places.hand = { onclick: toggle, marks: ["plain", "leaving"] };
  else places.discard = { onclick: toggle, marks: "plain" };
  return withDiscardButton(scene, page, discarding, toggle);
}

function questionWords({ book, asked, question, advice }, own) {
  const { names, move } = book.last;
  const { phase, held, to_move } = advice.frame;
  const tone = ["judged", "yours"];
  if (move.action === DRAW) {
    const detail = "If it is not yours, you see it once it is played.";
    return { title: `${names[to_move]}: which card was drawn?`, detail, tone };
  }
  let title = "The round ends. Which card lay there?";
  let detail = `${placeWords(asked, names)}.`;
  if (own && phase === "opening") {
    title = "Which card was turned up?";
  } else if (own && isFlip(move.action)) {
    title = `Discarding the ${number(held)}. Which card was turned up?`;
  } else if (own) {
    title = `Swapping in the ${number(held)}. Which card lay there?`;
    if (phase === "holding_drawn") detail += " Not a swap? Press Discard it.";
  }
  if (question.refused.length) detail += " The red card cannot be right: go on, and change it at the end.";
  return { title, detail, tone };
}

function refusalWords({ book, asked }, place) {
  const { move, names } = book.last;
  const value = move.cards[move.places.map(placeKey).indexOf(placeKey(place))];
  const remedy = asked ? `${placeWords(place, names)}. Tap the right card.` : "Tap the red card to change it.";
  const detail = `${remedy} After a reshuffle or an earlier slip, press Edit.`;
  return { title: `No ${number(value)} is left`, detail, tone: ["judged", "urgent"] };
}

function roundEnd(page) {
  const { names, scored } = page.book.last;
  const { frame, winners } = scored;
  const actions = button("Next round", () => page.edit(), { class: "primary" });
  const ending = winners.length
    ? { title: matchResult(winners, names) }
    : { title: `Round ${frame.round} is over`, actions };
  const words = { detail: roundResult(frame.scored, names), tone: "result", ...ending };
  return { frame, winners, places: {}, controls: {}, words, seat: null };
}
