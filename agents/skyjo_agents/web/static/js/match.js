// A match being played or watched. The server moves one action for each request, and this page sets the pace.

import { get, post } from "./api.js";
import { DRAW, TAKE, board, promptBox, seatName } from "./board.js";
import { button, fill, h, panel, showError } from "./dom.js";
import { keepingFocus, listenForKeys } from "./keys.js";
import { animate } from "./motion.js";
import { scoreSheet } from "./sheet.js";
import { offeredPlaces, sentence, wording } from "./turn.js";
import { variantOf } from "./words.js";

const PACES = { Slow: 1300, Normal: 700, Fast: 250, Instant: 0 }; // milliseconds before each action of an agent's
const SCORES_SHOWN_FOR = 5; // paces, when nobody is there to ask for the next round
const CONFLICT = 409;

export async function matchPage(signal, id) {
  const page = new MatchPage(signal, id);
  page.open(await get(page.address(""), signal));
}

class MatchPage {
  hints = sessionStorage.hints === "true";
  pace = Object.hasOwn(PACES, localStorage.pace) ? localStorage.pace : "Normal";
  discarding = false;
  waiting = 0; // requests in flight
  stuck = false; // the last request failed, so the next is the person's to ask for

  constructor(signal, id) {
    Object.assign(this, { signal, id, path: `matches/${id}` });
    this.paused = sessionStorage.paused === id;
  }

  address(verb) {
    return `${this.path}${verb}${this.hints ? "?hints" : ""}`;
  }

  open(state) {
    this.state = state;
    this.watching = state.person === null;
    this.stage = h("div", { class: "stage" });
    this.side = h("aside", {});
    fill("main", h("div", { class: "with-side" }, this.stage, this.side));
    this.addTools();
    const shortcuts = { d: () => this.play(DRAW), t: () => this.play(TAKE), x: this.toggleDiscarding };
    const watchers = { p: this.togglePause, s: this.stepOnce };
    listenForKeys({ h: this.toggleHints, n: this.nextRound, ...(this.watching ? watchers : shortcuts) }, this.signal);
    this.signal.addEventListener("abort", () => clearTimeout(this.timer));
    document.addEventListener("visibilitychange", this.refresh, { signal: this.signal }); // another tab may have moved
    this.draw();
  }

  // The tools are built once, so that a redraw cannot swallow a click on one.
  addTools() {
    const paces = Object.keys(PACES).map((name) => h("option", { selected: name === this.pace }, name));
    const onchange = (event) => (localStorage.pace = this.pace = event.target.value);
    this.tools = {
      pause: this.watching && button("Pause", this.togglePause, { class: "pause", title: "Key: P" }),
      step: this.watching && button("Step", this.stepOnce, { title: "Key: S" }),
      hints: button(this.watching ? "Chances" : "Hints", this.toggleHints, { title: "Key: H" }),
      pace: h("select", { "aria-label": "Pace of the agents", title: "Pace of the agents", onchange }, paces),
      end: button("End", this.end, { title: "End this match early" }),
    };
    fill("#tools", Object.values(this.tools));
  }

  play = (action) => this.state.legal.includes(action) && this.step(action);
  refresh = () => this.request(get(this.address(""), this.signal));
  nextRound = () => this.state.frame.scored && this.step();

  step(action) {
    if (this.waiting || this.state.ended) return;
    this.request(post(this.address("/step"), { step: this.state.step, action }, this.signal));
  }

  stepOnce = () => {
    if (!this.paused) this.togglePause();
    this.step();
  };

  togglePause = () => {
    this.paused = !this.paused;
    sessionStorage.paused = this.paused ? this.id : "";
    this.draw();
  };

  toggleHints = () => {
    sessionStorage.hints = this.hints = !this.hints;
    this.refresh();
  };

  toggleDiscarding = () => {
    this.discarding = !this.discarding && this.state.legal.length > 0 && this.state.frame.phase === "holding_drawn";
    this.draw();
  };

  end = () => {
    if (!confirm("End this match? You can then review it, but not play on.")) return;
    this.request(post(this.address("/stop"), {}, this.signal));
  };

  async request(reply) {
    const before = this.state;
    this.waiting++;
    try {
      const state = await reply.catch((error) => {
        if (error.status !== CONFLICT) throw error;
        return get(this.address(""), this.signal); // another tab has moved
      });
      if (state.step >= this.state.step) this.state = state;
      this.stuck = false;
      fill("#error");
    } catch (error) {
      this.stuck = true;
      showError(error);
    }
    this.waiting--;
    if (this.signal.aborted) return;
    if (this.state.step !== before.step) this.discarding = false;
    this.draw();
    const stopped = this.state.ended && !this.state.winners.length;
    if (this.state.step === before.step + 1 && !stopped)
      animate(this.state.frame, Math.min(380, 120 + PACES[this.pace]));
  }

  draw() {
    const { state, tools } = this;
    const words = wording(state, this.discarding);
    const prompt = promptBox({ ...words, actions: this.actions() });
    const places = offeredPlaces(state, this.discarding, this);
    keepingFocus(() => fill(this.stage, board({ ...state, places, prompt })));
    fill(this.side, scoreSheet(state, state.frame.totals), moveLog(state));
    fill("#subtitle", h("b", {}, `Round ${state.frame.round}`), h("span", {}, ` · ${variantOf(state.rules)}`));
    fill("#spoken", `${words.title}. ${words.detail ?? ""}`);
    tools.hints.setAttribute("aria-pressed", this.hints);
    if (this.watching) tools.pause.textContent = this.paused ? "Play" : "Pause";
    if (state.ended) fill("#tools", h("a", { class: "button", href: "#" }, "New match"));
    this.schedule();
  }

  actions() {
    const { ended, frame, legal } = this.state;
    if (ended) {
      return [
        h("a", { class: "button primary", href: `#review/${this.id}` }, "Review"),
        h("a", { class: "button", href: `/api/${this.path}/record`, download: true }, "Download"),
      ];
    }
    if (frame.scored) return button("Next round", this.nextRound, { class: "primary", title: "Key: N" });
    if (this.stuck && !legal.length) return button("Try again", () => this.step());
    const mayDiscard = legal.length > 0 && frame.phase === "holding_drawn";
    return mayDiscard && button(this.discarding ? "Keep it" : "Discard it", this.toggleDiscarding, { title: "Key: X" });
  }

  schedule() {
    clearTimeout(this.timer);
    const { ended, frame, legal } = this.state;
    if (ended || legal.length || this.paused || this.stuck || (frame.scored && !this.watching)) return;
    const paces = frame.scored ? SCORES_SHOWN_FOR : frame.cleared.length ? 2 : frame.phase === "opening" ? 0.5 : 1;
    this.timer = setTimeout(() => this.step(), paces * PACES[this.pace]);
  }
}

function moveLog({ log, names }) {
  const lines = log.map((line) =>
    line.seat === null
      ? h("li", { class: "break" }, sentence(line, names))
      : h("li", {}, seatName(names[line.seat], line.seat), ` ${line.text}.`),
  );
  return panel(
    "Moves",
    log.length ? h("ol", { class: "log" }, lines.reverse()) : h("p", { class: "note" }, "None yet."),
  );
}
