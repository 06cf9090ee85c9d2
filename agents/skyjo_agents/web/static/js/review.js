// A match that has ended, to step through with the judge's verdict on each move.

import { downloadLink, get, startMatch } from "./api.js";
import { board, compact, promptBox } from "./board.js";
import { button, fill, h, showError } from "./dom.js";
import { choice } from "./form.js";
import { chanceGraph } from "./graph.js";
import { showHeading } from "./help.js";
import { listenForKeys } from "./keys.js";
import { animate } from "./motion.js";
import { openPosition } from "./notebook.js";
import { scoreSheet } from "./sheet.js";
import { costliest, judgedPlaces, luckAndSkill, verdict } from "./verdicts.js";

const CUT_SHORT = { abandoned: "Ended early", forfeit: "Forfeited" };

export async function reviewPage(signal, id, firstStep) {
  fill("main", h("p", { class: "notice" }, "Judging every move…"));
  const match = await get(`matches/${id}/review`, signal);
  const { steps, names } = match;
  const last = steps.length - 1;
  const [plot, legend, stage, side] = [h("div", {}), h("span", {}), h("div", { class: "stage" }), h("aside", {})];
  const whose = choice("whose", [...names.entries()]);
  let step = Number.parseInt(firstStep) || 0;
  let graph;

  function go(wanted) {
    const before = step;
    step = Math.max(0, Math.min(wanted, last));
    const { frame, chances, move } = steps[step];
    const words = verdict(match, step);
    const focus = compact.matches && move ? frame.to_move : null;
    const winners = step === last ? match.winners : [];
    const places = judgedPlaces(steps[step]);
    fill(stage, board({ frame, names, focus, chances, winners, places, prompt: promptBox(words) }));
    showHeading(`Review, round ${frame.round}`, match.rules);
    fill("#spoken", `${words.title}. ${words.detail ?? ""}`);
    graph.show(step);
    if (step === before + 1) animate(frame, 250);
    history.replaceState(null, "", `#review/${id}/${step}`);
  }

  // From a list that may lie below the board.
  function jump(wanted) {
    go(wanted);
    scrollTo({ top: 0 });
  }

  function choose(seat) {
    graph = chanceGraph(match, seat, go);
    whose.value = seat;
    fill(plot, graph.plot);
    fill(legend, graph.legend);
    fill(
      side,
      luckAndSkill(match, seat, choose),
      costliest(match, seat, jump),
      scoreSheet(match, steps[last].frame.totals),
    );
    go(step);
  }

  function explore() {
    const opened = ({ position }) => openPosition(position, names);
    get(`matches/${id}/positions/${steps[step].moves_made}`, signal).then(opened, showError);
  }

  const moves = {
    Home: () => go(0),
    ArrowLeft: () => go(step - 1),
    ArrowRight: () => go(step + 1),
    End: () => go(last),
  };
  listenForKeys(moves, signal);
  compact.addEventListener("change", () => go(step), { signal });
  whose.setAttribute("aria-label", "Whose chances and mistakes");
  whose.onchange = () => choose(Number(whose.value));
  fill(
    "#tools",
    !match.imported && button("Rematch", () => startMatch(`matches/${id}/rematch`, {}, signal)),
    downloadLink(id, signal),
    h("a", { class: "button", href: "#" }, "New match"),
  );
  const stepper = h(
    "div",
    { class: "stepper" },
    button("‹ Back", moves.ArrowLeft, { "data-repeats": true }),
    button("Next ›", moves.ArrowRight, { class: "primary", "data-repeats": true }),
    button("Open in Advice", explore, { title: "To change this position, or play on from it" }),
  );
  const timeline = h(
    "div",
    { class: "panel controls timeline" },
    h(
      "div",
      { class: "whose" },
      whose,
      legend,
      match.ending in CUT_SHORT && h("span", { class: "cut-short" }, CUT_SHORT[match.ending]),
    ),
    plot,
    stepper,
  );
  fill("main", h("div", { class: "with-side review" }, h("div", { class: "bench" }, timeline, stage), side));
  choose(match.person ?? 0);
}
