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

export function showError(error) {
  if (error.name !== "AbortError") fill("#error", error.message);
}
