// The profile view: statistics of a selector's samples or of one label, and the groups that differ.

import { call } from "./api.js";
import {
  card,
  empty,
  facts,
  html,
  labelSet,
  notice,
  present,
  table,
  tag,
  titled,
  withBar,
} from "./dom.js";
import { count, elapsed, number, percent } from "./format.js";
import { timeRange } from "./state.js";

/** @import { Labels } from "./dom.js" */

/** @typedef {number | string | null} Value */
/**
 * Those of numbers have `quantiles`, and those of a label's text have lengths.
 * @typedef {object} Figures
 * @property {number} count
 * @property {number} distinct
 * @property {number} distinct_error
 * @property {{value: Value, count: number, error: number}[]} frequent
 * @property {number | null} [mean]
 * @property {number | null} [stddev]
 * @property {number | null} [min]
 * @property {number | null} [max]
 * @property {Record<string, number | null>} [quantiles]
 * @property {number | null} [min_length]
 * @property {number | null} [max_length]
 */
/**
 * @typedef {{labels: Labels} & (
 *   {kind: "scale_drift", median: number, total_median: number, ratio: number | null}
 *   | {kind: "outlier", mean: number, total_mean: number, z_score: number | null}
 *   | {kind: "concentration", value: Value, share: number}
 *   | {kind: "constant", value: Value, count: number}
 * )} Finding
 */
/**
 * @typedef {object} Profile
 * @property {Figures} total
 * @property {(Figures & {labels: Labels})[]} groups
 * @property {number} overflow_groups
 * @property {Finding[]} findings
 */

const MOST_GROUPS = 1000;

/** @type {import("./app.js").View} */
export async function profile(state, signal) {
  if (state.match.trim() === "") {
    const hint = `Name a metric and the labels to group it by. You get its spread, its frequent
      values, and the groups that differ from the rest.`;
    return [card(empty("Which group looks wrong?", hint))];
  }
  const by = state.by.split(/[\s,]+/).filter(Boolean);
  const label = state.label.trim() || undefined;
  const parameters = {
    "match[]": state.match,
    by,
    label,
    max_groups: MOST_GROUPS,
    ...timeRange(state),
  };
  const { data, seconds } = await call("POST", "profile", parameters, signal);
  const { total, groups, overflow_groups: pooled, findings } = /** @type {Profile} */ (data);
  if (total.count === 0) {
    return [
      card(empty("No samples", "Nothing matches in this time. Check the selector and the range.")),
    ];
  }
  const overflow = `${count(pooled)} groups past the first ${count(MOST_GROUPS)} count only in the total.`;
  const sides = [by.length > 0 && findingsCard(findings), frequentCard(total)];
  return [
    pooled > 0 && notice("warn", "Too many groups", overflow),
    card(facts({ ...statistics(total), "Time taken": elapsed(seconds) })),
    html("div", { class: "columns" }, ...present(sides)),
    by.length > 0 && titled("Groups", groupTable(total, groups)),
  ];
}

/**
 * @param {Figures} figures
 * @returns {Record<string, string>}
 */
function statistics(figures) {
  const { quantiles } = figures;
  const distinct = `${figures.distinct_error > 0 ? "≈ " : ""}${count(figures.distinct)}`;
  const common = { Count: count(figures.count), Distinct: distinct };
  if (!quantiles) {
    return { ...common, Shortest: number(figures.min_length), Longest: number(figures.max_length) };
  }
  return {
    ...common,
    Mean: number(figures.mean),
    Deviation: number(figures.stddev),
    Min: number(figures.min),
    Median: number(quantiles["0.5"]),
    p99: number(quantiles["0.99"]),
    Max: number(figures.max),
  };
}

/**
 * @param {Figures} total
 * @param {Profile["groups"]} groups
 */
function groupTable(total, groups) {
  const headings = Object.keys(statistics(total)).map((name) => `#${name}`);
  const rows = groups.map((group) => [labelSet(group.labels), ...Object.values(statistics(group))]);
  return table(["Group", ...headings], rows);
}

/** @param {Figures} total */
function frequentCard(total) {
  const most = Math.max(...total.frequent.map((own) => own.count));
  const rows = total.frequent.map(({ value, count: least, error }) => {
    const times = error > 0 ? `${count(least)} to ${count(least + error)}` : count(least);
    return [html("code", {}, String(value)), withBar(times, least / most)];
  });
  const none = empty("None", "No value occurs often enough to stand out.");
  return titled("Frequent values", rows.length > 0 ? table(["Value", "#Times"], rows) : none);
}

/** @param {Finding[]} findings */
function findingsCard(findings) {
  const rows = findings.map((finding) => [
    labelSet(finding.labels),
    tag(finding.kind.replace("_", " "), "warn"),
    evidence(finding),
  ]);
  const none = empty("None", "No group differs much from the rest.");
  return titled("Findings", rows.length > 0 ? table(["Group", "Kind", "Why"], rows) : none);
}

/** @param {Finding} finding */
function evidence(finding) {
  switch (finding.kind) {
    case "scale_drift":
      return `Its median, ${number(finding.median)}, is ${number(finding.ratio, 3)}× the total's.`;
    case "outlier":
      return `Its mean, ${number(finding.mean)}, is ${number(finding.z_score, 2)} deviations from the total's.`;
    case "concentration":
      return `At least ${percent(finding.share)} of it is ${String(finding.value)}.`;
    case "constant":
      return `All ${count(finding.count)} samples are ${String(finding.value)}.`;
  }
}
