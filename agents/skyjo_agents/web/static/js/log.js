// The list of moves, the latest first. It grows in place, so that what someone is reading stays where it is.

import { seatName } from "./board.js";
import { h, panel } from "./dom.js";
import { scoreWords } from "./words.js";

export function moveLog() {
  const list = h("ol", { class: "log", tabindex: 0, "aria-label": "Moves so far" });
  const none = h("p", { class: "note" }, "None yet.");
  let latest = -1;

  function show(lines, names, sheet) {
    const newest = lines.at(-1)?.number ?? -1;
    if (newest < latest) list.replaceChildren(); // a move was taken back
    const { scrollTop, scrollHeight } = list;
    const fresh = lines.filter(({ number }) => number > latest || newest < latest);
    list.prepend(...fresh.map((line) => item(line, names, sheet)).reverse());
    if (scrollTop > 0) list.scrollTop = scrollTop + list.scrollHeight - scrollHeight;
    latest = newest;
    none.hidden = lines.length > 0;
  }
  return { element: panel("Moves", none, list), show };
}

function item({ seat, text, round }, names, sheet) {
  if (seat !== null) return h("li", {}, seatName(names[seat], seat), ` ${text}.`);
  const scores = names.map((name, player) => `${name}:\u00a0${scoreWords(sheet[round], player)}`);
  return h("li", { class: "break" }, h("b", {}, `Round ${sheet[round].round} scored. `), scores.join(", "));
}
