// Calls to the server. A refusal is thrown with the server's own words, its status, and any places that it names.

import { h, showError } from "./dom.js";
import { guardUntilSeen, untilReleased } from "./presses.js";

export const [NO_ANSWER, GONE, CONFLICT] = [0, 404, 409];

async function call(path, options) {
  let response, content;
  try {
    response = await guardUntilSeen(fetch(`/api/${path}`, options));
    content = await (response.ok ? response.json() : response.text());
    await untilReleased();
    options.signal.throwIfAborted();
  } catch (error) {
    if (options.signal.aborted) throw error;
    throw Object.assign(new Error("the server does not answer: is skyjo play still running?"), { status: NO_ANSWER });
  }
  if (response.ok) return content;
  const ours = response.headers.get("Content-Type") === "application/json";
  const { error, places } = ours ? JSON.parse(content) : { error: response.statusText };
  throw Object.assign(new Error(error), { status: response.status, places });
}

export function get(path, signal) {
  return call(path, { signal });
}

export function post(path, content, signal) {
  const body = content instanceof Blob ? content : JSON.stringify(content);
  return call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
}

// The page tries the address first, since a browser says nothing of a link that fails.
export function downloadLink(id, signal) {
  const path = `matches/${id}/record`;
  async function onclick(event) {
    event.preventDefault();
    try {
      await get(path, signal);
      h("a", { href: `/api/${path}`, download: true }).click();
    } catch (error) {
      showError(error, "The download failed: ");
    }
  }
  return h("a", { class: "button", href: `/api/${path}`, onclick }, "Download");
}

const startedFrom = new WeakSet(); // pages, by their signals: each starts one match, however slow the reply

export async function startMatch(path, content, signal) {
  if (startedFrom.has(signal)) return;
  startedFrom.add(signal);
  try {
    location.hash = `match/${(await post(path, content, signal)).id}`;
  } catch (error) {
    startedFrom.delete(signal);
    showError(error);
  }
}
