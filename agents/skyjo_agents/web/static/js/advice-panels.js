// What stands around the board on the advice page. `edit(change)` makes a new entry, where `change(last)` gives
// its changes: a total may have been typed since these were drawn.

import { startMatch } from "./api.js";
import { button, h, panel } from "./dom.js";
import { edited, withPlayers, withRules } from "./editing.js";
import { filePicker } from "./files.js";
import { SIZES, choice, field, rulesFields } from "./form.js";
import { capital, percent, signed, variantOf } from "./words.js";

export function tableBar({ position, names }, edit) {
  const sizes = choice(
    "players",
    SIZES.map((size) => [size, size]),
    names.length,
  );
  const movers = choice("mover", [...names.entries()], position.to_move);
  sizes.onchange = () => edit((last) => withPlayers(last, Number(sizes.value)));
  movers.onchange = () => edit((last) => ({ position: edited(last.position, { to_move: Number(movers.value) }) }));
  return h("div", { class: "bar" }, field("Players", sizes), field("To move", movers));
}

export function gamePanel(position, edit, lobby, signal) {
  const rules = rulesFields(position.rules);
  const onchange = () => edit((last) => withRules(last, rules.read()));
  const forget = button("Forget them", () => edit((last) => ({ position: edited(last.position, { buried: [] }) })));
  const known = `Cards known to lie under the top discard: ${position.buried.length}. After a reshuffle, forget them.`;
  return panel(
    "This game",
    h(
      "div",
      { class: "stack" },
      h("div", { class: "stack", onchange }, rules.elements),
      position.buried.length > 0 && !position.rules.with_replacement && [h("p", { class: "note" }, known), forget],
      filePicker("Open a position file…", lobby, signal),
    ),
  );
}

export function rankedMoves({ moves, ranking_points }, rules) {
  const rows = moves.map(({ action, words, win_probability, margin }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, capital(words)),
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
    h("table", { class: "ranked" }, h("thead", {}, head), h("tbody", {}, rows)),
    h("p", { class: "note" }, note, ranking_points && decided),
    h("p", { class: "note" }, `${capital(variantOf(rules))}.`),
  );
}

export function playOnPanel({ position, names }, mover, { agents, suggested }, signal) {
  const opponent = choice(
    "opponent",
    agents.map((name) => [name, name]),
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
    h("p", { class: "note" }, `You take the seat of ${names[mover]}. The unseen cards are dealt anew.`),
  );
}
