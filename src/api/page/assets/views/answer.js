// Asks a query for the graph or for the table, and says how it was answered.

import { call } from "../api.js";
import { percent } from "../format.js";
import { nameOf } from "../graph/graph.js";
import { timeRange } from "../state.js";

/** @import { Achieved, Parameters, Reply, Sample, Series } from "../api.js" */
/**
 * @typedef {{resultType: "vector" | "matrix", result: Series[]}
 *   | {resultType: "scalar" | "string", result: Sample}} Result
 */
/**
 * @typedef {object} Question
 * @property {Parameters} parameters As `explain` takes them too.
 * @property {number[]} times One for the table.
 * @property {number} [step] Of a graph.
 * @property {number} [latest] The last of the times, if it lies between two steps.
 */
/** @typedef {Reply<Series[]> & {accuracy: Achieved}} Answer */

/** Grafana's steps, in seconds, on which the grids' panes end. */
const STEPS = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10800, 21600, 43200, 86400];
const MOST_POINTS = 400;
const MOST_SERIES = { graph: 200, table: 1000 };
const NAMES_ITS_RANGE = /\b(start|end|range|step)\s*\(/;

/** @type {Achieved} */
const EXACT = { requested: "exact", bound: 0, confidence: 1, summarised: 0, kinds: [] };

/**
 * Summaries serve steps at round times. So that a graph still reaches its end, that time is asked
 * for by itself, unless the query's meaning depends on its range.
 * @param {import("../state.js").State} state
 * @returns {Question}
 */
export function question(state) {
  const asked = {
    query: state.q,
    accuracy: state.accuracy,
    summaries: state.summaries || undefined,
  };
  const { start: earliest, end: latest } = timeRange(state);
  if (state.show === "table") {
    return { parameters: { ...asked, time: latest, limit: MOST_SERIES.table }, times: [latest] };
  }
  const least = (latest - earliest) / MOST_POINTS;
  const step = STEPS.find((own) => own >= least) ?? Math.ceil(least / 86400) * 86400;
  const end = NAMES_ITS_RANGE.test(state.q) ? Math.floor(latest) : Math.floor(latest / step) * step;
  const count = Math.max(Math.ceil((end - earliest) / step), 1);
  const times = Array.from({ length: count + 1 }, (_, index) => end - (count - index) * step);
  const parameters = { ...asked, start: times[0], end, step, limit: MOST_SERIES.graph };
  if (end === latest) return { parameters, times, step };
  return { parameters, times: [...times, latest], step, latest };
}

/**
 * @param {Question} question
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
export async function answer({ parameters, step, latest }, signal) {
  const path = step === undefined ? "query" : "query_range";
  const [main, last] = await Promise.all([
    ask(path, parameters, signal),
    latest !== undefined && ask(path, { ...parameters, start: latest, end: latest }, signal),
  ]);
  return last ? joined(main, last) : main;
}

/** @type {(path: string, parameters: Parameters, signal: AbortSignal) => Promise<Answer>} */
async function ask(path, parameters, signal) {
  const reply = /** @type {Reply<Result>} */ (await call("POST", path, parameters, signal));
  return { ...reply, data: seriesOf(reply.data), accuracy: reply.accuracy ?? EXACT };
}

/** @type {(result: Result) => Series[]} */
function seriesOf(data) {
  switch (data.resultType) {
    case "scalar":
    case "string":
      return [{ metric: {}, value: data.result }];
    default:
      return data.result;
  }
}

/** @type {(main: Answer, last: Answer) => Answer} */
function joined(main, last) {
  if (main.data.length === 0) return last;
  const byName = new Map(main.data.map((series) => [nameOf(series), series]));
  for (const series of last.data) {
    const earlier = byName.get(nameOf(series));
    if (earlier && series.values) (earlier.values ??= []).push(...series.values);
    if (earlier && series.histograms) (earlier.histograms ??= []).push(...series.histograms);
    if (!earlier && main.data.length < MOST_SERIES.graph) main.data.push(series);
  }
  const [own, other] = [main.accuracy, last.accuracy];
  const accuracy = {
    ...own,
    bound: own.bound === null || other.bound === null ? null : Math.max(own.bound, other.bound),
    confidence: Math.min(own.confidence, other.confidence),
    kinds: own.kinds.length > 0 || other.bound === 0 ? own.kinds : other.kinds,
  };
  return { ...main, accuracy, seconds: Math.max(main.seconds, last.seconds) };
}

/** @param {Achieved} accuracy */
export function errorText({ bound, confidence, requested }) {
  if (bound === null) return "unproven";
  if (bound === 0) return "exact";
  const measure = { rank: " in rank", total: " of the total" }[requested.split(":")[0] ?? ""];
  const likely = confidence < 1 ? `, ${percent(confidence)} sure` : "";
  return `within ${percent(bound)}${measure ?? ""}${likely}`;
}

/** @param {Achieved} accuracy The share of each value that it may be off by, if that is known. */
export const relativeBound = ({ bound, requested }) =>
  bound !== null && bound < 1 && !requested.includes(":") ? bound : 0;

/** @param {Achieved} accuracy */
export function sourceText({ summarised, kinds }) {
  if (kinds.length === 0) return "raw samples";
  return kinds.join(", ") + (summarised > 0 ? `, ${percent(summarised)} from summaries` : "");
}
