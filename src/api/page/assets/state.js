// All that the page shows follows from the URL's fragment, so that any link can be shared.

import { parseDuration } from "./format.js";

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

/** @param {State} state */
export function timeRange({ range, end }) {
  const until = end === "" ? Math.floor(Date.now() / 1000) : Number(end);
  if (!Number.isFinite(until)) throw new Error(`The link's end, “${end}”, is no time.`);
  return { start: until - parseDuration(range), end: until };
}
