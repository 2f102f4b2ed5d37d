// The usage view: what fills the disk, and which metrics nobody asks for.

import { call } from "../api.js";
import { card, codeLink, empty, facts, html, passes, remark, table, tag, withBar } from "../dom.js";
import { bytes, count, number, partOf, percent, since } from "../format.js";
import { matcher, narrowed, selector } from "../promql.js";
import { link } from "../state.js";
import { summarisedCard } from "./retention.js";

/**
 * Only metrics have the last two.
 * @typedef {object} Usage
 * @property {string} value
 * @property {number} series
 * @property {number} active_series
 * @property {number} samples
 * @property {number} bytes
 * @property {number} [queries]
 * @property {number | null} [last_queried]
 */

const MOST_ROWS = 200;

/** @type {import("../app.js").View} */
export async function usage({ per, unused, filter }, signal) {
  const by = per.trim() || "__name__";
  const [{ data }, summarised] = await Promise.all([
    call("GET", "status/usage", { by }, signal),
    summarisedCard(signal),
  ]);
  const all = /** @type {Usage[]} */ (data);
  if (all.length === 0) return [summarised];
  const isByMetric = by === "__name__";
  const isUnused = (/** @type {Usage} */ own) => own.last_queried === null;
  const size = (/** @type {Usage[]} */ some) => some.reduce((sum, own) => sum + own.bytes, 0);
  const [total, idle] = [size(all), all.filter(isUnused)];
  const found = (unused && isByMetric ? idle : all).filter(({ value }) => passes(filter, value));

  /** @param {string} value */
  const name = (value) => {
    if (value === "") return html("span", { class: "muted" }, `no ${by}`);
    const within = isByMetric ? selector(value) : narrowed("", matcher(by, "=", value));
    return codeLink(value, link({ view: "cardinality", within, split: "", filter: "" }));
  };
  /** @param {Usage} own */
  const use = ({ queries = 0, last_queried: last }) =>
    isByMetric ? [count(queries), last ? since(last) : tag("never", "warn")] : [];
  const rows = found
    .slice(0, MOST_ROWS)
    .map((own) => [
      name(own.value),
      count(own.series),
      count(own.active_series),
      number(own.samples, 3),
      ...use(own),
      withBar(bytes(own.bytes), own.bytes / total),
    ]);
  const summary = facts({
    [isByMetric ? "Metrics" : "Values"]: partOf(rows.length, all.length),
    Size: bytes(total),
    "Never queried": isByMetric
      ? `${count(idle.length)}, ${percent(size(idle) / (total || 1))} of the size`
      : undefined,
  });
  const uses = isByMetric ? ["#Queries", "#Last queried"] : [];
  const headings = [
    isByMetric ? "Metric" : by,
    "#Series",
    "#In memory",
    "#Samples",
    ...uses,
    "#Size",
  ];
  return [
    summarised,
    card(
      summary,
      unused !== "" &&
        !isByMetric &&
        remark("Queries are counted only by metric, so all values are shown."),
      rows.length > 0 ? table(headings, rows) : empty("None", "Nothing fits the filter."),
    ),
  ];
}
