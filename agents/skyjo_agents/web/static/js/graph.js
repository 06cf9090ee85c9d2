// Each seat's chance of winning through a match.

import { h, svg } from "./dom.js";
import { percent } from "./words.js";

const HEIGHT = 100;

// Returns the element, and `show(step)`, which moves its cursor. `pick(step)` is called when the person moves it.
export function chanceGraph({ steps, names, players }, chosen, pick) {
  const last = Math.max(steps.length - 1, 1);
  const y = (step, seat) => HEIGHT * (1 - steps[step].chances[seat]);
  const points = (seat) => steps.map((_, step) => `${step},${y(step, seat).toFixed(1)}`).join(" ");
  const line = (seat) =>
    svg("polyline", { class: [`colour-${seat}`, seat === chosen && "chosen"], points: points(seat) });
  const dot = (step, kind) => h("span", { class: kind, "--x": step / last, "--y": y(step, chosen) / HEIGHT });

  const starts = steps.flatMap(({ frame }, step) => (frame.round === steps[step - 1]?.frame.round ? [] : [step]));
  const cursor = h("span", { class: "cursor" });
  const oninput = () => pick(slider.valueAsNumber);
  const slider = h("input", {
    type: "range",
    min: 0,
    max: steps.length - 1,
    "aria-label": "Step of the match",
    oninput,
  });
  const legend = h("span", {});
  const element = h(
    "div",
    { class: "graph" },
    h("h2", {}, "Chance of winning", legend),
    h(
      "div",
      { class: "axis" },
      ["100%", "50%", "0%"].map((label) => h("span", {}, label)),
    ),
    h(
      "div",
      { class: ["plot", `colour-${chosen}`] },
      starts.map((step) => h("span", { class: "round", "--x": step / last }, `R${steps[step].frame.round}`)),
      svg(
        "svg",
        { viewBox: `0 0 ${last} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        svg("polygon", { points: `0,${HEIGHT} ${points(chosen)} ${last},${HEIGHT}` }),
        names.map((_, seat) => seat !== chosen && line(seat)),
        line(chosen),
      ),
      players[chosen].costliest.map((step) => dot(step, "mistake")),
      cursor,
      slider,
    ),
  );

  function show(step) {
    slider.value = step;
    cursor.style.setProperty("--x", step / last);
    legend.textContent = `${names[chosen]}: ${percent(steps[step].chances[chosen])}`;
  }
  return { element, show };
}
