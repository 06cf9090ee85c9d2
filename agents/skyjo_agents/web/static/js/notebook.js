// The advice page's history, which the browser keeps. Each entry has a `position` and `names`, and may have:
//   editing, cursor   its cards are being entered, at that place
//   scored            the end of the round that leads to its position
//   move              the { action, cards, places } that is being made from it, with the cards entered so far
//   taps              the keys of the controls that were tapped while a reply was awaited, and have still to take effect
//   told              the move that led to it
//   fresh             it begins another game

import { recall, remember } from "./memory.js";

const LONGEST = 500;

export class Notebook {
  entries = recall("advice") ?? [];

  get last() {
    return this.entries.at(-1);
  }

  get taps() {
    return this.last.taps ?? [];
  }

  // Only the last entry has taps, or Undo would enter them again.
  add(entry) {
    const earlier = this.entries.map(({ taps, ...rest }) => rest);
    this.keep([...earlier, entry].slice(-LONGEST));
  }

  amend(changes) {
    this.keep(this.entries.with(-1, { ...this.last, ...changes }));
  }

  undo() {
    if (this.entries.length > 1) this.keep(this.entries.slice(0, -1));
  }

  keep(entries) {
    remember("advice", (this.entries = entries));
  }

  // Whether the game is still as it was begun or opened.
  get untouched() {
    return !this.last || Boolean(this.last.fresh && !this.last.move);
  }

  moves() {
    const start = this.entries.findLastIndex(({ fresh }) => fresh);
    return this.entries.slice(start + 1).flatMap(({ told }) => told ?? []);
  }
}

export const usualName = (seat) => `Player ${seat + 1}`;

export function openPosition(position, names = position.grids.map((_, seat) => usualName(seat))) {
  const book = new Notebook();
  if (!book.untouched && !confirm("Replace the game that is under Advice? Undo there brings it back.")) return;
  book.add({ position, names, fresh: true });
  if (location.hash === "#advice") dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = "advice";
}
