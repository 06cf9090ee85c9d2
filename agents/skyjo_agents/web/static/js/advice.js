// Advice on a game that is played elsewhere: enter its cards, see the moves ranked, and follow it move by move.
//
// A tap that comes while the page waits for a reply is kept by the name of its control, and takes effect once the reply
// is in. So the same taps enter the same moves, however slow the server is.

import { NO_ANSWER, get, post } from "./api.js";
import { gamePanel, playOnPanel, rankedMoves, tableBar } from "./advice-panels.js";
import { cardKey, editorScene, followingScene, moveKey, waitingScene } from "./advice-scenes.js";
import { DRAW, TAKE, board, compact, promptBox, retouch } from "./board.js";
import { button, fill, h, showError } from "./dom.js";
import * as editing from "./editing.js";
import { showHeading } from "./help.js";
import { keypad } from "./keypad.js";
import { keepingFocus, listenForKeys } from "./keys.js";
import { moveLog } from "./log.js";
import { Notebook } from "./notebook.js";
import { tappedBy } from "./turn.js";
import { counted, roundWords } from "./words.js";

const RETRY_AFTER = 1000; // milliseconds

export async function advicePage(signal) {
  await new AdvicePage(signal, await get("lobby", signal)).settle();
}

class AdvicePage {
  book = new Notebook();
  advice = null; // the server's, on the last entry's position
  problem = null; // why that position is impossible
  question = null; // the server's reply to the entry's move, while a card of it is missing or refused
  asked = null; // the place whose card the keypad enters
  discarding = false;
  lastScene = null; // it stays on the page until a reply is in
  skipped = 0; // taps that fitted nothing once their reply was in
  moveDropped = false; // whether an edit has made the move that was being entered illegal
  offline = false;
  requests = 0;

  constructor(signal, lobby) {
    Object.assign(this, { signal, lobby, pad: keypad(this.pick), log: moveLog() });
    [this.bar, this.stage, this.side] = [h("div", { class: "controls" }), h("div", { class: "stage" }), h("aside", {})];
    if (!this.book.last) this.book.add(editing.blankEntry(lobby.rules, lobby.rules.num_players));
    const bench = h("div", { class: "bench" }, this.bar, this.stage, this.pad.element);
    this.page = h("div", { class: "with-side advice" }, bench, this.side);
    fill("main", this.page);
    this.undoButton = button("Undo", this.undo, { title: "Key: U", "data-repeats": true });
    this.editButton = button("Edit", () => (this.book.taps.length ? this.tap("edit") : this.editCards()));
    fill("#tools", this.undoButton, this.editButton, button("New game", this.startAfresh));
    const taps = { d: moveKey(DRAW), t: moveKey(TAKE), x: "discard-or-keep" };
    const shortcuts = Object.entries(taps).map(([letter, key]) => [letter, () => this.tap(key)]);
    listenForKeys({ ...Object.fromEntries(shortcuts), u: this.undo }, signal);
    compact.addEventListener("change", () => this.draw(), { signal });
    addEventListener("focus", this.catchUp, { signal });
  }

  // Whether the page has all the replies that it needs to show the last entry.
  get ready() {
    const { editing: entering, scored, move } = this.book.last;
    return Boolean(entering || scored || (move ? this.question : this.advice));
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
    while (wanted()) {
      const reply = await post(path, content, this.signal).catch((error) => error);
      if (!wanted()) break;
      this.offline = reply.status === NO_ANSWER;
      if (!this.offline) return reply;
      if (!this.ready) this.draw();
      await new Promise((wake) => setTimeout(wake, RETRY_AFTER));
    }
    return null;
  }

  // Shows the last entry, after anything that changed it.
  async settle() {
    const { editing: entering, scored } = this.book.last;
    Object.assign(this, { advice: null, question: null, discarding: false });
    this.requests++;
    this.takeTaps();
    if (entering) await this.checkAgain();
    else if (!scored) await this.advise();
  }

