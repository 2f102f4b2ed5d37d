// All that the page shows follows from the URL's fragment, so that any link can be shared.

import { moment, parseDuration } from "./format.js";

const DEFAULTS = {
  view: "query",
  q: "",
  show: "graph",
  accuracy: "exact",
  /** The API's parameter of that name, which only a link can set. */
  summaries: "",
  range: "1h",
  /** In Unix seconds, which mean the same in every time zone. Empty for now. */
  end: "",
  match: "",
  by: "",
  label: "",
};

/** @typedef {typeof DEFAULTS} State */

/** @returns {State} */
export const current = () => ({
  ...DEFAULTS,
  ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
});

/** @param {Partial<State>} changes */
export function link(changes) {
  const defaults = new Map(Object.entries(DEFAULTS));
  const entries = Object.entries({ ...current(), ...changes });
  const unusual = entries.filter(([name, value]) => value !== (defaults.get(name) ?? value));
  return `#${new URLSearchParams(unusual).toString()}`;
}

/** @param {Partial<State>} changes Shows the page anew, even if nothing changes. */
export function go(changes) {
  const target = link(changes);
  if (target !== link({})) history.pushState(null, "", target);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @param {string} end */
const isUnixTime = (end) => /^\d{1,11}(\.\d+)?$/.test(end);

/** @param {string} end */
export const endAsTyped = (end) => (isUnixTime(end) ? moment(Number(end)) : end);

/** @param {string} typed What is no date stays as it is, for `timeRange` to judge. */
export function endAsLinked(typed) {
  const text = typed.trim().replace(/^now$/, "");
  // Without a time of day, a date would be read as UTC.
  const local = /^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00` : text.replace(" ", "T");
  const milliseconds = /^\d{4}-/.test(text) ? Date.parse(local) : NaN;
  return Number.isNaN(milliseconds) ? text : String(milliseconds / 1000);
}

/** @param {State} state */
export function timeRange({ range, end }) {
  if (end !== "" && !isUnixTime(end)) {
    throw new Error(`“${end}” is no time. Write one such as 2030-01-31 17:00, or none for now.`);
  }
  const until = end === "" ? Math.floor(Date.now() / 1000) : Number(end);
  return { start: until - parseDuration(range), end: until };
}
