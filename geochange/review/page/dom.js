// Elements, keys and numbers. Text only ever enters the page as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Show the text in that element, or hide the element if there is none. */
export function tell(id, text) {
  Object.assign(byId(id), { textContent: text ?? "", hidden: !text });
}

export function fillTable(id, rows) {
  byId(id).replaceChildren(...rows.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)))));
}

export const number = (value, digits = 4) =>
  value === null ? "–" : value.toLocaleString("en", { maximumSignificantDigits: digits });

const keys = new Map();

/** Do `action` when the key is pressed, or the button is. */
export function bind(key, button, action) {
  keys.set(key, () => button?.disabled || action());
  button?.addEventListener("click", action);
}

document.addEventListener("keydown", (event) => {
  const key = (event.ctrlKey || event.metaKey ? "ctrl+" : "") + event.key.toLowerCase();
  if (event.altKey || !keys.has(key)) return;
  event.preventDefault();
  event.stopPropagation();
  if (!event.repeat || "[]".includes(key)) keys.get(key)(); // a key that is held must not label a run of points
}, true);
