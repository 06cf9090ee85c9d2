// The keyboard: shortcuts, and arrows that move between the cards that can be played.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const playable = () => [...document.querySelectorAll(".board button:enabled")];

let usingKeys = false;
addEventListener("keydown", () => (usingKeys = true), { capture: true });
addEventListener("pointerdown", () => (usingKeys = false), { capture: true });

// `shortcuts` maps a key's name, with letters in lower case, to a function.
export function listenForKeys(shortcuts, signal) {
  function pressed(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input")) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.repeat && !(key in ARROWS)) {
      if (key === "Enter") event.preventDefault(); // a key held down must not play move after move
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

function nearest(right, down) {
  if (!playable().includes(document.activeElement)) return playable()[0];
  const from = document.activeElement.getBoundingClientRect();
  const ahead = playable().flatMap((element) => {
    const { x, y } = element.getBoundingClientRect();
    const along = (x - from.x) * right + (y - from.y) * down;
    const across = Math.abs((x - from.x) * down + (y - from.y) * right);
    return along > from.width / 2 ? [{ element, distance: along + 3 * across }] : [];
  });
  return ahead.sort((a, b) => a.distance - b.distance)[0]?.element;
}

// Redraws the board. For someone at the keyboard, a focus lost with it goes to the same place, or to the first move.
export function keepingFocus(redraw) {
  const key = document.activeElement.dataset.key;
  redraw();
  if (!usingKeys || document.activeElement !== document.body) return;
  const selectors = [`[data-key="${key}"]`, ".seat .card", "*"];
  const [target] = selectors.flatMap((selector) => playable().filter((element) => element.matches(selector)));
  target?.focus({ preventScroll: true });
}
