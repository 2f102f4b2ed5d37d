// Profiles of counters and histograms. Their samples only say how long a process has run, so the
// groups are ranked by what was added in the range.

import { call, instant, list, valueOf } from "../api.js";
import { card, codeLink, empty, html, labelSet, remark, table, titled, withBar } from "../dom.js";
import { number, partOf } from "../format.js";
import { nameOf } from "../graph/graph.js";
import { labelName } from "../promql.js";
import { link, timeRange } from "../state.js";

/** @import { State } from "../state.js" */
/** @typedef {"counter" | "classic" | "native"} Shape The last two are of histograms. */

export const MOST_ROWS = 500;
/** A few names show whether a selector's metrics are all of one kind. */
const MOST_METRICS = 100;

/**
 * Goes by the sender's metadata, and without any, by the names.
 * @param {State} state
 * @param {string[]} labels Those of the selector's series.
 * @param {AbortSignal} signal
 * @returns {Promise<Shape | undefined>}
 */
export async function shapeOf(state, labels, signal) {
  if (state.read === "values") return undefined;
  const scope = { "match[]": state.match, limit: MOST_METRICS, ...timeRange(state) };
  const names = await list("__name__", scope, signal);
  if (labels.includes("le") && names.every((name) => name.endsWith("_bucket"))) return "classic";
  const [metric = ""] = names;
  const { data } = await call("GET", "metadata", { metric }, signal);
  const type = new Map(Object.entries(/** @type {Record<string, {type: string}[]>} */ (data))).get(
    metric,
  )?.[0]?.type;
  if (type === "histogram") return "native";
  const looksIt = type !== "gauge" && names.every((name) => /_(total|count|sum)$/.test(name));
  return state.read === "rates" || type === "counter" || looksIt ? "counter" : undefined;
}

/**
 * The queries for a profile's columns, over a window. The first ranks the groups.
 * @param {Shape} shape
 * @param {string[]} by
 * @param {string} rate
 * @returns {[heading: string, query: string][]}
 */
function columns(shape, by, rate) {
  const labels = by.filter((name) => shape !== "classic" || name !== "le").map(labelName);
  const sum = (/** @type {string[]} */ ...more) =>
    `sum by (${[...labels, ...more].join(", ")}) (${rate})`;
  if (shape === "counter") return [["Per second", sum()]];
  const buckets = shape === "classic" ? sum("le") : sum();
  return [
    ["Median", `histogram_quantile(0.5, ${buckets})`],
    ["p90", `histogram_quantile(0.9, ${buckets})`],
    ["p99", `histogram_quantile(0.99, ${buckets})`],
    [
      "Per second",
      shape === "classic" ? `max without (le) (${buckets})` : `histogram_count(${buckets})`,
    ],
  ];
}

/**
 * @param {Shape} shape
 * @param {string[]} by
 * @param {State} state
 * @param {AbortSignal} signal
 * @returns {Promise<import("../dom.js").Child[]>}
 */
export async function rateProfile(shape, by, state, signal) {
  const { start, end } = timeRange(state);
  const over = (/** @type {string} */ window) =>
    columns(shape, by, `rate(${state.match.trim()}[${window}])`);
  const asked = over(`${Math.ceil(end - start)}s`);
  const [first = [], ...others] = await Promise.all(
    asked.map(([, query]) => instant(query, end, signal)),
  );
  if (shape === "counter" && first.some(({ histogram }) => histogram)) {
    return rateProfile("native", by, state, signal);
  }
  const groups = first
    .filter((own) => Number.isFinite(valueOf(own)))
    .sort((a, b) => valueOf(b) - valueOf(a));
  const [highest] = groups;
  if (!highest)
    return [
      card(empty("Nothing was counted", "No series has two samples that rise in this time.")),
    ];

  const lookups = others.map((all) => new Map(all.map((own) => [nameOf(own), valueOf(own)])));
  const rows = groups
    .slice(0, MOST_ROWS)
    .map((own) => [
      labelSet(own.metric),
      withBar(number(valueOf(own)), valueOf(own) / valueOf(highest)),
      ...lookups.map((values) => number(values.get(nameOf(own)))),
    ]);
  const typical = valueOf(groups[Math.floor(groups.length / 2)]);
  const measure = shape === "counter" ? "rate" : "median";
  const ratio =
    typical > 0
      ? `${number(valueOf(highest) / typical, 2)}× the typical group's`
      : "where most groups have 0";
  const verdict = html(
    "p",
    { class: "remark why" },
    labelSet(highest.metric),
    ` has the highest ${measure}: ${number(valueOf(highest))}, ${ratio}.`,
  );
  const [[, q] = ["", ""]] = over("5m");
  const what =
    shape === "counter"
      ? "A counter is ranked by its rate"
      : "A histogram's quantiles are estimated from its buckets";
  return [
    titled(
      `Groups: ${partOf(rows.length, groups.length)}`,
      groups.length > 1 && verdict,
      remark(
        `${what} over the range. Graph it: `,
        codeLink(q, link({ view: "query", show: "graph", q })),
      ),
      table(["Group", ...asked.map(([heading]) => `#${heading}`)], rows),
    ),
  ];
}
