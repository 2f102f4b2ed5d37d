// The times for which retention has deleted the raw samples, and left only summaries.

import { call } from "../api.js";
import { notice, remark, table, titled } from "../dom.js";
import { moment } from "../format.js";
import { outline } from "../promql.js";

/** @typedef {{start: number, end: number, resolution: string}} Summarised In Unix seconds. */

/** @type {(parameters: import("../api.js").Parameters, signal: AbortSignal) => Promise<Summarised[]>} */
const spans = async (parameters, signal) =>
  /** @type {Summarised[]} */ ((await call("POST", "status/retention", parameters, signal)).data);

/**
 * Those of a query's series, within its range.
 * @param {import("./causes.js").Case} query
 */
export async function summarisedSpans({ text, range, signal }) {
  const { selectors } = outline(text);
  // With `offset` or `@`, the samples lie at other times than the points that they give.
  if (selectors.length === 0 || /\boffset\b|@/.test(text)) return [];
  const match = selectors.map(({ from, to }) => text.slice(from, to));
  // The answer stands without this, and its own warning says if it is too coarse.
  return spans({ "match[]": match, ...range }, signal).catch(() => []);
}

/** @param {Summarised[]} found */
export const resolutions = (found) =>
  [...new Set(found.map(({ resolution }) => resolution))].join(" and ");

/** @param {Summarised[]} found At the one time of a table. */
export const summarisedNotice = (found) =>
  found.length > 0 &&
  notice("info", "Note", `Only summaries of ${resolutions(found)} are left of this time.`);

/** @param {AbortSignal} signal For all series. There is no card if all raw samples are there. */
export async function summarisedCard(signal) {
  const found = await spans({}, signal);
  const rows = found.map(({ start, end, resolution }) => [
    `${moment(start)} to ${moment(end)}`,
    resolution,
  ]);
  return (
    rows.length > 0 &&
    titled(
      "Where only summaries are left",
      remark("Retention has deleted the raw samples of some series. Summaries answer for them."),
      table(["Time", "#Resolution"], rows),
    )
  );
}
