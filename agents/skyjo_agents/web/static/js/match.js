// A match being played or watched. The server moves one action for each request, and this page sets the pace.

import { CONFLICT, GONE, NO_ANSWER, downloadLink, get, post, startMatch } from "./api.js";
import { DRAW, TAKE, board, promptBox } from "./board.js";
import { button, fill, h, showError, showFailure } from "./dom.js";
import { showHeading } from "./help.js";
import { keepingFocus, listenForKeys } from "./keys.js";
import { moveLog } from "./log.js";
import { animate } from "./motion.js";
import { scoreSheet } from "./sheet.js";
import { offeredPlaces, tappedBy, withEarlyTaps, wording } from "./turn.js";
import { roundWords } from "./words.js";

const PACES = { Slow: 1300, Normal: 700, Fast: 250, Instant: 0 }; // milliseconds before each action of an agent's
const SCORES_SHOWN_FOR = 5; // paces, when nobody is there to ask for the next round
const LOOK_EVERY = 1000; // milliseconds: another tab may have moved, or the server may have stopped or come back

export async function matchPage(signal, id) {
  const page = new MatchPage(signal, id);
  fill("main", h("p", { class: "notice late" }, "Setting the table…")); // hints may wait for a game to be solved
  page.open(await get(page.address(""), page.signal));
}

class MatchPage {
  hints = sessionStorage.hints === "true";
  pace = Object.hasOwn(PACES, localStorage.pace) ? localStorage.pace : "Normal";
  discarding = false;
  stepping = false;
  playing = null; // the person's action, until its reply is in
  early = []; // what they have done since, which takes effect then if it still fits their turn
  offline = false;
  failure = null; // why the last step failed, so that the next is the person's to ask for
  requests = { sent: 0, shown: 0 };

  constructor(leaving, id) {
    this.closing = new AbortController();
    Object.assign(this, { signal: AbortSignal.any([leaving, this.closing.signal]), id, path: `matches/${id}` });
  }

  address(verb) {
    return `${this.path}${verb}${this.hints ? "?hints" : ""}`;
  }

  open(state) {
    Object.assign(this, { state, watching: state.person === null, log: moveLog() });
    [this.stage, this.sheet] = [h("div", { class: "stage" }), h("div", {})];
    fill("main", h("div", { class: "with-side" }, this.stage, h("aside", {}, this.sheet, this.log.element)));
    this.addTools();
    const shortcuts = {
      d: () => this.inTurn(() => this.play(DRAW)),
      t: () => this.inTurn(() => this.play(TAKE)),
      x: () => this.inTurn(this.toggleDiscarding),
    };
    const watchers = { p: this.togglePause, s: this.stepOnce };
    listenForKeys({ h: this.toggleHints, n: this.nextRound, ...(this.watching ? watchers : shortcuts) }, this.signal);
    this.signal.addEventListener("abort", () => clearTimeout(this.timer));
    this.draw();
    this.schedule();
  }

  // The tools are built once, so that a redraw cannot swallow a click on one.
  addTools() {
    const paces = Object.keys(PACES).map((name) => h("option", { selected: name === this.pace }, name));
    const onchange = (event) => (localStorage.pace = this.pace = event.target.value);
    this.tools = {
      pause: this.watching && button("Pause", this.togglePause, { class: "pause", title: "Key: P" }),
      step: this.watching && button("Step", this.stepOnce, { title: "Key: S", "data-repeats": true }),
      hints: button(this.watching ? "Chances" : "Hints", this.toggleHints, { title: "Key: H" }),
      pace: h("select", { "aria-label": "Pace of the agents", title: "Pace of the agents", onchange }, paces),
      end: button("End", this.end, { title: "End this match early" }),
    };
    fill("#tools", Object.values(this.tools));
  }

  get legal() {
    return this.offline ? [] : this.state.legal;
  }

  send = (verb, content) => this.request(post(this.address(verb), content, this.signal));
  refresh = () => this.request(get(this.address(""), this.signal));
  nextRound = () => this.state.frame.scored && this.step({ even_if_paused: true });
  togglePause = () => this.send("/pause", { paused: !this.state.paused });
  end = () => confirm("End this match? You can then review it, but not play on.") && this.send("/stop", {});

  get places() {
    return offeredPlaces({ ...this.state, legal: this.legal }, this.discarding, this);
  }

  inTurn = (effect) => (this.playing === null ? effect() : this.early.push(effect));
  tap = (key) => this.inTurn(() => this.places[key]?.onclick());

  async play(action) {
    if (this.stepping || !this.legal.includes(action)) return;
    this.playing = action;
    this.draw();
    await this.step({ action });
    this.playing = null;
    if (this.signal.aborted) return;
    this.draw();
    while (this.playing === null && this.early.length) this.early.shift()();
  }

