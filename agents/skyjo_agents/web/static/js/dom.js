// Builds elements. Strings always become text, never markup, so an agent's name cannot run as code.

export function h(tag, attributes, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name === "class") element.setAttribute(name, present([value]).join(" "));
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

function present(items) {
  return items.flat(Infinity).filter((item) => item || item === 0);
}

export function fill(target, ...children) {
  (typeof target === "string" ? document.querySelector(target) : target).replaceChildren(...present(children));
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes, class: ["button", attributes.class] }, label);
}

export function panel(title, ...children) {
  return h("section", { class: "panel" }, h("h2", {}, title), children);
}

// A list of which only the first few items show, until its button is pressed.
export function shortList(list, few) {
  const more = button(`Show all ${list.children.length}`, showAll, {
    class: "more",
    hidden: list.children.length <= few,
  });
  function showAll() {
    for (const item of list.children) item.hidden = false;
    more.hidden = true;
  }
  [...list.children].forEach((item, index) => (item.hidden = index >= few));
  return [list, more];
}

export function showError(error, lead = "") {
  if (error.name !== "AbortError") fill("#error", lead, error.message);
}

// In place of a page that cannot be shown.
export function showFailure(error, retry) {
  const gone = error.status === 404;
  for (const part of ["#tools", "#subtitle", "#error"]) fill(part);
  const ways = [
    !gone && retry && button("Try again", retry),
    h("a", { class: "button primary", href: "#" }, "New match"),
  ];
  const title = h("h1", {}, gone ? "This match is gone" : "This cannot be shown");
  const reason = h("p", { role: "alert" }, error.message);
  fill("main", h("div", { class: "notice" }, title, reason, h("div", { class: "actions" }, ways)));
}

export function showDialog(title, ...children) {
  const dialog = document.querySelector("dialog");
  const heading = h(
    "div",
    { class: "heading" },
    h("h2", { id: "dialog-title" }, title),
    button("Close", () => dialog.close()),
  );
  fill(dialog, h("div", {}, heading, children));
  dialog.onclick = (event) => event.target === dialog && dialog.close(); // on the backdrop
  if (document.activeElement.matches(".card")) document.activeElement.blur(); // or Enter would play it after Close
  dialog.showModal();
}
