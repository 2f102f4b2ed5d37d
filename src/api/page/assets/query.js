// The query view: one answer as a graph, a table or a plan.

import { call, list } from "./api.js";
import { card, codeLink, empty, facts, html, labelSet, notice, table } from "./dom.js";
import { count, duration, elapsed, moment, percent, selector } from "./format.js";
import { graph } from "./graph.js";
import { plan } from "./plan.js";
import { link, timeRange } from "./state.js";

/** @import { Reply } from "./api.js" */
/** @import { Labels } from "./dom.js" */
/** @import { State } from "./state.js" */

/** @typedef {[time: number, value: string]} Sample */
/** @typedef {[time: number, value: {count: string, sum: string}]} HistogramSample */
/**
 * @typedef {object} Series
 * @property {Labels} metric
 * @property {Sample} [value]
 * @property {Sample[]} [values]
 * @property {HistogramSample} [histogram]
 * @property {HistogramSample[]} [histograms]
 */
/**
 * @typedef {{resultType: "vector" | "matrix", result: Series[]}
 *   | {resultType: "scalar" | "string", result: Sample}} Answer
 */

/** Grafana's steps, in seconds, on which the grids' panes end. */
const STEPS = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10800, 21600, 43200, 86400];
const MOST_POINTS = 400;
/** The server says so in a warning if there are more. */
const MOST_SERIES = { graph: 200, table: 1000 };
const MOST_EXAMPLES = 20;

/** @type {import("./app.js").View} */
export async function query(state, signal) {
  if (state.q.trim() === "") return [await welcome(signal)];
  const { start, end, step } = steps(state);
  const summaries = state.summaries || undefined;
  const asked = { query: state.q, accuracy: state.accuracy, summaries };
  if (state.show === "plan") return plan({ ...asked, start, end, step }, signal);

  const isTable = state.show === "table";
  const time = timeRange(state).end;
  const reply = /** @type {Reply<Answer>} */ (
    await (isTable
      ? call("POST", "query", { ...asked, time, limit: MOST_SERIES.table }, signal)
      : call(
          "POST",
          "query_range",
          { ...asked, start, end, step, limit: MOST_SERIES.graph },
          signal,
        ))
  );
  const series = seriesOf(reply.data);
  const when = isTable ? { At: moment(time) } : { Step: duration(step) };
  const summary = facts({ Series: count(series.length), ...when, ...accuracyFacts(reply) });
  if (series.length === 0) {
    const hint = "No series matches in this time. Check the labels, or look at a longer range.";
    return [...remarks(reply), card(summary, empty("No data", hint))];
  }
  const body = isTable ? [valueTable(series)] : graph(series, { start, end, step });
  return [...remarks(reply), card(summary, ...body)];
}

/** @param {State} state */
function steps(state) {
  const { start, end } = timeRange(state);
  const least = (end - start) / MOST_POINTS;
  const step = STEPS.find((own) => own >= least) ?? Math.ceil(least / 86400) * 86400;
  const floor = (/** @type {number} */ time) => Math.floor(time / step) * step;
  return { start: Math.min(floor(start), floor(end) - step), end: floor(end), step };
}

/**
 * @param {Answer} answer
 * @returns {Series[]}
 */
function seriesOf(answer) {
  switch (answer.resultType) {
    case "scalar":
    case "string":
      return [{ metric: {}, value: answer.result }];
    default:
      return answer.result;
  }
}

/** @param {Reply<unknown>} reply */
function accuracyFacts({ seconds, accuracy }) {
  const { bound, confidence, summarised, kinds } = accuracy ?? NO_SUMMARIES;
  const likely = confidence < 1 ? `, ${percent(confidence)} sure` : "";
  const error =
    bound === null ? "unproven" : bound === 0 ? "exact" : `within ${percent(bound)}${likely}`;
  const source = summarised > 0 ? `, ${percent(summarised)} from grids` : "";
  const read = kinds.length > 0 ? `${kinds.join(", ")}${source}` : "raw samples";
  return { "Time taken": elapsed(seconds), Accuracy: error, "Answered by": read };
}

/** @type {import("./api.js").Achieved} */
const NO_SUMMARIES = { bound: 0, confidence: 1, summarised: 0, kinds: [] };

/** @param {Reply<unknown>} reply */
function remarks({ warnings = [], infos = [], accuracy }) {
  // An approximate answer's last info repeats its bound.
  const own = accuracy && accuracy.bound !== 0 ? infos.slice(0, -1) : infos;
  return [
    ...warnings.map((text) => notice("warn", "Warning", text)),
    ...own.map((text) => notice("info", "Note", text)),
  ];
}

/** @param {Series[]} series */
function valueTable(series) {
  /** @param {Sample | HistogramSample} sample */
  const shown = ([, value]) =>
    typeof value === "string" ? value : `histogram of ${value.count}, sum ${value.sum}`;
  const rows = series.map(({ metric, value, histogram, values = [], histograms = [] }) => {
    const only = value ?? histogram;
    const lines = [...values, ...histograms].map((own) => `${shown(own)} @ ${moment(own[0])}`);
    return [
      labelSet(metric),
      html("span", { class: "lines" }, only ? shown(only) : lines.join("\n")),
    ];
  });
  return table(["Series", "#Value"], rows);
}

/** @param {AbortSignal} signal */
async function welcome(signal) {
  const metrics = await list("__name__", { limit: MOST_EXAMPLES }, signal);
  if (metrics.length === 0) {
    const url = new URL("api/v1/write", location.origin + location.pathname).href;
    const hint = `Point remote_write at ${url}, or run “promgrid demo” to try a generated fleet.`;
    return card(empty("No samples yet", hint));
  }
  const examples = metrics.map((metric) => codeLink(metric, link({ q: starter(metric) })));
  const hint = "Type a query above, or start from a metric. Ctrl+Space offers completions.";
  return card(empty("Ask in PromQL", hint, html("div", { class: "examples" }, ...examples)));
}

/** @param {string} metric A first query that suits it, going by its name. */
function starter(metric) {
  const own = selector(metric);
  if (metric.endsWith("_bucket")) {
    return `histogram_quantile(0.99, sum by (job, le) (rate(${own}[5m])))`;
  }
  return /_(total|count|sum)$/.test(metric)
    ? `sum by (job) (rate(${own}[5m]))`
    : `avg by (job) (${own})`;
}
