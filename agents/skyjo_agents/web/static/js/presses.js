// Drops the second press of a double tap, which would land on whatever the first has put under the finger.
// It also holds replies back during a press, since a control that is redrawn between down and up gets no click.
// Controls that are meant to be pressed again and again, such as the keypad, lie within a `data-repeats`.

const DOUBLE_WITHIN = 500; // milliseconds
const REACTION = 300; // milliseconds: nobody has yet aimed at what has been shown for less
const SAME_SPOT = 24; // pixels
const LONGEST_PRESS = 1000; // milliseconds: a press that slides off its button may end in no click
const KEYBOARD = { x: -1000, y: -1000 }; // the spot of Enter and Space

let first = null; // the last press of a control, if nothing else has been done since
let current = null; // the press that is being made
let guardedUntil = 0;
let pressEnded = null; // a promise, while a button is held down

export function guardAgainstSecondPresses() {
  const listen = (type, listener) => addEventListener(type, listener, { capture: true });
  listen("pointerdown", (event) => begin(event, { x: event.clientX, y: event.clientY }));
  listen("pointerdown", holdReplies);
  listen("keydown", (event) => (pressesButton(event) ? begin(event, KEYBOARD) : (first = current = null)));
  listen("input", () => (first = null));
  listen("mousedown", dropIfSecond);
  listen("click", end);
}

// Keeps the guard up until a slow reply to the last press has been seen.
export function guardUntilSeen(reply) {
  return performance.now() < guardedUntil ? reply.finally(() => guardFor(REACTION)) : reply;
}

export async function untilReleased() {
  while (pressEnded) await pressEnded;
}

function holdReplies({ target }) {
  if (!target.closest("button:enabled")) return;
  const listening = new AbortController();
  const ended = new Promise((end) => {
    const options = { capture: true, signal: listening.signal };
    for (const type of ["click", "pointercancel"]) addEventListener(type, () => setTimeout(end), options);
    setTimeout(end, LONGEST_PRESS);
  }).then(() => {
    listening.abort();
    if (pressEnded === ended) pressEnded = null;
  });
  pressEnded = ended;
}

// A card gets the focus only from a person who has picked it, so Enter there is always meant.
function pressesButton({ key, target }) {
  return ["Enter", " "].includes(key) && !target.matches(".card");
}

function begin(event, { x, y }) {
  const repeats = event.target.closest("[data-repeats]");
  const again = first && performance.now() < guardedUntil && Math.hypot(x - first.x, y - first.y) <= SAME_SPOT;
  current = { x, y, repeats, second: again && !(repeats && repeats === first.repeats) };
  dropIfSecond(event);
}

function end(event) {
  dropIfSecond(event);
  const control = event.target.closest("button, a, #error") || event.target.matches("dialog"); // its backdrop
  if (!current?.second) first = control && current;
  current = null;
  guardFor(DOUBLE_WITHIN);
}

function dropIfSecond(event) {
  if (!current?.second || !event.isTrusted) return;
  event.preventDefault();
  event.stopPropagation();
}

function guardFor(milliseconds) {
  guardedUntil = Math.max(guardedUntil, performance.now() + milliseconds);
}
