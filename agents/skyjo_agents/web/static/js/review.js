// A match that has ended, to step through with the champion's verdict on each move.

import { get } from "./api.js";
import { DRAW, FLIP, board, keyOf, promptBox, seatName } from "./board.js";
import { button, fill, h, panel } from "./dom.js";
import { chanceGraph } from "./graph.js";
import { listenForKeys } from "./keys.js";
import { animate } from "./motion.js";
import { scoreSheet } from "./sheet.js";
import { matchResult, percent, roundResult, signedPercent, variantOf } from "./words.js";

const NEGLIGIBLE_COST = 0.0005;

export async function reviewPage(signal, id, firstStep) {
  fill("main", h("p", { class: "notice" }, "Judging every move…"));
  const match = await get(`matches/${id}/review`, signal);
  const last = match.steps.length - 1;
  const [timeline, stage, side] = [h("div", {}), h("div", { class: "stage" }), h("aside", {})];
  let step = 0;
  let graph;

  function go(wanted) {
    const before = step;
    step = Math.max(0, Math.min(wanted, last));
    const { frame, chances } = match.steps[step];
    const words = wording(match, step);
    const winners = step === last ? match.winners : [];
    fill(
      stage,
      board({
        frame,
        names: match.names,
        chances,
        winners,
        places: judgedPlaces(match.steps[step]),
        prompt: promptBox(words),
      }),
    );
    fill("#subtitle", h("b", {}, `Review, round ${frame.round}`), h("span", {}, ` · ${variantOf(match.rules)}`));
    fill("#spoken", words.title);
    graph.show(step);
    if (step === before + 1) animate(frame, 250);
    history.replaceState(null, "", `#review/${id}/${step}`);
  }

  function choose(seat) {
    graph = chanceGraph(match, seat, go);
    fill(timeline, graph.element);
    fill(
      side,
      luckAndSkill(match, seat, choose),
      costliest(match, seat, go),
      scoreSheet(match, match.steps[last].frame.totals),
    );
    go(step);
  }

  const moves = {
    Home: () => go(0),
    ArrowLeft: () => go(step - 1),
    ArrowRight: () => go(step + 1),
    End: () => go(last),
  };
  listenForKeys(moves, signal);
  fill(
    "#tools",
    h("a", { class: "button", href: `/api/matches/${id}/record`, download: true }, "Download"),
    h("a", { class: "button", href: "#" }, "New match"),
  );
  const stepper = h(
    "div",
    { class: "stepper" },
    button("‹ Back", moves.ArrowLeft),
    button("Next ›", moves.ArrowRight, { class: "primary" }),
  );
  fill(
    "main",
    h(
      "div",
      { class: "with-side review" },
      h("div", {}, h("div", { class: "panel timeline" }, timeline, stepper), stage),
      side,
    ),
  );
  step = Number.parseInt(firstStep) || 0;
  choose(0);
}

function wording({ steps, names, winners }, step) {
  const { frame, move } = steps[step];
  if (!move) {
    const detail = frame.scored && roundResult(frame.scored, names);
    if (step === steps.length - 1)
      return { title: winners.length ? matchResult(winners, names) : "The record stops here", detail, tone: "result" };
    return { title: `Round ${frame.round} is over`, detail, tone: "result" };
  }
  const title = `${names[frame.to_move]}: ${move.words}`;
  if (move.cost < NEGLIGIBLE_COST) return { title, detail: "The champion has nothing better.", tone: "judged" };
  return {
    title,
    detail: `This gave up ${percent(move.cost)}. Better: ${move.best_words}.`,
    tone: ["judged", "urgent"],
  };
}

// A face-down card may be both replaced and turned up, so only the played move and the best one are marked.
function judgedPlaces({ frame, move, hints }) {
  if (!move) return {};
  const [best, bestChance] = hints[0];
  const [, chance] = hints.find(([action]) => action === move.action);
  const discards = frame.phase === "holding_drawn" && move.action >= FLIP && move.action < DRAW;
  const sound = move.cost < NEGLIGIBLE_COST;
  return {
    ...(discards && { hand: { marks: "leaving" } }),
    ...(!sound && { [keyOf(best, frame)]: { marks: "better", hint: { chance: bestChance, best: true } } }),
    [keyOf(move.action, frame)]: { marks: "played", hint: { chance, best: sound } },
  };
}

function luckAndSkill({ names, players }, chosen, choose) {
  const signed = (value) => h("td", { class: value < -0.005 ? "loss" : value > 0.005 && "gain" }, signedPercent(value));
  const rows = players.map(({ skill, luck, result }, seat) =>
    h(
      "tr",
      { class: seat === chosen && "chosen", onclick: () => choose(seat) },
      h(
        "th",
        { scope: "row" },
        h("button", { type: "button", "aria-pressed": String(seat === chosen) }, seatName(names[seat], seat)),
      ),
      signed(skill),
      signed(luck),
      h("td", {}, percent(result, 0)),
    ),
  );
  const head = h(
    "tr",
    {},
    ["Player", "Skill", "Luck", "Result"].map((title) => h("th", { scope: "col" }, title)),
  );
  const { start, mistakes, gifts } = players[chosen];
  const note = `${names[chosen]} started at ${percent(start, 0)}, gave up ${percent(mistakes, 0)} by mistakes and gained ${percent(gifts, 0)} from others' mistakes. The rest was the cards.`;
  return panel(
    "Luck and skill",
    h("table", { class: "splits" }, h("thead", {}, head), h("tbody", {}, rows)),
    h("p", { class: "note" }, note),
  );
}

function costliest({ steps, names, players }, seat, go) {
  const lines = players[seat].costliest.map((step) => {
    const { frame, move } = steps[step];
    const words = h("span", {}, `Round ${frame.round}: ${move.words}`, h("small", {}, `Better: ${move.best_words}`));
    const onclick = () => {
      go(step);
      document.querySelector(".board").scrollIntoView({ block: "nearest" });
    };
    return h("li", {}, h("button", { type: "button", onclick }, h("b", {}, `−${percent(move.cost)}`), words));
  });
  const none = h("p", { class: "note" }, "No move gave up any chance of winning.");
  return panel(`Costliest moves: ${names[seat]}`, lines.length ? h("ol", { class: "costliest" }, lines) : none);
}