  async step(details) {
    if (this.stepping || this.state.ended) return;
    [this.stepping, this.failure] = [true, null];
    await this.send("/step", { step: this.state.step, ...details });
    this.stepping = false;
    this.schedule();
  }

  stepOnce = async () => {
    if (!this.state.paused) await this.togglePause();
    this.step({ even_if_paused: true });
  };

  toggleHints = () => {
    sessionStorage.hints = this.hints = !this.hints;
    this.refresh();
  };

  toggleDiscarding = () => {
    this.discarding = !this.discarding && this.legal.length > 0 && this.state.frame.phase === "holding_drawn";
    this.draw();
  };

  async request(reply) {
    const number = ++this.requests.sent;
    try {
      const state = await reply.catch((error) => {
        if (error.status !== CONFLICT) throw error;
        this.early = [];
        return get(this.address(""), this.signal); // another tab has moved or paused
      });
      const newer = state.step - this.state.step || number - this.requests.shown;
      if (newer > 0) [this.state, this.requests.shown] = [state, number];
      this.offline = false;
    } catch (error) {
      if (this.signal.aborted) return;
      this.early = [];
      this.offline = error.status === NO_ANSWER;
      if (error.status === GONE) {
        this.closing.abort();
        showFailure(error);
      } else if (!this.offline) {
        this.failure = error.message;
        showError(error);
      }
    }
    if (this.signal.aborted) return;
    this.draw();
    this.schedule();
  }

  draw() {
    const { state, tools, offline, failure, shown } = this;
    if (state.step !== shown?.step) this.discarding = false;
    const picksUp = [DRAW, TAKE].includes(this.playing) && state.frame.phase === "choosing"; // so the turn goes on
    const all = JSON.stringify([state, offline, failure, this.discarding, this.hints, picksUp]);
    if (all === shown?.all) return;
    this.shown = { all, step: state.step, rounds: state.sheet.length, ended: state.ended };

    const words = wording(state, this);
    const prompt = promptBox({ ...words, actions: this.actions() });
    const offered = tappedBy(this.places, this.tap);
    const places = picksUp ? withEarlyTaps(offered, state.frame, [state.person], this.tap) : offered;
    const drawn = board({ ...state, focus: state.person, places, prompt });
    keepingFocus(() => fill(this.stage, drawn), state.step === shown?.step);
    if (state.sheet.length !== shown?.rounds) fill(this.sheet, scoreSheet(state, state.frame.totals));
    this.log.show(state.log, state.names, state.sheet);
    showHeading(roundWords(state.frame.round, state.rules), state.rules);
    fill("#spoken", [words.recent, `${words.title}.`, words.detail].join(" "));
    tools.hints.setAttribute("aria-pressed", this.hints);
    for (const tool of Object.values(tools).filter(Boolean)) tool.disabled = offline;
    if (this.watching) tools.pause.textContent = state.paused ? "Play" : "Pause";
    if (state.ended && !shown?.ended)
      fill("#tools", downloadLink(this.id, this.signal), h("a", { class: "button", href: "#" }, "New match"));
    if (state.step === shown?.step + 1 && state.ending !== "abandoned")
      animate(state.frame, Math.min(380, 120 + PACES[this.pace]));
  }

  actions() {
    const { ended, frame, halted, imported } = this.state;
    if (ended) {
      const rematch = () => startMatch(`${this.path}/rematch`, {}, this.signal);
      return [
        h("a", { class: "button primary", href: `#review/${this.id}` }, "Review"),
        !imported && button("Rematch", rematch),
      ];
    }
    if (this.offline) return null;
    if (halted) return h("a", { class: "button", href: "#" }, "New match");
    if (frame.scored) return button("Next round", this.nextRound, { class: "primary", title: "Key: N" });
    if (this.failure && !this.legal.length) return button("Try again", () => this.step({ even_if_paused: true }));
    const mayDiscard = this.legal.length > 0 && frame.phase === "holding_drawn";
    return mayDiscard && button(this.discarding ? "Keep it" : "Discard it", this.toggleDiscarding, { title: "Key: X" });
  }

  schedule() {
    const { ended, frame, legal, paused, halted } = this.state;
    clearTimeout(this.timer);
    if (ended || this.stepping || this.signal.aborted) return;
    const waits = legal.length || paused || halted || this.offline || this.failure || (frame.scored && !this.watching);
    const paces = frame.scored ? SCORES_SHOWN_FOR : frame.cleared.length ? 2 : frame.phase === "opening" ? 0.5 : 1;
    this.timer = waits ? setTimeout(this.refresh, LOOK_EVERY) : setTimeout(() => this.step(), paces * PACES[this.pace]);
  }
}
