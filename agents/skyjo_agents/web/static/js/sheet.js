// The score sheet: a row for each player, and a column for each round, whose number opens its table.

import { seatName, scoredTable } from "./board.js";
import { h, panel, showDialog } from "./dom.js";
import { number, roundResult, scoreWords } from "./words.js";

export function scoreSheet({ sheet, names, rules }, totals) {
  function showRound(index) {
    const later = sheet.slice(index + 1);
    const then = totals.map((total, seat) => later.reduce((rest, { scores }) => rest - scores[seat], total));
    const result = h("p", {}, roundResult(sheet[index], names));
    showDialog(`Round ${index + 1}, as it ended`, result, scoredTable(sheet[index], then, names));
  }
  const rounds = sheet.map((_, index) => {
    const attributes = { type: "button", "aria-label": `Show round ${index + 1}`, onclick: () => showRound(index) };
    return h("th", { scope: "col" }, h("button", attributes, index + 1));
  });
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
  const more = sheet.length > 0 && " Finishers are underlined. A round's number shows its table.";
  return panel(
    "Score sheet",
    h("div", { class: "sheet" }, h("table", {}, h("thead", {}, head), h("tbody", {}, rows))),
    h("p", { class: "note" }, "The lowest total wins.", more),
  );
}

function scoreCell(round, seat) {
  const [finished, score] = [round.finisher === seat, scoreWords(round, seat)];
  return h("td", { class: finished && round.doubled && "doubled" }, finished ? h("u", {}, score) : score);
}
