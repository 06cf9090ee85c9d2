// What the browser keeps between visits.

// Each version added only what is optional: 2 the advice entries' `move`, 3 rules with other cards, and 4 the entries'
// `taps`, the `places` of a move's cards, and a move that outlasts an edit.
const VERSION = 4;
const READABLE = [1, 2, 3, VERSION];

export function recall(key) {
  try {
    const { version, value } = JSON.parse(localStorage.getItem(key));
    return READABLE.includes(version) ? value : undefined;
  } catch {
    return undefined; // nothing was kept
  }
}

export function remember(key, value) {
  localStorage.setItem(key, JSON.stringify({ version: VERSION, value }));
}
