// Builds elements. A string always becomes a text node, so no data can become markup.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string>} Labels */
/** @typedef {Record<string, string | number>} Attributes */

const LONGEST_VALUE = 120;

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

/** @type {(tone: "bad" | "warn" | "info", title: string, ...children: Child[]) => HTMLElement} */
export const notice = (tone, title, ...children) =>
  html(
    "div",
    { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "note" },
    html("strong", {}, title),
    ...children,
  );

/**
 * Has the box underline that part of its text, for as long as the element is shown.
 * @param {import("./promql.js").Span | undefined} span
 * @param {HTMLElement} element
 */
export const pointingAt = (span, element) =>
  fill(element, span ? { "data-from": span.from, "data-to": span.to } : {}, []);

/** @param {Child[]} children A line of prose in a card. */
export const remark = (...children) => html("p", { class: "remark" }, ...children);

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
  // On a phone, a table of many columns has each cell under its own heading.
  const columns = headings.map((text) => ({
    class: text.startsWith("#") ? "number" : "",
    "data-heading": text.replace(/^#/, ""),
  }));
  const head = columns.map((own) => html("th", own, own["data-heading"]));
  const body = rows.map((row) =>
    html("tr", {}, ...row.map((cell, column) => html("td", columns[column], cell))),
  );
  return html(
    "table",
    { class: headings.length > 2 ? "stacks" : "" },
    html("thead", {}, html("tr", {}, ...head)),
    html("tbody", {}, ...body),
  );
}

/** @type {(filter: string, ...texts: string[]) => boolean} Whether the texts hold every word. */
export function passes(filter, ...texts) {
  const all = texts.join(" ").toLowerCase();
  return filter.split(/\s+/).every((word) => all.includes(word.toLowerCase()));
}

/** @type {(text: string, share: number) => HTMLElement} */
export function withBar(text, share) {
  const bar = html("span", { class: "bar" });
  bar.style.setProperty("--share", `${100 * share}%`);
  return html("span", {}, text, bar);
}

/** @param {string} value Its two ends, where values tend to differ. */
const shortened = (value) =>
  `${value.slice(0, LONGEST_VALUE * 0.75)}…${value.slice(-LONGEST_VALUE * 0.25)}`;

/** @param {Labels} labels */
export function labelSet({ __name__: metric = "", ...others }) {
  /** @param {string} text */
  const faint = (text) => html("i", {}, text);
  const pairs = Object.entries(others).flatMap(([name, value], index) => [
    faint(`${index > 0 ? ", " : ""}${name}="`),
    value.length > LONGEST_VALUE ? html("span", { title: value }, shortened(value)) : value,
    faint('"'),
  ]);
  const braces = pairs.length > 0 || metric === "" ? [faint("{"), ...pairs, faint("}")] : [];
  return html("code", { class: "labels" }, metric, ...braces);
}
