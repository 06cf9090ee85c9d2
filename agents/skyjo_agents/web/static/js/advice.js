// Advice on a game that is played elsewhere: enter its cards, see the moves ranked, and follow it move by move.

import { NO_ANSWER, get, post } from "./api.js";
import { gamePanel, playOnPanel, rankedMoves, tableBar } from "./advice-panels.js";
import { DRAW, TAKE, board, compact, promptBox, retouch, slotName } from "./board.js";
import { button, fill, h, showError } from "./dom.js";
import * as editing from "./editing.js";
import { placeKey } from "./editing.js";
import { showHeading } from "./help.js";
import { keypad } from "./keypad.js";
import { keepingFocus, listenForKeys } from "./keys.js";
import { moveLog } from "./log.js";
import { Notebook } from "./notebook.js";
import { offeredPlaces } from "./turn.js";
import { capital, matchResult, percent, roundResult } from "./words.js";

const RETRY_AFTER = 1000; // milliseconds

export async function advicePage(signal) {
  await new AdvicePage(signal, await get("lobby", signal)).settle();
}

class AdvicePage {
  book = new Notebook();
  advice = null; // the server's, on the last entry
  problem = null; // why the last entry is impossible
  question = null; // the next card that its move needs, and the frame so far
  discarding = false;
  requests = 0;

  constructor(signal, lobby) {
    Object.assign(this, { signal, lobby, pad: keypad(this.pick), log: moveLog() });
    [this.bar, this.stage, this.side] = [h("div", { class: "controls" }), h("div", { class: "stage" }), h("aside", {})];
    if (!this.book.last) this.book.add(editing.blankEntry(lobby.rules, lobby.rules.num_players));
    const bench = h("div", { class: "bench" }, this.bar, this.stage, this.pad.element);
    this.page = h("div", { class: "with-side advice" }, bench, this.side);
    fill("main", this.page);
    this.undoButton = button("Undo", this.undo, { title: "Key: U", "data-repeats": true });
    this.editButton = button("Edit", () => this.edit(({ position }) => ({ cursor: ["grid", position.to_move, 0] })));
    fill("#tools", this.undoButton, this.editButton, button("New game", this.startAfresh));
    listenForKeys(
      { d: () => this.play(DRAW), t: () => this.play(TAKE), x: this.toggleDiscarding, u: this.undo },
      signal,
    );
    compact.addEventListener("change", () => this.draw(), { signal });
    addEventListener("focus", this.catchUp, { signal });
  }

  // With another tab, whose entries the next one here would overwrite.
  catchUp = () => {
    const kept = new Notebook();
    if (!kept.last || JSON.stringify(kept.entries) === JSON.stringify(this.book.entries)) return;
    this.book = kept;
    this.settle();
  };

  // The reply or the refusal, unless a later request has been made. It waits for a server that does not answer.
  async ask(path, content) {
    const request = ++this.requests;
    const wanted = () => request === this.requests && !this.signal.aborted;
    for (let tries = 0; wanted(); tries++) {
      const reply = await post(path, content, this.signal).catch((error) => error);
      if (reply.status !== NO_ANSWER) {
        if (tries) fill("#error");
        return wanted() ? reply : null;
      }
      showError(reply);
      await new Promise((wake) => setTimeout(wake, RETRY_AFTER));
    }
    return null;
  }

  // Shows the last entry, after anything that changed it.
  async settle() {
    const { editing: entering, scored, move } = this.book.last;
    Object.assign(this, { advice: null, question: null, discarding: false });
    this.requests++;
    this.draw();
    if (move) await this.follow(move);
    else if (entering) await this.checkAgain();
    else if (!scored) await this.advise();
  }

  // Asks for advice on the last entry, and notes its problem, if any.
  async judge() {
    const reply = editing.stillMissing(this.book.last) ?? (await this.ask("advice", this.book.last.position));
    if (reply?.status > 400) showError(reply);
    else if (reply) this.problem = reply.moves ? null : reply;
    return reply;
  }

  async advise() {
    const reply = await this.judge();
    if (!reply) return;
    if (reply.moves) {
      this.advice = reply;
    } else {
      const wrong = reply.places?.find(([part, , slot]) => slot !== null || part === "discard" || part === "held");
      this.book.amend({ editing: true, cursor: wrong ?? ["grid", reply.places?.[0]?.[1] ?? 0, 0] });
    }
    this.draw();
  }

  // Whether an edit has mended the problem.
  async checkAgain() {
    if (this.problem && (await this.judge())) retouch(this.stage, this.announcedBoard());
  }

  go(entry) {
    this.book.add({ names: this.book.last.names, ...entry });
    this.settle();
  }

  edit = (change) => {
    const { position, cursor = editing.FIRST_PLACE } = this.book.last;
    this.go({ position, cursor, editing: true, ...change?.(this.book.last) });
  };

  startAfresh = () => {
    const { rules, grids } = this.book.last.position;
    this.problem = null;
    this.go(editing.blankEntry(rules, grids.length));
  };

  undo = () => {
    const { move } = this.book.last;
    if (move?.cards.length) return this.follow({ ...move, cards: move.cards.slice(0, -1) });
    if (move) this.book.amend({ move: null });
    else this.book.undo();
    this.settle();
  };

