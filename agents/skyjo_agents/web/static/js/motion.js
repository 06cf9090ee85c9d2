// Shows how a freshly drawn frame came about, by moving its cards in from where they were.

import { slotKey } from "./board.js";

const calm = matchMedia("(prefers-reduced-motion: reduce)");
const faceAt = (key) => document.querySelector(`main [data-key="${key}"] .face`);

export function animate(frame, duration = 380) {
  if (!frame.event || calm.matches) return;
  const { seat, kind, slot } = frame.event;
  const played = slotKey(seat, slot);
  const timing = { duration, easing: "cubic-bezier(.3, .7, .3, 1)", fill: "backwards" };

  if (kind === "draw") fly("pile", "hand", timing);
  if (kind === "take") fly("discard", "hand", timing);
  if (kind === "place") {
    fly("hand", played, timing);
    fly(played, "discard", timing);
  }
  if (kind === "flip") fly("hand", "discard", timing);
  if (kind === "flip" || kind === "open") turn(played, timing);
  frame.revealed?.forEach((slots, owner) => {
    slots.forEach((place, order) => turn(slotKey(owner, place), { ...timing, delay: duration + 70 * order }));
  });
  for (const cleared of document.querySelectorAll(".face.cleared")) {
    const whole = { opacity: 1, scale: 1 };
    cleared.animate([whole, { ...whole, offset: 0.6 }, { opacity: 1, scale: 1.12, offset: 0.7 }], 3 * duration);
  }
}

function fly(from, to, timing) {
  const [start, end] = [from, to].map((key) => faceAt(key).parentElement.getBoundingClientRect());
  const transform = `translate(${start.x - end.x}px, ${start.y - end.y}px) scale(${start.width / end.width})`;
  const lifted = { transformOrigin: "0 0", zIndex: 5 };
  if (!faceAt(to).matches(".none"))
    faceAt(to).animate(
      [
        { transform, ...lifted },
        { transform: "none", ...lifted },
      ],
      timing,
    );
}

function turn(key, timing) {
  faceAt(key).animate([{ transform: "scaleX(0)" }, { transform: "none" }], timing);
}