  // Asks for advice on the last entry, and notes its problem, if any.
  async judge() {
    const entry = this.book.last;
    const reply = editing.evidentProblem(entry) ?? (await this.ask("advice", entry.position));
    if (reply?.status > 400) showError(reply);
    else if (reply) this.problem = reply.moves ? null : reply;
    return reply;
  }

  async advise() {
    const reply = await this.judge();
    if (!reply) return;
    if (reply.moves) {
      this.advice = reply;
      const { move } = this.book.last;
      if (move && reply.moves.some(({ action }) => action === move.action)) return this.follow(move);
      if (move) this.dropMove();
    } else {
      const wrong = reply.places?.find(([part, , slot]) => slot !== null || part === "discard" || part === "held");
      this.book.amend({ editing: true, cursor: wrong ?? ["grid", reply.places?.[0]?.[1] ?? 0, 0], taps: [] });
    }
    this.takeTaps();
  }

  // The waiting taps go too, since they were meant for the table after the move.
  dropMove() {
    this.book.amend({ move: null, taps: [] });
    this.moveDropped = true;
  }

  // Whether an edit has mended the problem.
  async checkAgain() {
    if (this.problem && (await this.judge())) retouch(this.stage, this.announcedBoard(editorScene(this)));
  }

  go(entry) {
    this.book.add({ names: this.book.last.names, ...entry });
    this.settle();
  }

  // A move that is being entered outlasts the edit, with its cards, unless `change` drops it.
  edit = (change) => {
    const { position, move, cursor = editing.FIRST_PLACE } = this.book.last;
    this.go({ position, move, cursor, editing: true, ...change?.(this.book.last) });
  };

  editCards = () => this.edit(({ position }) => ({ cursor: ["grid", position.to_move, 0] }));

  endEditing = () => {
    const { position, move } = this.book.last;
    this.go({ position, move });
  };

  pointAt(place) {
    this.book.amend({ cursor: place });
    this.draw();
  }

  // Nothing is redrawn, so that the field keeps its caret.
  setTotal(seat, total) {
    const { position, names, move, cursor, typing } = this.book.last;
    const changed = { position: { ...position, totals: position.totals.with(seat, total) } };
    this.requests++;
    if (typing === seat) this.book.amend(changed);
    else this.book.add({ ...changed, names, move, cursor, editing: true, typing: seat });
    this.undoButton.disabled = false;
    this.checkAgain();
  }

  startAfresh = () => {
    const { rules, grids } = this.book.last.position;
    this.problem = null;
    this.go(editing.blankEntry(rules, grids.length));
  };

  undo = () => {
    const { editing: entering, move } = this.book.last;
    this.clearNotice();
    if (this.book.taps.length) {
      this.book.amend({ taps: this.book.taps.slice(0, -1) });
      return this.draw();
    }
    if (this.discarding) {
      this.discarding = false;
      return this.draw();
    }
    if (move && !entering) this.book.amend({ move: move.cards.length ? editing.withoutLastCard(move) : null });
    else this.book.undo();
    this.settle();
  };

  pick = (value) => {
    const { editing: entering, position, cursor } = this.book.last;
    if (!entering) return this.tap(cardKey(value));
    const changed = editing.withCard(position, cursor, value);
    this.edit(() => ({ position: changed, cursor: editing.nextPlace(changed, cursor) }));
  };

  // `key` names a place on the board, or one of the scene's other controls.
  tap = (key) => {
    if (this.book.last.editing) return;
    if (this.ready) {
      this.clearNotice();
      this.act(key);
    } else {
      this.book.amend({ taps: [...this.book.taps, key] });
    }
    this.draw();
  };

  takeTaps() {
    while (this.ready && this.book.taps.length) {
      const [key, ...taps] = this.book.taps;
      this.book.amend({ taps });
      if (!this.act(key)) this.skipped++;
    }
    this.draw();
  }

