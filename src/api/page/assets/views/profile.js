// The profile view: statistics of a selector's samples or of one label, and the groups that differ.

import { call, list } from "../api.js";
import { card, codeLink, empty, facts, html, labelSet, notice, present } from "../dom.js";
import { remark, table, tag, titled, withBar } from "../dom.js";
import { count, elapsed, number, partOf, percent } from "../format.js";
import { link, timeRange } from "../state.js";
import { causesOfNothing, nearest, refusal } from "./causes.js";
import { MOST_ROWS, rateProfile, shapeOf } from "./rates.js";
import { summarisedSpans } from "./retention.js";

/** @import { Labels } from "../dom.js" */
/** @import { State } from "../state.js" */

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
 * @property {number | null} [quantiles_error] Zero while they are exact.
 * @property {number | null} [min_length]
 * @property {number | null} [max_length]
 */
/**
 * @typedef {{labels: Labels} & (
 *   {kind: "scale_drift", median: number, ratio: number | null}
 *   | {kind: "outlier", mean: number, z_score: number | null}
 *   | {kind: "concentration", value: Value, share: number}
 *   | {kind: "constant", value: Value, count: number}
 * )} Finding
 */
/**
 * @typedef {object} Profile
 * @property {Figures} total
 * @property {(Figures & {labels: Labels})[]} groups
 * @property {number} overflow_groups
 * @property {number} skipped_histograms
 * @property {Finding[]} findings
 */

const MOST_FINDINGS = 50;

/** @type {import("../app.js").View} */
export async function profile(state, signal) {
  const text = state.match;
  if (text.trim() === "") {
    const hint = `Name a metric and the labels to group it by. You get its spread, its frequent
      values, and the groups that differ from the rest.`;
    return [card(empty("Which group looks wrong?", hint))];
  }
  const range = timeRange(state);
  const own = { text, linkTo: (/** @type {string} */ match) => link({ match }), range, signal };
  const scope = { "match[]": text, ...range };
  let known;
  try {
    known = await list(undefined, scope, signal);
  } catch (error) {
    return [refusal(own, error)];
  }
  const none = card(empty("No samples", "Nothing matches in this time."));
  if (known.length === 0) return [...(await causesOfNothing(own)), none];
  const by = state.by.split(/[\s,]+/).filter(Boolean);
  const label = state.label.trim() || undefined;
  const unknown = [...by, ...(label ? [label] : [])].filter((name) => !known.includes(name));
  if (unknown.length > 0) return unknown.map((name) => unknownLabel(name, known, by, state));

  const shape = label ? undefined : await shapeOf(state, known, signal);
  if (shape) return rateProfile(shape, by, state, signal);
  const { data, seconds } = await call("POST", "profile", { ...scope, by, label }, signal);
  const found = /** @type {Profile} */ (data);
  const leftOut = "This profile leaves out the times of which only summaries are left.";
  const note = (await summarisedSpans(own)).length > 0 && notice("info", "Note", leftOut);
  if (found.total.count > 0) return [note, ...valueProfile(found, by.length > 0, seconds)];
  return found.skipped_histograms > 0 ? rateProfile("native", by, state, signal) : [note, none];
}

/** @type {(name: string, known: string[], by: string[], state: State) => HTMLElement} */
function unknownLabel(name, known, by, state) {
  const others = known.filter((own) => own !== "__name__");
  const better = nearest(name, others);
  const choice = (/** @type {string} */ right) => {
    const swapped = (/** @type {string} */ own) => (own === name ? right : own);
    return codeLink(
      right,
      link({ by: by.map(swapped).join(", "), label: swapped(state.label.trim()) }),
    );
  };
  const more = better
    ? [" Did you mean ", choice(better), "?"]
    : [" They have", ...others.flatMap((own) => [" ", choice(own)]), "."];
  return notice("bad", "Error", `There is no label “${name}” on these series.`, ...more);
}

