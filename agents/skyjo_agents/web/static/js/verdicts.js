// What a review says of each move, and of each player.

import { isFlip, keyOf, seatName } from "./board.js";
import { h, panel, shortList } from "./dom.js";
import { endingWords, percent, roundResult, signedPercent } from "./words.js";

const FEW = 8; // of the costliest moves

// What a mistake gave up, with the figure that ranks it first. The other is left out where it rounds to nothing.
function losses({ cost, points, ranked_by_points }) {
  const both = [percent(cost), `${points.toFixed(1)} points`];
  return (ranked_by_points ? both.reverse() : both).filter((loss) => parseFloat(loss) > 0);
}

export function verdict(match, step) {
  const { steps, names } = match;
  const { frame, move } = steps[step];
  if (!move) {
    const detail = frame.scored && roundResult(frame.scored, names);
    const ending = step === steps.length - 1 ? endingWords(match) : { title: `Round ${frame.round} is over` };
    return { detail, ...ending, tone: "result" };
  }
  const title = `${names[frame.to_move]}: ${move.words}`;
  const decided = move.ranking_points ? "The match was all but decided, so moves are judged by points. " : "";
  if (!move.mistaken) return { title, detail: `${decided}The judge has nothing better.`, tone: "judged" };
  const detail = `${decided}This gave up ${losses(move).join(" and ")}. Better: ${move.best_words}.`;
  return { title, detail, tone: ["judged", "urgent"] };
}

// A face-down card may be both replaced and turned up, so one card may bear both the played move and the better one.
export function judgedPlaces({ frame, move }) {
  if (!move) return {};
  const [played, best] = [move.action, move.best_action].map((action) => keyOf(action, frame));
  const holding = frame.phase === "holding_drawn";
  const badge = (action, chance, rest) => {
    const label = played === best && move.mistaken && (isFlip(action) ? "turn up" : "swap");
    return { chance, points: move.ranking_points?.[action], label, ...rest };
  };
  const places = holding && isFlip(move.action) ? { hand: { marks: "leaving" } } : {};
  if (!move.mistaken)
    return {
      ...places,
      [played]: { marks: "played", hints: [badge(move.best_action, move.best_chance, { best: true })] },
    };
  places[best] = { marks: "better", hints: [badge(move.best_action, move.best_chance, { best: true })] };
  const { marks, hints = [] } = places[played] ?? {};
  places[played] = {
    marks: [marks, "played"],
    hints: [...hints, badge(move.action, move.chance, { above: played === best })],
  };
  return places;
}

export function luckAndSkill({ names, players, ending }, chosen, choose) {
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
  const [outcome, meaning] =
    ending === "abandoned"
      ? ["Chance", "The match was ended early, so Chance is each player's chance of winning when it stopped."]
      : ["Result", "Result is each player's share of the win."];
  const head = h(
    "tr",
    {},
    ["Player", "Skill", "Luck", outcome].map((title) => h("th", { scope: "col" }, title)),
  );
  const { start, mistakes, gifts } = players[chosen];
  const note = `${names[chosen]} started at ${percent(start, 0)}, gave up ${percent(mistakes, 0)} by mistakes and gained ${percent(gifts, 0)} from others' mistakes. The rest was the cards.`;
  return panel(
    "Luck and skill",
    h("table", { class: "splits" }, h("thead", {}, head), h("tbody", {}, rows)),
    h("p", { class: "note" }, meaning),
    h("p", { class: "note" }, note),
  );
}

export function costliest({ steps, names, players }, seat, go) {
  const lines = players[seat].costliest.map((step) => {
    const { frame, move } = steps[step];
    const words = h("span", {}, `Round ${frame.round}: ${move.words}`, h("small", {}, `Better: ${move.best_words}`));
    const [loss, other] = losses(move);
    const cost = h("span", { class: "cost" }, h("b", {}, `−${loss}`), other && h("small", {}, `−${other}`));
    return h("li", {}, h("button", { type: "button", onclick: () => go(step) }, cost, words));
  });
  const none = h("p", { class: "note" }, "No move gave up any chance of winning.");
  const order = h("p", { class: "note" }, "The larger loss ranks a move, with 3 points counted as 2%.");
  const listed = [shortList(h("ol", { class: "costliest" }, lines), FEW), order];
  return panel(`Costliest moves: ${names[seat]}`, lines.length ? listed : none);
}
