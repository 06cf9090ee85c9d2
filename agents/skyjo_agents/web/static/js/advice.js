// Advice on a game that is played elsewhere: enter its cards, see the moves ranked, and follow it move by move.

import { get, post } from "./api.js";
import { gamePanel, playOnPanel, rankedMoves, tableBar } from "./advice-panels.js";
import { DRAW, TAKE, board, compact, promptBox, slotName } from "./board.js";
import { button, fill, h, showError } from "./dom.js";
import * as editing from "./editing.js";
import { placeKey } from "./editing.js";
import { keypad } from "./keypad.js";
import { keepingFocus, listenForKeys } from "./keys.js";
import { moveLog } from "./log.js";
import { Notebook } from "./notebook.js";
import { offeredPlaces } from "./turn.js";
import { capital, matchResult, percent, roundResult, variantOf } from "./words.js";

export async function advicePage(signal) {
  await new AdvicePage(signal, await get("lobby", signal)).settle();
}

class AdvicePage {
  book = new Notebook();
  advice = null; // the server's, on the last entry
  problem = null; // why the last entry is impossible
  pending = null; // a move that has shown cards which are still to be entered
  discarding = false;
  requests = 0;

  constructor(signal, lobby) {
    Object.assign(this, { signal, lobby, pad: keypad(this.pick), log: moveLog() });
    [this.bar, this.stage, this.side] = [h("div", { class: "controls" }), h("div", { class: "stage" }), h("aside", {})];
    if (!this.book.last) this.book.add(editing.blankEntry(lobby.rules, lobby.rules.num_players));
    const bench = h("div", { class: "bench" }, this.bar, this.stage, this.pad.element);
    fill("main", h("div", { class: "with-side advice" }, bench, this.side));
    this.undoButton = button("Undo", this.undo, { title: "Key: U", "data-repeats": true });
    this.editButton = button("Edit", () => this.edit({ cursor: ["grid", this.book.last.position.to_move, 0] }));
    fill("#tools", this.undoButton, this.editButton, button("New game", this.startAfresh));
    listenForKeys(
      { d: () => this.play(DRAW), t: () => this.play(TAKE), x: this.toggleDiscarding, u: this.undo },
      signal,
    );
    compact.addEventListener("change", () => this.draw(), { signal });
  }

  // The reply, unless it failed or a later request has been made.
  async ask(path, content) {
    const request = ++this.requests;
    const reply = await post(path, content, this.signal).catch((error) => error);
    return request === this.requests && !this.signal.aborted ? reply : null;
  }

  // Shows the last entry, after anything that changed it.
  async settle() {
    const { position, editing: entering, scored } = this.book.last;
    Object.assign(this, { advice: null, pending: null, discarding: false });
    this.requests++;
    if (entering || scored) this.draw();
    if (scored || (entering && !this.problem)) return;
    const reply = await this.ask("advice", position);
    if (!reply) return;
    if (reply instanceof Error) this.refuse(reply);
    else Object.assign(this, { problem: null, advice: entering ? null : reply });
    this.draw();
  }

  refuse(error) {
    if (error.status === 400) this.problem = error;
    else showError(error);
    if (this.book.last.editing) return;
    const wrong = error.places?.find(([part, , slot]) => slot !== null || part === "discard" || part === "held");
    const seat = error.places?.[0]?.[1] ?? 0;
    this.book.amend({ editing: true, cursor: wrong ?? ["grid", seat, 0] });
  }

  go(entry) {
    this.book.add({ names: this.book.last.names, ...entry });
    this.settle();
  }

  edit(changes) {
    const { position, cursor = editing.FIRST_PLACE } = this.book.last;
    this.go({ position, cursor, editing: true, ...changes });
  }

  startAfresh = () => {
    const { rules, grids } = this.book.last.position;
    this.problem = null;
    this.go(editing.blankEntry(rules, grids.length));
  };

  undo = () => {
    if (this.pending?.cards.length) return this.follow(this.pending.action, this.pending.cards.slice(0, -1));
    if (!this.pending) this.book.undo();
    this.settle();
  };

  pick = (value) => {
    const { position, cursor } = this.book.last;
    if (this.pending) return this.follow(this.pending.action, [...this.pending.cards, value]);
    const changed = editing.withCard(position, cursor, value);
    this.edit({ position: changed, cursor: editing.nextPlace(changed, cursor) });
  };

  play = (action) => {
    if (!this.pending && this.advice?.moves.some((move) => move.action === action)) this.follow(action, []);
  };

  toggleDiscarding = () => {
    this.discarding = !this.discarding && this.advice?.frame.phase === "holding_drawn";
    this.draw();
  };

  async follow(action, cards) {
    const before = this.book.last.position;
    const reply = await this.ask("advice/move", { position: before, action, cards });
    if (!reply) return;
    if (reply instanceof Error) return showError(reply);
    const { needs, frame, position = before, told, winners } = reply;
    if (!needs) return this.go({ position, told, scored: frame && { frame, winners } });
    this.pending = { action, cards, needs, frame };
    this.draw();
  }

