// The query view: one answer as a graph or a table, with its plan if that is wanted.

import { list } from "../api.js";
import { card, codeLink, empty, facts, html, labelSet, notice, table } from "../dom.js";
import { count, duration, elapsed, moment, partOf } from "../format.js";
import { graph, nameOf } from "../graph/graph.js";
import { selector } from "../promql.js";
import { link } from "../state.js";
import { answer, errorText, question, relativeBound, sourceText } from "./answer.js";
import { causesOfNothing, refusal, unknownGroupings } from "./causes.js";
import { explain, plan } from "./plan.js";
import { resolutions, summarisedNotice, summarisedSpans } from "./retention.js";

/** @import { HistogramSample, Sample, Series } from "../api.js" */
/** @import { Answer } from "./answer.js" */

const MOST_EXAMPLES = 20;
const TRUNCATED = "results truncated due to limit";

/** @type {import("../app.js").View} */
export async function query(state, signal) {
  if (state.q.trim() === "") return [await welcome(signal)];
  const asked = question(state);
  const { parameters, times, step } = asked;
  const range = { start: times[0] ?? 0, end: times.at(-1) ?? 0 };
  const own = { text: state.q, linkTo: (/** @type {string} */ q) => link({ q }), range, signal };
  const summarising = summarisedSpans(own);
  let explanation, reply;
  try {
    // Running a query changes its next plan, so this one is asked for first.
    if (state.plan !== "") explanation = await explain(parameters, signal);
    reply = await answer(asked, signal);
  } catch (error) {
    return [refusal(own, error)];
  }
  const { data: series, accuracy } = reply;
  const causes = await (series.length === 0
    ? causesOfNothing(own)
    : unknownGroupings(
        own,
        series.map(({ metric }) => metric),
      ));
  const summarised = await summarising;
  const shaded = {
    spans: summarised,
    meaning: `only summaries of ${resolutions(summarised)} are left`,
  };
  const summary = facts({
    Series: partOf(series.length, reply.total ?? series.length),
    ...(step === undefined ? { At: moment(range.end) } : { Step: duration(step) }),
    "Time taken": elapsed(reply.seconds),
    Accuracy: errorText(accuracy),
    "Answered by": sourceText(accuracy),
  });
  const isLost =
    state.only !== "" && step !== undefined && !series.map(nameOf).includes(state.only);
  const body = () => {
    if (series.length === 0) {
      const hint =
        causes.length > 0 ? "The cause is above." : "The query gives no series at this time.";
      return [empty("No data", hint)];
    }
    return step === undefined
      ? [valueTable(series)]
      : graph(series, times, relativeBound(accuracy), shaded);
  };
  return [
    ...causes,
    ...remarks(reply),
    step === undefined && summarisedNotice(summarised),
    isLost && notice("info", "Note", `The link picks ${state.only}, which is not in this answer.`),
    ...(explanation ? await plan(explanation, accuracy, parameters, signal) : []),
    card(summary, ...body()),
  ];
}

/** @param {Answer} reply */
function remarks({ warnings = [], infos = [], accuracy, data, total }) {
  const some = `Only the first ${partOf(data.length, total ?? 0)} series are shown.`;
  const cut = `${total ? some : `Only ${count(data.length)} series are shown.`} Filter or aggregate them.`;
  // An approximate answer's last info repeats its bound.
  const own = accuracy.bound === 0 ? infos : infos.slice(0, -1);
  return [
    ...warnings.map((text) => notice("warn", "Warning", text === TRUNCATED ? cut : text)),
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
    const isNumber = value !== undefined && !Number.isNaN(Number(value[1]));
    const text = only ? shown(only) : lines.join("\n");
    return [labelSet(metric), html("span", { class: isNumber ? "" : "lines" }, text)];
  });
  const all = table(["Series", "#Value"], rows);
  all.classList.add("stacks");
  return all;
}

/** @param {AbortSignal} signal */
async function welcome(signal) {
  const metrics = await list("__name__", { limit: MOST_EXAMPLES }, signal);
  if (metrics.length === 0) return undefined;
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
