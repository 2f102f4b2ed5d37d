// The cardinality view: which metrics and labels the active series come from.

import { call } from "./api.js";
import { card, codeLink, empty, facts, html, table, titled, withBar } from "./dom.js";
import { bytes, count, moment, selector } from "./format.js";
import { link } from "./state.js";

/** @typedef {{name: string, value: number}[]} Ranking */
/**
 * @typedef {object} Status
 * @property {{numSeries: number, numLabelPairs: number, minTime: number, maxTime: number}} headStats
 * @property {Ranking} seriesCountByMetricName
 * @property {Ranking} labelValueCountByLabelName
 * @property {Ranking} memoryInBytesByLabelName
 * @property {Ranking} seriesCountByLabelValuePair
 */

const ROWS = 20;

/** @type {import("./app.js").View} */
export async function cardinality(_, signal) {
  const status = /** @type {Status} */ (
    (await call("GET", "status/tsdb", { limit: ROWS }, signal)).data
  );
  const { numSeries, numLabelPairs, minTime, maxTime } = status.headStats;
  if (numSeries === 0) {
    return [card(empty("No active series", "Series show here while samples arrive for them."))];
  }
  /** @param {string} name */
  const metric = (name) =>
    codeLink(name, link({ view: "query", show: "graph", q: `count by (job) (${selector(name)})` }));
  const summary = facts({
    "Active series": count(numSeries),
    "Label pairs": count(numLabelPairs),
    "Newest sample": minTime <= maxTime ? moment(maxTime / 1000) : undefined,
  });
  const rankings = [
    titled(
      "Series by metric",
      ranking(["Metric", "#Series"], status.seriesCountByMetricName, count, metric),
    ),
    titled(
      "Series by label pair",
      ranking(["Pair", "#Series"], status.seriesCountByLabelValuePair, count),
    ),
    titled(
      "Values by label",
      ranking(["Label", "#Values"], status.labelValueCountByLabelName, count),
    ),
    titled("Text by label", ranking(["Label", "#Size"], status.memoryInBytesByLabelName, bytes)),
  ];
  return [card(summary), html("div", { class: "columns" }, ...rankings)];
}

/**
 * @param {string[]} headings
 * @param {Ranking} entries
 * @param {(value: number) => string} format
 * @param {(name: string) => HTMLElement} show
 */
function ranking(headings, entries, format, show = (name) => html("code", {}, name)) {
  const most = Math.max(...entries.map(({ value }) => value));
  return table(
    headings,
    entries.map(({ name, value }) => [show(name), withBar(format(value), value / most)]),
  );
}
