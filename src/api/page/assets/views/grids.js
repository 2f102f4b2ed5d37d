// The grids view: what each stored summary serves, what it takes and how much it is used.

import { address, call } from "../api.js";
import { card, empty, facts, html, passes, table, tag } from "../dom.js";
import { ago, bytes, count, duration, partOf, since } from "../format.js";
import { describeNode } from "./nodes.js";
import { KEPT_RESULTS } from "./plan.js";

/**
 * @typedef {object} Grid
 * @property {string} name It ends in its measure and its pane.
 * @property {string} metric
 * @property {string[]} labels
 * @property {string} origin
 * @property {number} bytes
 * @property {number} uses
 * @property {number | null} [idleSeconds]
 * @property {number | null} pane
 * @property {number | null} end
 * @property {import("./nodes.js").Variant[]} [nodes] Of a kept result's query, the outermost first.
 */

const MOST_ROWS = 200;

/** What each measure answers. */
const SERVES = new Map(
  Object.entries({
    sums: "sum, count and avg",
    extremes: "min and max",
    moments: "stddev and stdvar",
    ddsketch: "quantiles within a relative error",
    kll: "quantiles within an error in rank",
    tdigest: "quantiles at best effort",
    "pane-extremes": "min and max over time",
    increments: "sums of rate and increase",
    "bucket-shares": "histogram_quantile of rates",
    "series-latest": "each series' last value",
    "series-extremes": "min_over_time and max_over_time",
    "series-sums": "sum_over_time and avg_over_time",
    "series-moments": "stddev_over_time",
    "series-quantiles": "quantile_over_time",
    "series-increase": "each series' rate and increase",
    "distinct-items": "counts of distinct values",
    "heavy-items": "topk",
  }),
);

/** @type {import("../app.js").View} */
export async function grids({ filter }, signal) {
  const [{ data }, limit] = await Promise.all([call("GET", "grids", {}, signal), budget(signal)]);
  const all = /** @type {Grid[]} */ (data);
  if (all.length === 0) {
    const hint = `They are built by themselves for metrics with enough samples to gain from one,
      and for the queries that keep coming back.`;
    return [card(empty("No grids yet", hint))];
  }
  const sum = (/** @type {"bytes" | "uses"} */ key) =>
    all.reduce((total, own) => total + own[key], 0);
  const found = all.filter((own) => passes(filter, own.name, own.metric, own.origin, serves(own)));
  const shown = found.sort((a, b) => b.uses - a.uses || b.bytes - a.bytes).slice(0, MOST_ROWS);
  const rows = shown.map((grid) => [
    html("code", { class: "metric" }, grid.metric),
    serves(grid),
    tag(grid.origin, grid.origin === "learned" ? "good" : undefined),
    grid.pane === null ? "–" : duration(grid.pane),
    grid.end === null ? "–" : since(grid.end),
    count(grid.uses),
    typeof grid.idleSeconds === "number" ? ago(grid.idleSeconds) : "–",
    bytes(grid.bytes),
  ]);
  const summary = facts({
    Grids: partOf(shown.length, all.length),
    Size: bytes(sum("bytes")),
    Budget: limit ? bytes(limit) : undefined,
    "Uses since the start": count(sum("uses")),
  });
  const headings = ["Metric", "Serves", "Origin", "#Pane", "#Up to", "#Uses", "#Last use", "#Size"];
  const none = empty("None", "No grid fits the filter.");
  return [card(summary, rows.length > 0 ? table(headings, rows) : none)];
}

/** @param {Grid} grid */
function serves({ name, labels, nodes = [] }) {
  if (name === KEPT_RESULTS) return `the kept result of ${keptQuery(nodes)}`;
  const measure = name.split(" ").at(-2) ?? "";
  return (SERVES.get(measure) ?? measure) + (labels.length > 0 ? `, by ${labels.join(", ")}` : "");
}

/** @param {import("./nodes.js").Variant[]} nodes */
function keptQuery(nodes) {
  const all = nodes.map(describeNode).filter(([title]) => title !== "latest");
  const numbers = all.flatMap(([title, value]) => (title === "number" ? [value] : []));
  const steps = all
    .filter(([title]) => title !== "number")
    .map((step) => step.join(" ").replace(/^(scan|binary) |per series, /, ""));
  return steps.join(" ← ") + (numbers.length > 0 ? `, with ${numbers.join(" and ")}` : "");
}

/** @param {AbortSignal} signal The bytes that grids may take. A proxy may hide `/metrics`. */
async function budget(signal) {
  const text = await fetch(address("metrics"), { signal }).then(
    (response) => response.text(),
    () => "",
  );
  return Number(/^promgrid_grid_limit_bytes (.+)$/m.exec(text)?.[1]);
}
