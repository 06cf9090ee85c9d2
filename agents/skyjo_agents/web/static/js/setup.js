// The first page: set up a match, go back to one, or open a file.

import { get, startMatch } from "./api.js";
import { face } from "./cards.js";
import { cardsOf } from "./deck.js";
import { button, fill, h, panel } from "./dom.js";
import { filePicker } from "./files.js";
import { SIZES, choice, field, rulesFields } from "./form.js";
import { describeRules, essentials, showHelp } from "./help.js";
import { keptMatches } from "./kept.js";
import { recall, remember } from "./memory.js";
import { capital, limitsOf } from "./words.js";

const YOUR_OWN = "One of the agents that you gave the server.";

export async function setupPage(signal) {
  const lobby = await get("lobby", signal);
  const fan = [-2, 0, 3, 7, 12].map((value) => h("span", { class: "card" }, face(value)));
  const analysis = panel(
    "Advice and review",
    h("p", {}, "Tap in a game at your own table to see the best move, or open a record or a position."),
    h(
      "div",
      { class: "actions" },
      h("a", { class: "button", href: "#advice" }, "Enter a game"),
      filePicker("Open a file…", lobby, signal),
    ),
  );
  const how = h("ul", { class: "how" });
  const howToPlay = panel("How to play", how, button("More, and the keys", showHelp));
  fill("#tools", h("a", { class: "button", href: "#advice" }, "Advice"));
  fill(
    "main",
    h(
      "div",
      { class: "setup" },
      h("div", { class: "fan", "aria-hidden": "true" }, fan),
      h("h1", {}, "Twelve cards. Lowest total wins."),
      h("div", { class: "stack" }, matchForm(lobby, how, signal), keptMatches(lobby.matches, signal)),
      h("div", { class: "stack" }, analysis, howToPlay),
    ),
  );
}

// The last deal's choices, unless the server has since been started with other opponents or rules.
function firstChoices({ agents, suggested, rules }) {
  const given = JSON.stringify([suggested, rules]);
  const last = recall("form");
  if (last?.given === given && last.seats.every((name) => !name || agents.includes(name))) return last;
  const seats = Array.from({ length: SIZES.at(-1) }, (_, seat) =>
    seat ? suggested[(seat - 1) % suggested.length] : "",
  );
  return { given, seats, rules };
}

// The list `how` tells the rules that are chosen.
function matchForm(lobby, how, signal) {
  const first = firstChoices(lobby);
  const withStrength = (name) => [name, lobby.about[name]?.strength].filter(Boolean).join(" · ");
  const menus = first.seats.map((chosen, seat) => {
    const offered = lobby.agents.map((name) => [name, seat ? withStrength(name) : `Watch ${name}`]);
    return choice(`seat-${seat}`, seat ? offered : [["", "You"], ...offered], chosen);
  });
  const seats = menus.map((menu, seat) => field(`Player ${seat + 1}`, menu));
  const radio = (size) =>
    h("input", { type: "radio", name: "size", value: size, checked: size === first.rules.num_players });
  const rules = rulesFields(first.rules);
  const about = h("dl", { class: "about" });
  const limits = h("p", { class: "note" }); // the server's, which no field shows
  const form = h(
    "form",
    { class: "panel", onchange: showChoices, onsubmit },
    h("h2", {}, "New match"),
    h(
      "fieldset",
      { class: "sizes" },
      h("legend", {}, "Players"),
      h(
        "div",
        {},
        SIZES.map((size) => h("label", {}, radio(size), size)),
      ),
    ),
    h("div", { class: "fields" }, seats),
    about,
    rules.elements,
    limits,
    h("button", { class: "button primary" }, "Deal"),
  );
  const seated = () => menus.slice(0, form.elements.size.value).map((menu) => menu.value || null);

  function showChoices() {
    seats.forEach((element, seat) => (element.hidden = seat >= seated().length));
    const chosen = [...new Set(seated().filter(Boolean))];
    fill(
      about,
      chosen.map((name) => h("div", {}, h("dt", {}, name), " ", h("dd", {}, lobby.about[name]?.style ?? YOUR_OWN))),
    );
    const wanted = rules.read();
    describeRules(wanted);
    fill(
      how,
      essentials(wanted).map((line) => h("li", {}, line)),
    );
    fill(
      limits,
      limitsOf(wanted).map((limit) => `${capital(limit)}. `),
    );
  }

  function onsubmit(event) {
    event.preventDefault();
    const wanted = { ...rules.read(), num_players: seated().length };
    remember("form", { given: first.given, seats: menus.map((menu) => menu.value), rules: wanted });
    startMatch("matches", { seats: seated(), rules: { ...wanted, ...cardsOf(wanted) } }, signal);
  }

  showChoices();
  return form;
}
