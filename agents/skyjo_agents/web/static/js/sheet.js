// The score sheet: a row for each player, and a column for each round, whose number opens its table.

import { seatName, scoredTable } from "./board.js";
import { h, panel, showDialog } from "./dom.js";
import { capital, number, roundResult, scoreWords, variantOf } from "./words.js";

export function scoreSheet({ sheet, names, rules }, totals) {
  const totalsBefore = (index) =>
    totals.map((total, seat) => sheet.slice(index).reduce((rest, { scores }) => rest - scores[seat], total));
  const carried = totalsBefore(0).some(Boolean) && totalsBefore(0); // by a match that is played on from a position

  function showRound(index) {
    const result = h("p", {}, roundResult(sheet[index], names));
    showDialog(
      `Round ${sheet[index].round}, as it ended`,
      result,
      scoredTable(sheet[index], totalsBefore(index + 1), names),
    );
  }
  const rounds = sheet.map(({ round }, index) => {
    const attributes = { type: "button", "aria-label": `Show round ${round}`, onclick: () => showRound(index) };
    return h("th", { scope: "col" }, h("button", attributes, round));
  });
  const rows = names.map((name, seat) =>
    h(
      "tr",
      { class: totals[seat] >= rules.target_score && "out" },
      h("th", { scope: "row" }, seatName(name, seat)),
      carried && h("td", {}, number(carried[seat])),
      sheet.map((round) => scoreCell(round, seat)),
      h("td", { class: "sum" }, number(totals[seat])),
    ),
  );
  const head = h(
    "tr",
    {},
    h("th", { scope: "col" }, "Round"),
    carried && h("th", { scope: "col" }, "Before"),
    rounds,
    h("th", { scope: "col", class: "sum" }, "Total"),
  );
  const more = sheet.length > 0 && " Finishers are underlined. A round's number shows its table.";
  return panel(
    "Score sheet",
    h("div", { class: "sheet" }, h("table", {}, h("thead", {}, head), h("tbody", {}, rows))),
    h("p", { class: "note" }, `${capital(variantOf(rules))}. The lowest total wins.`, more),
  );
}

function scoreCell(round, seat) {
  const [finished, score] = [round.finisher === seat, scoreWords(round, seat)];
  return h("td", { class: finished && round.doubled && "doubled" }, finished ? h("u", {}, score) : score);
}