  draw() {
    const { position, names, editing: entering, scored } = this.book.last;
    if (!(entering || scored || this.advice)) return; // it is on its way
    const { words, seat, ...scene } = this.scene();
    const focus = compact.matches ? seat : null;
    keepingFocus(() => fill(this.stage, board({ ...scene, names, focus, prompt: promptBox(words) })), entering);
    this.pad.offer(entering ? "any" : this.pending && "values");
    keepingFocus(() => fill(this.bar, entering && tableBar(this.book.last, (changes) => this.edit(changes))), true);
    this.log.show(
      this.book.moves().map((line, number) => ({ ...line, number })),
      names,
    );
    const panels = [
      this.advice && rankedMoves(this.advice),
      this.advice && playOnPanel(this.book.last, this.lobby, this.signal),
      entering ? gamePanel(position, (changes) => this.edit(changes), this.lobby, this.signal) : this.log.element,
    ];
    keepingFocus(() => fill(this.side, panels), true);
    this.undoButton.disabled = this.book.entries.length < 2 && !this.pending;
    this.editButton.disabled = Boolean(entering || scored);
    fill("#subtitle", h("b", {}, "Advice"), h("span", {}, ` · ${variantOf(position.rules)}`));
    fill("#spoken", `${words.title}. ${words.detail ?? ""}`);
  }

  // What the board shows, the `seat` that matters most on it, and the prompt's `words`.
  scene() {
    const entry = this.book.last;
    if (entry.editing) return this.editor(entry);
    if (entry.scored) return this.roundEnd(entry);
    return this.pending ? this.question(entry) : this.verdict(entry);
  }

  editor({ position, names, cursor }) {
    const places = {};
    const pointAt = (place) => {
      this.book.amend({ cursor: place });
      this.draw();
    };
    for (const place of editing.editablePlaces(position)) places[placeKey(place)] = { onclick: () => pointAt(place) };
    position.totals.forEach(
      (_, seat) => (places[`total-${seat}`] = { oninput: (total) => this.setTotal(seat, total) }),
    );
    const mark = (key, name) => (places[key] = { ...places[key], marks: [places[key]?.marks, name] });
    for (const place of this.problem?.places ?? []) mark(placeKey(place), "wrong");
    mark(placeKey(cursor), "picked");
    const [part, seat, slot] = cursor;
    const title = { discard: "The top discard", held: "The card in hand" }[part] ?? `${names[seat]}, ${slotName(slot)}`;
    const actions = button("Advise", () => this.go({ position: this.book.last.position }), { class: "primary" });
    const words = this.problem
      ? { title: "This cannot be", detail: `${capital(this.problem.message)}.`, tone: "urgent", actions }
      : { title, detail: "Tap its card below, or tap another place. Type in the totals too.", tone: "yours", actions };
    const large = names.length === 2 ? null : (seat ?? position.to_move); // two seats fit side by side
    return { frame: editing.frameOf(position), places, words, seat: large, kind: "editor" };
  }

  // Nothing is redrawn, so that the field keeps its caret.
  setTotal(seat, total) {
    const { position, names, cursor, typing } = this.book.last;
    const changed = { position: { ...position, totals: position.totals.with(seat, total) } };
    this.requests++;
    if (typing === seat) this.book.amend(changed);
    else this.book.add({ ...changed, names, cursor, editing: true, typing: seat });
    this.undoButton.disabled = false;
  }

  question({ names }) {
    const { needs, frame } = this.pending;
    const [part, seat, slot] = needs;
    const words =
      part === "held"
        ? {
            title: `Which card did ${names[frame.to_move]} draw?`,
            detail: "If it is not yours, you see it once it is played.",
          }
        : { title: "Which card lay there?", detail: `${names[seat]}, ${slotName(slot)}.` };
    const places = { [placeKey(needs)]: { marks: "picked" } };
    return { frame, places, words: { ...words, tone: "yours" }, seat: seat ?? frame.to_move };
  }

  verdict({ names }) {
    const { frame, moves, chances, decided } = this.advice;
    const hints = moves.map((move) => [move.action, move.win_probability]);
    const places = offeredPlaces({ frame, hints, legal: hints.map(([action]) => action) }, this.discarding, this);
    const worth = decided ? "All but decided, so this is best by points." : `${percent(hints[0][1])} to win.`;
    const next = this.discarding ? "Tap the card that was turned up." : "Tap the move that was made to go on.";
    const words = { title: `${names[frame.to_move]}: ${moves[0].words}`, detail: `${worth} ${next}`, tone: "judged" };
    return { frame, places, chances, words, seat: frame.to_move };
  }

  roundEnd({ names, scored: { frame, winners } }) {
    const words = { detail: roundResult(frame.scored, names), tone: "result" };
    const actions = button("Next round", () => this.edit({}), { class: "primary" });
    const ending = winners.length ? { title: matchResult(winners, names) } : { title: "The round is over", actions };
    return { frame, winners, words: { ...words, ...ending }, seat: null };
  }
}