/** @type {(profile: Profile, isGrouped: boolean, seconds: number) => import("../dom.js").Child[]} */
function valueProfile(profile, isGrouped, seconds) {
  const { total, groups, overflow_groups: pooled, skipped_histograms: skipped } = profile;
  const overflow = `Only ${partOf(groups.length, groups.length + pooled)} groups were examined, those with the most series. Narrow the selector to see the rest.`;
  const sides = [isGrouped && findingsCard(profile), frequentCard(total)];
  const isEstimated = [total, ...groups].some((own) => isRough(own) || own.distinct_error > 0);
  const note =
    "≈ marks an estimate. An estimated quantile has no proven bound, and may be a value that never occurs.";
  return [
    pooled > 0 && notice("warn", "Too many groups", overflow),
    skipped > 0 && notice("warn", "Warning", `${count(skipped)} native histograms are left out.`),
    card(
      facts({ ...statistics(total), "Time taken": elapsed(seconds) }),
      isEstimated && remark(note),
    ),
    html("div", { class: "columns" }, ...present(sides)),
    isGrouped && groupsCard(profile),
  ];
}

/** @param {Figures} figures Whether its quantiles are estimates. */
const isRough = ({ quantiles, quantiles_error: error, min, max }) =>
  quantiles !== undefined && error !== 0 && min !== max;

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
  const quantile = (/** @type {string} */ rank) =>
    isRough(figures) ? `≈ ${number(quantiles[rank], 3)}` : number(quantiles[rank]);
  return {
    ...common,
    Mean: number(figures.mean),
    Deviation: number(figures.stddev),
    Min: number(figures.min),
    Median: quantile("0.5"),
    p99: quantile("0.99"),
    Max: number(figures.max),
  };
}

/** @param {Profile} profile Where not all fit, the groups with findings come first. */
function groupsCard({ total, groups, findings }) {
  const noted = new Set(findings.filter(isOdd).map(({ labels }) => JSON.stringify(labels)));
  const rank = (/** @type {{labels: Labels}} */ own) =>
    noted.has(JSON.stringify(own.labels)) ? 0 : 1;
  const shown = groups.toSorted((a, b) => rank(a) - rank(b)).slice(0, MOST_ROWS);
  const headings = Object.keys(statistics(total)).map((name) => `#${name}`);
  const rows = shown.map((group) => [labelSet(group.labels), ...Object.values(statistics(group))]);
  return titled(
    `Groups: ${partOf(shown.length, groups.length)}`,
    table(["Group", ...headings], rows),
  );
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

/** @param {Finding} finding Whether it sets a group apart from the others. */
const isOdd = ({ kind }) => kind === "scale_drift" || kind === "outlier";

/** @param {Profile} profile */
function findingsCard({ findings, groups, overflow_groups: pooled }) {
  if (findings.length === 0) {
    const hint = `None of the ${count(groups.length)} groups examined differs much from the rest.`;
    const lone = empty("Only one group", "There is nothing to compare it with.");
    const none = empty(pooled > 0 ? "Not known" : "None", hint);
    return titled("Findings", groups.length + pooled > 1 ? none : lone);
  }
  const shown = findings
    .toSorted((a, b) => Number(isOdd(b)) - Number(isOdd(a)))
    .slice(0, MOST_FINDINGS);
  const rows = shown.map((finding) => [
    labelSet(finding.labels),
    tag(finding.kind.replace("_", " "), isOdd(finding) ? "warn" : undefined),
    evidence(finding),
  ]);
  return titled(
    `Findings: ${partOf(shown.length, findings.length)}`,
    table(["Group", "Kind", "Why"], rows),
  );
}

/** @param {Finding} finding */
function evidence(finding) {
  switch (finding.kind) {
    case "scale_drift":
      return `Its median, about ${number(finding.median, 3)}, is ${number(finding.ratio, 2)}× the rest's.`;
    case "outlier":
      return `Its mean, ${number(finding.mean)}, is ${number(finding.z_score, 2)} deviations from the rest's.`;
    case "concentration":
      return `At least ${percent(finding.share)} of it is ${String(finding.value)}.`;
    case "constant":
      return `All ${count(finding.count)} samples are ${String(finding.value)}.`;
  }
}
