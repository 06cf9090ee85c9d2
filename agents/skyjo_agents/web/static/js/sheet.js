// The score sheet: a row for each player, a column for each round.

import { seatName } from "./board.js";
import { h, panel } from "./dom.js";
import { number } from "./words.js";

export function scoreSheet({ sheet, names, rules }, totals) {
  const rounds = sheet.map((_, index) => h("th", { scope: "col" }, index + 1));
  const rows = names.map((name, seat) =>
    h(
      "tr",
      { class: totals[seat] >= rules.target_score && "out" },
      h("th", { scope: "row" }, seatName(name, seat)),
      sheet.map((round) => scoreCell(round, seat)),
      h("td", { class: "sum" }, number(totals[seat])),
    ),
  );
  const head = h(
    "tr",
    {},
    h("th", { scope: "col" }, "Round"),
    rounds,
    h("th", { scope: "col", class: "sum" }, "Total"),
  );
  return panel(
    "Score sheet",
    h("div", { class: "sheet" }, h("table", {}, h("thead", {}, head), h("tbody", {}, rows))),
    h("p", { class: "note" }, "The lowest total wins.", sheet.length > 0 && " Finishers are underlined."),
  );
}

function scoreCell({ scores, finisher, doubled }, seat) {
  const twice = finisher === seat && doubled;
  const score = number(twice ? scores[seat] / 2 : scores[seat]);
  return h("td", { class: twice && "doubled" }, finisher === seat ? h("u", {}, score) : score, twice && "×2");
}
