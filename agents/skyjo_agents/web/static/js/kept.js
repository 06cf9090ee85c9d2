// The list of the matches that the server keeps.

import { post } from "./api.js";
import { button, fill, h, panel, shortList, showError } from "./dom.js";
import { counted, matchResult, number, variantOf } from "./words.js";

const FEW = 4;

export function keptMatches(matches, signal) {
  const list = h("ul", { class: "kept" }, matches.map(line));
  const content = h("div", {}, shortList(list, FEW));
  const whole = panel("Your matches", content);

  function line(match) {
    async function remove() {
      if (!confirm("Delete this match? It cannot be brought back.")) return;
      try {
        await post(`matches/${match.id}/delete`, {}, signal);
        item.remove();
        if (list.querySelector("li[hidden]")) fill(content, shortList(list, FEW));
        whole.hidden = !list.children.length;
      } catch (error) {
        showError(error);
      }
    }
    const [page, label] = match.ending ? ["review", "Review"] : ["match", "Continue"];
    const item = h(
      "li",
      {},
      h("div", {}, match.problem ? [h("b", {}, "Cannot be opened"), h("small", {}, match.problem)] : details(match)),
      h(
        "div",
        { class: "actions" },
        !match.problem && h("a", { class: "button", href: `#${page}/${match.id}` }, label),
        button("Delete", remove, { class: "quiet" }),
      ),
    );
    return item;
  }
  return matches.length > 0 && whole;
}

function details({ started, imported, names, rules, totals, rounds, winners, ending }) {
  const date = new Date(started).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const outcome = {
    finished: () => matchResult(winners, names),
    forfeit: () => `${matchResult(winners, names)} by forfeit`,
    abandoned: () => (rounds ? `Abandoned after ${counted(rounds, "round")}` : "Abandoned in the first round"),
  }[ending];
  return [
    h("b", {}, outcome?.() ?? `Under way, in round ${rounds + 1}`),
    h("small", {}, names.map((name, seat) => `${name}:\u00a0${number(totals[seat])}`).join(", ")),
    h("small", {}, imported && "Opened from a file ", h("time", { datetime: started }, date), ` · ${variantOf(rules)}`),
  ];
}
