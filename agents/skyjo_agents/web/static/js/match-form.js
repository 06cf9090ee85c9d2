// The form that sets up a match. It says at each field what cannot be played, before anything is dealt.

import { post, startMatch } from "./api.js";
import { PERFECT, STANDARD_CARDS, cardsOf, sameCards } from "./deck.js";
import { fill, h } from "./dom.js";
import { SIZES, choice, field, gameButtons, rulesFields } from "./form.js";
import { recall, remember } from "./memory.js";
import { problemNote } from "./problems.js";
import { capital, limitsOf } from "./words.js";

const YOUR_OWN = "One of the agents that you gave the server.";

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

// `describe(rules)` is called with the rules that are chosen, at first and after each change.
export function matchForm(lobby, describe, signal) {
  const first = firstChoices(lobby);
  const withStrength = (name) => [name, lobby.about[name]?.strength].filter(Boolean).join(" · ");
  const menus = first.seats.map((chosen, seat) => {
    const offered = lobby.agents.map((name) => [name, seat ? withStrength(name) : `Watch ${name}`]);
    return choice(`seat-${seat}`, seat ? offered : [["", "You"], ...offered], chosen);
  });
  const refusals = menus.map(problemNote);
  const seats = menus.map((menu, seat) => field(`Player ${seat + 1}`, menu, refusals[seat]));
  const radio = (size) =>
    h("input", { type: "radio", name: "size", value: size, checked: size === first.rules.num_players });
  const games = gameButtons(lobby.games, chooseGame);
  let rules = rulesFields(first.rules);
  const rulesArea = h("div", { class: "stack" }, rules.elements);
  const about = h("dl", { class: "about" });
  const limits = h("span", {});
  const hints = h("span", {});
  const form = h(
    "form",
    { class: "panel", onchange: showChoices, onsubmit },
    h("h2", {}, "New match"),
    games.element,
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
    rulesArea,
    h("button", { class: "button primary" }, "Deal"),
    h("p", { class: "note" }, limits, hints), // below Deal, which a late reply must not move
  );
  const { size } = form.elements;
  const seated = () => menus.slice(0, size.value).map((menu) => menu.value || null);
  const chosenRules = () => ({ ...rules.read(), num_players: seated().length });
  const wanted = () => ({ seats: seated(), rules: { ...chosenRules(), ...cardsOf(chosenRules()) } });
  let beforeMini = null; // the table that Standard brings back
  let checked; // a promise that the latest choices' problems are shown

  // Mini sets all its rules and seats `perfect`. Standard undoes both.
  function chooseGame(name) {
    if (name === "mini") {
      beforeMini ??= { size: size.value, opponent: menus[1].value };
      size.value = lobby.games.mini.num_players;
      menus[1].value = PERFECT;
    } else {
      const usual = [beforeMini?.opponent, ...lobby.agents].find((agent) => agent && agent !== PERFECT);
      for (const menu of menus) if (menu.value === PERFECT) menu.value = usual;
      size.value = beforeMini?.size ?? size.value;
      beforeMini = null;
    }
    const { open } = rulesArea.querySelector("details");
    rules = rulesFields(lobby.games[name]);
    fill(rulesArea, rules.elements);
    rulesArea.querySelector("details").open = open;
    showChoices();
  }

  function showChoices() {
    seats.forEach((element, seat) => (element.hidden = seat >= seated().length));
    const agents = [...new Set(seated().filter(Boolean))];
    fill(
      about,
      agents.map((name) => h("div", {}, h("dt", {}, name), " ", h("dd", {}, lobby.about[name]?.style ?? YOUR_OWN))),
    );
    games.show(chosenRules());
    describe(chosenRules());
    fill(
      limits,
      limitsOf(chosenRules()).map((limit) => `${capital(limit)}. `),
    );
    checked = check();
  }

  // If the server cannot be asked, Deal will say so.
  async function check() {
    const choices = wanted();
    fill(hints);
    refusals.forEach((note) => fill(note));
    if (rules.checkDeck(choices.seats.length)) return;
    const reply = await post("preview", choices, signal).catch(() => null);
    if (!reply || JSON.stringify(choices) !== JSON.stringify(wanted())) return;
    reply.refusals.forEach((words, seat) =>
      fill(refusals[seat], words && reply.refusals.indexOf(words) === seat && `${words}.`),
    );
    const rough = reply.judge !== PERFECT && !sameCards(choices.rules, STANDARD_CARDS);
    fill(hints, `Hints come from ${reply.judge}${rough ? ", which knows the standard cards best" : ""}.`);
  }

  async function onsubmit(event) {
    event.preventDefault();
    const choices = wanted();
    const toRemember = { given: first.given, seats: menus.map((menu) => menu.value), rules: chosenRules() };
    await checked;
    const problem = form.querySelector(".problem:not(:empty)");
    if (problem) {
      rules.checkDeck(seated().length); // which unfolds the deck, if the problem is there
      return problem.scrollIntoView({ block: "center" });
    }
    remember("form", toRemember);
    startMatch("matches", choices, signal);
  }

  showChoices();
  return form;
}
