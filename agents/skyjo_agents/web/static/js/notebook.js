// The advice page's history, which the browser keeps. Each entry has a `position` and `names`, and may have:
//   editing, cursor   its cards are being entered, at that place
//   scored            the end of the round that leads to its position
//   told              the move that led to it
//   fresh             it begins another game

import { recall, remember } from "./memory.js";

const LONGEST = 500;

export class Notebook {
  entries = recall("advice") ?? [];

  get last() {
    return this.entries.at(-1);
  }

  add(entry) {
    this.keep([...this.entries, entry].slice(-LONGEST));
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

  moves() {
    const start = this.entries.findLastIndex(({ fresh }) => fresh);
    return this.entries.slice(start + 1).flatMap(({ told }) => told ?? []);
  }
}

export const usualName = (seat) => `Player ${seat + 1}`;

export function openPosition(position, names = position.grids.map((_, seat) => usualName(seat))) {
  new Notebook().add({ position, names, fresh: true });
  if (location.hash === "#advice") dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = "advice";
}