  // Returns whether the scene has such a control.
  act(key) {
    const { places, controls } = followingScene(this);
    const effect = places[key]?.onclick ?? controls[key];
    effect?.();
    return Boolean(effect);
  }

  play = (action) => this.follow({ action, cards: [], places: [] });

  toggleDiscarding = () => (this.discarding = !this.discarding);

  // The move is kept before the server is asked, so that a reload loses no card of it.
  async follow(move) {
    const before = this.book.last.position;
    this.book.amend({ move });
    Object.assign(this, { question: null, discarding: false });
    const reply = await this.ask("advice/move", { position: before, ...move });
    if (!reply) return;
    if (reply instanceof Error) {
      showError(reply);
      this.book.amend({ move: null, taps: [] });
      return this.draw();
    }
    const { needs, cards, places, frame, position = before, told, winners } = reply;
    const entered = { action: move.action, cards, places };
    if (needs) {
      this.book.amend({ move: entered });
      Object.assign(this, { question: reply, asked: needs });
      return this.takeTaps();
    }
    // Undo takes back a whole move, but only the last of a round's many cards.
    this.book.amend({ move: cards.length > 1 ? editing.withoutLastCard(entered) : null });
    this.go({ position, told, scored: frame && { frame, winners }, taps: this.book.taps });
  }

  // What the page has left out of what was entered, if anything.
  get notice() {
    if (this.moveDropped) return "The move that was being entered no longer fits the cards. Enter it again.";
    return this.skipped > 0 && `${counted(this.skipped, "tap")} did not fit the game, and had no effect.`;
  }

  clearNotice() {
    Object.assign(this, { skipped: 0, moveDropped: false });
  }

  draw() {
    const { position, names, editing: entering, scored, move } = this.book.last;
    if (entering) {
      this.lastScene = null;
      this.clearNotice();
    } else if (this.ready) {
      this.lastScene = followingScene(this);
    }
    const scene = entering ? editorScene(this) : this.ready ? this.lastScene : waitingScene(this);
    this.page.classList.toggle("waiting", !this.ready);
    keepingFocus(() => fill(this.stage, this.announcedBoard(scene)), entering);
    this.pad.offer(scene.keys, position.rules);
    keepingFocus(() => fill(this.bar, entering && tableBar(this.book.last, this.edit)), true);
    this.log.show(
      this.book.moves().map((line, number) => ({ ...line, number })),
      names,
    );
    this.side.inert = !this.ready; // its moves are those of an earlier position
    if (this.ready) keepingFocus(() => fill(this.side, this.panels(scene)), entering);
    this.undoButton.disabled = this.book.entries.length < 2 && !move && !this.discarding && !this.book.taps.length;
    this.editButton.disabled = Boolean(entering || scored);
    const round = scored ? scored.frame.round : position.round + 1;
    showHeading(roundWords(round, position.rules), position.rules, "Advice");
  }

  panels({ controls }) {
    const { advice, lobby, signal } = this;
    const entry = this.book.last;
    if (entry.editing) return gamePanel(entry, this.edit, lobby, signal);
    const enter = (action) => {
      this.tap(moveKey(action));
      scrollTo({ top: 0 }); // on a phone, the list lies below the board and the keypad
    };
    const open = Boolean(advice && controls[moveKey(advice.moves[0].action)]);
    return [
      advice && rankedMoves(advice, entry, open && enter),
      advice && playOnPanel(entry, advice, lobby, signal),
      this.log.element,
    ];
  }

  // The board, whose prompt is given to screen readers too.
  announcedBoard({ words, seat, ...scene }) {
    const { names, editing: entering } = this.book.last;
    const places = entering ? scene.places : tappedBy(scene.places, this.tap);
    fill("#spoken", [words.recent, `${words.title}.`, words.detail].filter(Boolean).join(" "));
    return board({ ...scene, places, names, focus: compact.matches ? seat : null, prompt: promptBox(words) });
  }
}
