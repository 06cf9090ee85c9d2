// The keyboard: shortcuts, and arrows that move between the cards that can be played.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const playable = () => [...document.querySelectorAll("main .board button:enabled")];
const placed = (key) => document.querySelector(`main [data-key="${key}"]`);

let tabbedTo = null; // a menu keeps its own arrows only for someone who came to it by keyboard
let lastKey = null; // of the place that last had the focus
addEventListener("keyup", (event) => event.key === "Tab" && (tabbedTo = event.target), { capture: true });
addEventListener("focusin", (event) => (lastKey = event.target.dataset.key ?? lastKey));
addEventListener("pointerdown", () => (tabbedTo = lastKey = null), { capture: true });

// `shortcuts` maps a key's name, with letters in lower case, to a function.
export function listenForKeys(shortcuts, signal) {
  function pressed(event) {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.ctrlKey || event.metaKey || event.altKey || belongsElsewhere(key, event.target)) return;
    if (event.repeat && !(key in ARROWS)) {
      if (key === "Enter" || key in shortcuts) event.preventDefault(); // a key held down must not play move after move
    } else if (key in shortcuts) {
      event.preventDefault();
      shortcuts[key]();
    } else if (key in ARROWS && playable().length) {
      event.preventDefault();
      nearest(...ARROWS[key])?.focus();
    }
  }
  document.addEventListener("keydown", pressed, { signal });
}

function belongsElsewhere(key, target) {
  if (document.querySelector("dialog[open]") || target.matches("input[type=number]")) return true;
  return key.length > 1 && target === tabbedTo && target.matches("select, .log");
}

function nearest(right, down) {
  if (!playable().includes(document.activeElement)) {
    const choices = [`[data-key="${lastKey}"]`, ".seat .card", ".card", "*"];
    return choices.flatMap((selector) => playable().filter((element) => element.matches(selector)))[0];
  }
  const from = document.activeElement.getBoundingClientRect();
  const ahead = playable().flatMap((element) => {
    const { x, y } = element.getBoundingClientRect();
    const along = (x - from.x) * right + (y - from.y) * down;
    const across = Math.abs((x - from.x) * down + (y - from.y) * right);
    return along > from.width / 2 ? [{ element, distance: along + 3 * across }] : [];
  });
  return ahead.sort((a, b) => a.distance - b.distance)[0]?.element;
}

// Redraws, and gives the focus back to its place only if nothing was played. After a move it waits for an arrow, so
// that Enter pressed twice makes no second move.
export function keepingFocus(redraw, sameTurn) {
  const focused = document.activeElement;
  const { key } = focused.dataset;
  redraw();
  if (focused.isConnected || !key || !sameTurn) return;
  placed(key)?.focus({ preventScroll: true });
  if (tabbedTo === focused) tabbedTo = placed(key);
}
