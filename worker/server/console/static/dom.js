// Building the page. A string given as a child always becomes text, and never markup.

export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = ["svg", "g", "path", "rect"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Like `fill`, but what is unchanged keeps its focus and selection. */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (fresh.isEqualNode(element)) return;
  const stops = () => [...element.querySelectorAll("a, button")];
  const place = stops().indexOf(document.activeElement);
  element.replaceChildren(...fresh.childNodes);
  stops()[place]?.focus({ preventScroll: true });
}

const ICONS = {
  static: "M2.5 6v4h2.5l3.5 3V3L5 6zM11 5.5a3.5 3.5 0 0 1 0 5",
  llm: "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6z",
  router: "M8 14V9L3.5 3.5M8 9l4.5-5.5M3 6.5V3h3.5M13 6.5V3H9.5",
  start: "M3 2.5h2.8l1.1 3-1.5 1.2a8 8 0 0 0 3.9 3.9l1.2-1.5 3 1.1V13c-6 1.5-12-4.5-10.5-10.5z",
  global: "M8 2.5v11M3.2 5.2l9.6 5.6M12.8 5.2l-9.6 5.6",
  play: "M5 3l8 5-8 5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  warning: "M8 2.5l6 11H2zM8 7v2.5M8 11.5v.01",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  close: "M4 4l8 8M12 4l-8 8",
  save: "M8 2.5v8M4.5 7.5L8 11l3.5-3.5M3 13.5h10",
  arrow: "M3 8h10M9.5 4.5L13 8l-3.5 3.5",
  theme: "M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11v11M8 5.5h4.5M8 8h5.5M8 10.5h4.5",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

export const iconButton = (name, label, onclick) =>
  h("button.quiet.square", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

export const section = (title, ...children) => h("section", {}, h("h3", {}, title), children);

export const tile = (label, value) => h("div.tile", {}, h("strong", {}, value), h("span", {}, label));

export const meter = (share) =>
  h("span.meter", {}, h("span", { style: { width: `${Math.min(100, Math.max(4, share * 100))}%` } }));

export const pairs = (entries) =>
  h(
    "dl",
    {},
    entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, asText(value))]),
  );

export const warning = (text) => h("p.finding", {}, icon("warning"), h("span", {}, text));

/** An address inside the console. */
export function link(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `#/${view}?${query}`;
}

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), 7000);
}

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const words = (name) => name.replaceAll("_", " ");
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`);
export const latency = (ms) =>
  ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : ms < 1 ? "<1 ms" : `${Math.round(ms)} ms`;
export const moment = (iso) => new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });

export function clock(seconds, decimals = 0) {
  const rest = (Math.floor((seconds % 60) * 10 ** decimals) / 10 ** decimals).toFixed(decimals);
  return `${Math.floor(seconds / 60)}:${rest.padStart(decimals ? 3 + decimals : 2, "0")}`;
}

/** Any other ending means that the caller dropped off. */
export const isFinish = (reason) => reason === "completed" || reason === "transferred";

export function ending(reason) {
  const isFault = /_(failed|error|lost|loop)$/.test(reason);
  const tone = !reason ? "live" : isFinish(reason) ? "good" : isFault ? "bad" : "plain";
  return h(`span.pill.${tone}`, {}, words(reason ?? "live"));
}
