// The first page: set up a match, go back to one, or open a record.

import { get, post } from "./api.js";
import { face } from "./cards.js";
import { button, fill, h, panel, showError } from "./dom.js";
import { PENALTIES, number } from "./words.js";

const SIZES = [2, 3, 4, 5, 6, 7, 8];
const TARGETS = { 50: "Speed", 100: "Standard", 150: "Marathon", 200: "Marathon" };
const ONE_ROUND = "one round";
const USUAL_MAX_ROUNDS = 200;

export async function setupPage(signal) {
  const lobby = await get("lobby", signal);
  fill(
    "main",
    h(
      "div",
      { class: "setup" },
      h(
        "div",
        { class: "fan", "aria-hidden": "true" },
        [-2, 0, 3, 7, 12].map((value) => h("span", { class: "card" }, face(value))),
      ),
      h("h1", {}, "Twelve cards. Lowest total wins."),
      matchForm(lobby, signal),
      h("div", { class: "stack" }, heldMatches(lobby), recordPicker(lobby, signal), howToPlay()),
    ),
  );
}

function matchForm({ agents, suggested, rules }, signal) {
  const seats = Array.from({ length: SIZES.at(-1) }, (_, seat) => {
    const offered = agents.map((name) => [name, name]);
    const options = seat ? offered : [["", "You"], ...agents.map((name) => [name, `Watch ${name}`])];
    return field(
      `Player ${seat + 1}`,
      choice(`seat-${seat}`, options, seat ? suggested[(seat - 1) % suggested.length] : ""),
    );
  });
  const sizes = SIZES.map((size) =>
    h("label", {}, h("input", { type: "radio", name: "size", value: size, checked: size === rules.num_players }), size),
  );
  const lengths = Object.entries({ [rules.target_score]: "Custom", ...TARGETS }).map(([target, name]) => [
    target,
    `${name}, to ${target}`,
  ]);
  const length = rules.max_rounds === 1 ? ONE_ROUND : String(rules.target_score);
  const start = h("button", { class: "button primary" }, "Deal");
  const form = h(
    "form",
    { class: "panel", onchange: showSeats, onsubmit },
    h("h2", {}, "New match"),
    h("fieldset", { class: "sizes" }, h("legend", {}, "Players"), h("div", {}, sizes)),
    h("div", { class: "fields" }, seats),
    h(
      "div",
      { class: "fields" },
      field("Length", choice("duration", [...lengths, [ONE_ROUND, "One round"]], length)),
      field("The finisher's score", choice("penalty", Object.entries(PENALTIES), rules.penalty)),
    ),
    h(
      "label",
      { class: "tick" },
      h("input", { type: "checkbox", name: "rows", checked: rules.clear_rows }),
      "Equal cards in a row clear too",
    ),
    start,
  );

  function showSeats() {
    seats.forEach((element, seat) => (element.hidden = seat >= form.elements.size.value));
  }

  async function onsubmit(event) {
    event.preventDefault();
    start.disabled = true;
    try {
      location.hash = `match/${(await post("matches", wantedMatch(new FormData(form), rules), signal)).id}`;
    } catch (error) {
      showError(error);
      start.disabled = false;
    }
  }

  showSeats();
  return form;
}

function wantedMatch(form, usual) {
  const seats = Array.from({ length: form.get("size") }, (_, seat) => form.get(`seat-${seat}`) || null);
  const length =
    form.get("duration") === ONE_ROUND
      ? { max_rounds: 1 }
      : {
          target_score: Number(form.get("duration")),
          max_rounds: usual.max_rounds > 1 ? usual.max_rounds : USUAL_MAX_ROUNDS,
        };
  return { seats, rules: { ...length, penalty: form.get("penalty"), clear_rows: form.has("rows") } };
}

function field(label, control) {
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control);
}

function choice(name, options, chosen) {
  return h(
    "select",
    { name, id: name },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

function heldMatches({ matches }) {
  const lines = matches.map(({ id, names, totals, round, ended }) =>
    h(
      "li",
      {},
      h(
        "div",
        {},
        h("b", {}, names.join(", ")),
        h("small", {}, `${ended ? "Ended" : `Round ${round}`} · ${totals.map(number).join(" : ")}`),
      ),
      h("a", { class: "button", href: `#${ended ? "review" : "match"}/${id}` }, ended ? "Review" : "Continue"),
    ),
  );
  return matches.length > 0 && panel("Your matches", h("ul", { class: "held" }, lines));
}

function recordPicker({ max_upload }, signal) {
  async function onchange() {
    const [file] = input.files;
    try {
      if (file.size > max_upload)
        throw new Error(`a record to review has at most ${max_upload.toLocaleString("en")} bytes`);
      location.hash = `review/${(await post("records", file, signal)).id}`;
    } catch (error) {
      showError(error);
      input.value = ""; // or choosing the same file again would change nothing
    }
  }
  const input = h("input", { type: "file", accept: ".json,application/json", hidden: true, onchange });
  const note = h("p", {}, "Step through a downloaded match, and see how much of it was luck.");
  return panel(
    "Review a record",
    note,
    button("Open a record…", () => input.click()),
    input,
  );
}

function howToPlay() {
  const lines = [
    "On your turn, take the discard or draw. Swap that card for one of yours, or discard a drawn card and turn one up.",
    "Three equal cards in a column leave the table.",
    "Turning up your last card gives everyone else one more turn. If one of them scores less, your score doubles.",
  ];
  return panel(
    "How to play",
    h(
      "ul",
      { class: "how" },
      lines.map((line) => h("li", {}, line)),
    ),
  );
}
