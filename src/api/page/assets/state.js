// All that the page shows follows from the URL's fragment, so that any link can be shared.

import { moment, parseDuration, parseMoment } from "./format.js";

const DEFAULTS = {
  view: "query",
  range: "1h",
  /** In Unix seconds, which mean the same in every time zone. Empty for now. */
  end: "",
  /** Words that each row of a list must hold. */
  filter: "",

  q: "",
  /** `graph` or `table`. In a link, `plan` is the graph with its plan. */
  show: "graph",
  plan: "",
  accuracy: "exact",
  /** The API's parameter of that name, which only a link can set. */
  summaries: "",
  /** The one series that is drawn. */
  only: "",

  match: "",
  by: "",
  label: "",
  /** Whether a profile is of `values` or of `rates`. */
  read: "auto",

  /** The selector whose series are counted, and the label by which they are. */
  within: "",
  split: "",

  /** The label by which usage is shown. */
  per: "",
  unused: "",
};

/** @typedef {typeof DEFAULTS} State */

/** @returns {State} */
export function current() {
  const state = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  return state.show === "plan" ? { ...state, show: "graph", plan: "on" } : state;
}

/** @param {Partial<State>} changes */
export function link(changes) {
  const defaults = new Map(Object.entries(DEFAULTS));
  const old = current();
  const only = (changes.q ?? old.q) === old.q ? old.only : "";
  const entries = Object.entries({ ...old, only, ...changes });
  const unusual = entries.filter(([name, value]) => value !== (defaults.get(name) ?? value));
  return `#${new URLSearchParams(unusual).toString()}`;
}

/** @param {string} q A link that runs it afresh. */
export const queryLink = (q, show = "graph") =>
  `#${new URLSearchParams({ q, ...(show === DEFAULTS.show ? {} : { show }) }).toString()}`;

/** @param {Partial<State>} changes Those that are on the screen already. */
export function record(changes) {
  const target = link(changes);
  if (target !== link({})) history.pushState(null, "", target);
  dispatchEvent(new Event("statechange"));
}

/** @param {Partial<State>} changes Shows the page anew, even if nothing changes. */
export function go(changes) {
  record(changes);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** @param {string} end */
const isUnixTime = (end) => /^\d{1,11}(\.\d+)?$/.test(end);

/** @param {string} end */
export const endAsTyped = (end) => (isUnixTime(end) ? moment(Number(end)) : end);

/** @param {string} typed What is no time stays as it is, for `timeRange` to judge. */
export function endAsLinked(typed) {
  const text = typed.trim().replace(/^now$/i, "");
  return String(parseMoment(text) ?? text);
}

export const now = () => Math.floor(Date.now() / 1000);

/** @param {State} state */
export function timeRange({ range, end }) {
  const until = end === "" ? now() : isUnixTime(end) ? Number(end) : parseMoment(end);
  if (until === undefined) {
    throw new Error(
      `“${end}” is no time. Write one such as 17:00 or 2030-01-31 17:00, or none for now.`,
    );
  }
  return { start: until - parseDuration(range), end: until };
}
