// What the browser keeps between visits.

const VERSION = 2;
const READABLE = [1, VERSION]; // version 1 lacks only the advice entries' `move`, which is optional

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
