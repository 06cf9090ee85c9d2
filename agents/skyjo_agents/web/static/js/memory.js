// What the browser keeps between visits.

const VERSION = 1;

export function recall(key) {
  try {
    const { version, value } = JSON.parse(localStorage.getItem(key));
    return version === VERSION ? value : undefined;
  } catch {
    return undefined; // nothing was kept
  }
}

export function remember(key, value) {
  localStorage.setItem(key, JSON.stringify({ version: VERSION, value }));
}
