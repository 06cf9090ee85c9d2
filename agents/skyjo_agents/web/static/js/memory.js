// What the browser keeps between visits.

// Each version added only what is optional: 2 the advice entries' `move`, and 3 rules with other cards.
const READABLE = [1, 2, 3];

export function recall(key) {
  try {
    const { version, value } = JSON.parse(localStorage.getItem(key));
    return READABLE.includes(version) ? value : undefined;
  } catch {
    return undefined; // nothing was kept
  }
}

export function remember(key, value) {
  const version = JSON.stringify(value).includes('"copies"') ? 3 : 2; // the first that can hold it
  localStorage.setItem(key, JSON.stringify({ version, value }));
}