  pick = (value) => {
    const { position, cursor, move } = this.book.last;
    if (move) return this.follow({ ...move, cards: [...move.cards, value] });
    const changed = editing.withCard(position, cursor, value);
    this.edit(() => ({ position: changed, cursor: editing.nextPlace(changed, cursor) }));
  };

  play = (action) => {
    const offered = !this.book.last.move && this.advice?.moves.some((move) => move.action === action);
    if (offered) this.follow({ action, cards: [] });
  };

  toggleDiscarding = () => {
    this.discarding = !this.discarding && this.advice?.frame.phase === "holding_drawn";
    this.draw();
  };

  // The move is kept before the server is asked, so that neither a slow reply nor a reload loses a card of it.
  async follow(move) {
    const before = this.book.last.position;
    this.book.amend({ move });
    const reply = await this.ask("advice/move", { position: before, ...move });
    if (!reply) return;
    if (reply instanceof Error) {
      showError(reply);
      return this.undo();
    }
    const { needs, frame, position = before, told, winners, used } = reply;
    if (needs) {
      this.question = { needs, frame };
      return this.draw();
    }
    // Undo takes back a whole move, but only the last of a round's many cards.
    this.book.amend({ move: used > 1 ? { ...move, cards: move.cards.slice(0, used - 1) } : null });
    this.go({ position, told, scored: frame && { frame, winners } });
  }

  draw() {
    const { position, names, editing: entering, scored, move } = this.book.last;
    this.page.inert = !(entering || scored || (move ? this.question : this.advice));
    if (this.page.inert) return; // what it shows is out of date, until the reply comes
    keepingFocus(() => fill(this.stage, this.announcedBoard()), entering);
    this.pad.offer(entering ? "any" : move && "values", position.rules);
    keepingFocus(() => fill(this.bar, entering && tableBar(this.book.last, this.edit)), true);
    this.log.show(
      this.book.moves().map((line, number) => ({ ...line, number })),
      names,
    );
    const panels = [
      this.advice && rankedMoves(this.advice, position.rules),
      this.advice && playOnPanel(this.book.last, this.advice.frame.to_move, this.lobby, this.signal),
      entering ? gamePanel(position, this.edit, this.lobby, this.signal) : this.log.element,
    ];
    keepingFocus(() => fill(this.side, panels), true);
    this.undoButton.disabled = this.book.entries.length < 2 && !move;
    this.editButton.disabled = Boolean(entering || scored);
    showHeading("Advice", position.rules);
  }

  // The board, whose prompt is given to screen readers too.
  announcedBoard() {
    const { words, seat, ...scene } = this.scene();
    fill("#spoken", `${words.title}. ${words.detail ?? ""}`);
    const focus = compact.matches ? seat : null;
    return board({ ...scene, names: this.book.last.names, focus, prompt: promptBox(words) });
  }

  // What the board shows, the `seat` that matters most on it, and the prompt's `words`.
  scene() {
    const entry = this.book.last;
    if (entry.editing) return this.editor(entry);
    if (entry.scored) return this.roundEnd(entry);
    return entry.move ? this.nextCard(entry) : this.verdict(entry);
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
    const detail =
      editing.isOpening(position) && position.round > 0
        ? "Enter each player's two opening cards, and the top discard."
        : "Tap its card below, or tap another place. Type in the totals too.";
    const words = this.problem
      ? { title: this.problem.title ?? "This cannot be", detail: `${capital(this.problem.message)}.`, tone: "urgent" }
      : { title, detail, tone: "yours" };
    const large = names.length === 2 ? null : (seat ?? position.to_move); // two seats fit side by side
    return { frame: editing.frameOf(position), places, words: { ...words, actions }, seat: large, kind: "editor" };
  }

  // Nothing is redrawn, so that the field keeps its caret.
  setTotal(seat, total) {
    const { position, names, cursor, typing } = this.book.last;
    const changed = { position: { ...position, totals: position.totals.with(seat, total) } };
    this.requests++;
    if (typing === seat) this.book.amend(changed);
    else this.book.add({ ...changed, names, cursor, editing: true, typing: seat });
    this.undoButton.disabled = false;
    this.checkAgain();
  }

  nextCard({ names }) {
    const { needs, frame } = this.question;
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
    const { frame, moves, chances, ranking_points } = this.advice;
    const hints = moves.map((move) => [move.action, move.win_probability]);
    const legal = moves.map(({ action }) => action);
    const places = offeredPlaces({ frame, hints, legal, ranking_points }, this.discarding, this);
    const worth = ranking_points ? "All but decided, so the figures are points." : `${percent(hints[0][1])} to win.`;
    const next = this.discarding ? "Tap the card that was turned up." : "Tap the move that was made to go on.";
    const words = { title: `${names[frame.to_move]}: ${moves[0].words}`, detail: `${worth} ${next}`, tone: "judged" };
    return { frame, places, chances, words, seat: frame.to_move };
  }

  roundEnd({ names, scored: { frame, winners } }) {
    const words = { detail: roundResult(frame.scored, names), tone: "result" };
    const actions = button("Next round", () => this.edit(), { class: "primary" });
    const ending = winners.length ? { title: matchResult(winners, names) } : { title: "The round is over", actions };
    return { frame, winners, words: { ...words, ...ending }, seat: null };
  }
}
