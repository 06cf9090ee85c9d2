// What stands around the board on the advice page. `edit(change)` makes a new entry, where `change(last)` gives
// its changes: a total may have been typed since these were drawn.

import { startMatch } from "./api.js";
import { button, h, panel } from "./dom.js";
import { PERFECT } from "./deck.js";
import { edited, isOpening, withMover, withPlayers, withRules } from "./editing.js";
import { filePicker } from "./files.js";
import { SIZES, choice, field, gameButtons, numberChoice, rulesFields } from "./form.js";
import { capital, percent, signed, variantOf } from "./words.js";

const ROUNDS_LISTED = 30;

export function tableBar({ position, names }, edit) {
  const sizes = numberChoice("players", SIZES, names.length);
  const movers = isOpening(position)
    ? choice("mover", [["", "Highest cards"], ...names.entries()], position.starter ?? "")
    : choice("mover", [...names.entries()], position.to_move);
  sizes.onchange = () => edit((last) => withPlayers(last, Number(sizes.value)));
  movers.onchange = () => edit((last) => withMover(last, movers.value ? Number(movers.value) : null));
  return h("div", { class: "bar" }, field("Players", sizes), field("To move", movers));
}

export function gamePanel({ position, names }, edit, lobby, signal) {
  const chosen = { ...position.rules, num_players: names.length };
  const games = gameButtons(lobby.games, (name) =>
    edit((last) => {
      const resized = name === "mini" ? withPlayers(last, lobby.games.mini.num_players) : {};
      return { ...resized, ...withRules({ ...last, ...resized }, lobby.games[name]) };
    }),
  );
  games.show(chosen);
  const rules = rulesFields(position.rules);
  rules.checkDeck(names.length);
  const onchange = () => edit((last) => withRules(last, rules.read()));

  const count = Math.min(position.rules.max_rounds, Math.max(ROUNDS_LISTED, position.round + 1));
  const numbers = Array.from({ length: count }, (_, index) => index + 1);
  const round = numberChoice("round", numbers, position.round + 1);
  round.onchange = () => edit((last) => ({ position: { ...last.position, round: round.value - 1 } }));

  const forget = button("Forget them", () => edit((last) => ({ position: edited(last.position, { buried: [] }) })));
  const known = `Cards known to lie under the top discard: ${position.buried.length}. After a reshuffle, forget them.`;
  return panel(
    "This game",
    h(
      "div",
      { class: "stack" },
      position.buried.length > 0 && !position.rules.with_replacement && [h("p", { class: "note" }, known), forget],
      games.element,
      count > 1 && field("Round", round),
      h("div", { class: "stack", onchange }, rules.elements),
      filePicker("Open a position file…", lobby, signal),
    ),
  );
}

// A tap on a row calls `enter(action)`, if that is given.
export function rankedMoves({ moves, ranking_points, judge }, { position, move }, enter) {
  const rows = moves.map(({ action, words, win_probability, margin }) =>
    h(
      "tr",
      { class: action === move?.action && "chosen", onclick: enter && (() => enter(action)) },
      h("th", { scope: "row" }, h("button", { type: "button", disabled: !enter }, capital(words))),
      h("td", {}, percent(win_probability)),
      h("td", {}, signed(margin)),
      ranking_points && h("td", {}, signed(ranking_points[action])),
    ),
  );
  const head = h(
    "tr",
    {},
    ["Move", "Wins", "Lead", ...(ranking_points ? ["Points"] : [])].map((title) => h("th", { scope: "col" }, title)),
  );
  const note = "Wins is the chance of winning the match, and Lead the points expected over the others this round.";
  const decided =
    " The match is all but decided, so Points rank the moves: the Lead, less 1 for each 0.1% below the highest Wins.";
  return panel(
    "Moves, best first",
    h("p", { class: "note" }, "Tap the move that was made to enter it."),
    h("table", { class: "ranked" }, h("thead", {}, head), h("tbody", {}, rows)),
    h("p", { class: "note" }, note, ranking_points && decided),
    h("p", { class: "note" }, `${capital(variantOf(position.rules))}. Judged by ${judge}.`),
  );
}

export function playOnPanel({ position, names }, { frame, judge }, { agents, suggested }, signal) {
  const mover = frame.to_move;
  const able = agents.filter((name) => name !== PERFECT || judge === PERFECT);
  const opponent = choice(
    "opponent",
    able.map((name) => [name, name]),
    suggested[0],
  );
  const seats = () => names.map((_, seat) => (seat === mover ? null : opponent.value));
  return panel(
    "Play on from here",
    h(
      "div",
      { class: "bar" },
      field("Against", opponent),
      button("Play on", () => startMatch("matches", { seats: seats(), position }, signal)),
    ),
    h("p", { class: "note" }, "You take the seat that is to move. The unseen cards are dealt anew."),
  );
}
