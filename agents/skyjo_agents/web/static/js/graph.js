// Each seat's chance of winning through a match.

import { h, svg } from "./dom.js";
import { percent } from "./words.js";

const HEIGHT = 100;
const REACH = 22; // pixels around a dot that count as a tap on it
const WOBBLE = 8; // pixels that a finger moves without meaning to drag

// Returns the element, and `show(step)`, which moves its cursor. `pick(step)` is called when the person moves it.
export function chanceGraph({ steps, names, players }, chosen, pick) {
  const last = Math.max(steps.length - 1, 1);
  // At a larger table most chances are small, so the scale gives those more room.
  const crowded = names.length > 3;
  const depth = (chance) => 1 - (crowded ? Math.sqrt(Math.max(chance, 0)) : chance);
  const y = (step, seat) => depth(steps[step].chances[seat]);
  const points = (seat) => steps.map((_, step) => `${step},${(HEIGHT * y(step, seat)).toFixed(1)}`).join(" ");
  const line = (seat) =>
    svg("polyline", { class: [`colour-${seat}`, seat === chosen && "chosen"], points: points(seat) });
  const mistakes = players[chosen].costliest;
  const dots = mistakes.map((step) =>
    h("span", { class: "mistake", "data-step": step, "--x": step / last, "--y": y(step, chosen) }),
  );
  const ticks = crowded ? [1, 0.5, 0.25, 0.05, 0] : [1, 0.5, 0];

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
  const legend = h("span", { class: "legend" });
  const plot = h(
    "div",
    { class: ["plot", crowded && "crowded", `colour-${chosen}`], onpointerdown, onpointermove },
    ticks.map((chance) => h("span", { class: "tick-line", "--y": depth(chance) }, h("small", {}, percent(chance, 0)))),
    starts.map((step) => h("span", { class: "round", "--x": step / last }, `R${steps[step].frame.round}`)),
    svg(
      "svg",
      { viewBox: `0 0 ${last} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("polygon", { points: `0,${HEIGHT} ${points(chosen)} ${last},${HEIGHT}` }),
      names.map((_, seat) => seat !== chosen && line(seat)),
      line(chosen),
    ),
    dots,
    cursor,
    slider,
  );

  let pressedAt = null;
  function stepAt({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    return Math.round(((clientX - left) / width) * last);
  }

  function onpointerdown(event) {
    const distances = dots.map((dot) => {
      const { x, y, width } = dot.getBoundingClientRect();
      return Math.hypot(x + width / 2 - event.clientX, y + width / 2 - event.clientY);
    });
    const nearest = Math.min(...distances);
    pressedAt = event.clientX;
    plot.setPointerCapture(event.pointerId);
    pick(nearest <= REACH ? mistakes[distances.indexOf(nearest)] : stepAt(event));
  }

  function onpointermove(event) {
    if (!plot.hasPointerCapture(event.pointerId) || Math.abs(event.clientX - pressedAt) < WOBBLE) return;
    pressedAt = Infinity;
    pick(stepAt(event));
  }

  function show(step) {
    slider.value = step;
    cursor.style.setProperty("--x", step / last);
    legend.textContent = `${percent(steps[step].chances[chosen])} to win`;
  }
  return { plot, legend, show };
}
