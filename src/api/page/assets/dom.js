// Builds elements. A string always becomes a text node, so no data can become markup.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string>} Labels */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
export const present = (children) =>
  children.filter((child) => child !== false && child !== undefined);

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @template {Element} E
 * @param {string} selector
 * @param {new () => E} type
 */
export function find(selector, type) {
  const element = document.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`the page lacks ${selector}`);
}

/** @param {Child[]} children */
export const card = (...children) => html("section", { class: "card" }, ...children);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const titled = (title, ...children) => card(html("h2", {}, title), ...children);

/** @type {(title: string, hint: string, more?: Child) => HTMLElement} */
export const empty = (title, hint, more) =>
  html("div", { class: "empty" }, html("h2", {}, title), html("p", {}, hint), more);

/** @type {(tone: "bad" | "warn" | "info", title: string, text: string) => HTMLElement} */
export const notice = (tone, title, text) =>
  html(
    "div",
    { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "note" },
    html("strong", {}, title),
    text,
  );

/** @type {(text: string, tone?: "good" | "warn" | "bad") => HTMLElement} */
export const tag = (text, tone) => html("span", { class: `tag ${tone ?? ""}` }, text);

/** @type {(text: string, href: string) => HTMLElement} */
export const codeLink = (text, href) => html("a", { href }, html("code", {}, text));

/** @param {Record<string, string | undefined>} figures Those that are undefined are left out. */
export function facts(figures) {
  const items = Object.entries(figures).map(
    ([name, value]) =>
      value !== undefined && html("div", {}, html("dt", {}, name), html("dd", {}, value)),
  );
  return html("dl", { class: "facts", role: "status" }, ...items);
}

/**
 * @param {string[]} headings One that starts with `#` is of a column of numbers.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  /** @param {number} column */
  const kind = (column) => ({ class: headings[column]?.startsWith("#") ? "number" : "" });
  const head = headings.map((text, column) => html("th", kind(column), text.replace(/^#/, "")));
  const body = rows.map((row) =>
    html("tr", {}, ...row.map((cell, column) => html("td", kind(column), cell))),
  );
  return html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...body));
}

/** @type {(text: string, share: number) => HTMLElement} */
export function withBar(text, share) {
  const bar = html("span", { class: "bar" });
  bar.style.setProperty("--share", `${100 * share}%`);
  return html("span", {}, text, bar);
}

/** @param {Labels} labels */
export function labelSet({ __name__: metric = "", ...others }) {
  /** @param {string} text */
  const faint = (text) => html("i", {}, text);
  const pairs = Object.entries(others).flatMap(([name, value], index) => [
    faint(`${index > 0 ? ", " : ""}${name}="`),
    value,
    faint('"'),
  ]);
  const braces = pairs.length > 0 || metric === "" ? [faint("{"), ...pairs, faint("}")] : [];
  return html("code", { class: "labels" }, metric, ...braces);
}
