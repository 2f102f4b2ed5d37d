// The cardinality view: from the metrics with the most series to the label that multiplies them.
//
// It counts by PromQL. The index alone would also count series that have ended or were deleted.

import { instant, list, valueOf } from "../api.js";
import {
  card,
  codeLink,
  empty,
  facts,
  html,
  present,
  remark,
  table,
  titled,
  withBar,
} from "../dom.js";
import { count, partOf } from "../format.js";
import { UNCOUNTED, labelName, matcher, narrowed, outline, selector } from "../promql.js";
import { link, now, queryLink } from "../state.js";
import { refusal } from "./causes.js";

/** @typedef {[name: string, count: number][]} Ranking */

const ROWS = 30;
const EVERYTHING = '{__name__=~".+"}';
/** Counting labels reads each series once for each. Past this, that waits until it is asked for. */
const MOST_SERIES_UNASKED = 200_000;
/** Longer than any lookback, so that the index lists every label that an active series has. */
const RECENT_SECONDS = 3600;

/** @type {import("../app.js").View} */
export async function cardinality(state, signal) {
  const [time, within, split] = [now(), state.within.trim(), state.split.trim()];
  const scope = within || EVERYTHING;
  let labels;
  try {
    labels = await list(
      undefined,
      { "match[]": state.within || scope, start: time - RECENT_SECONDS },
      signal,
    );
  } catch (error) {
    return [refusal({ text: state.within, linkTo: (own) => link({ within: own }) }, error)];
  }
  const counted = narrowed(scope, UNCOUNTED);
  const countBy = (/** @type {string} */ label) =>
    `count by (${labelName(label)}) (${narrowed(counted, matcher(label, "!=", ""))})`;
  /** @type {(query: string, label: string) => Promise<Ranking>} */
  const ranking = async (query, label) =>
    sorted(
      (await instant(query, time, signal)).map((own) => [own.metric[label] ?? "", valueOf(own)]),
    );

  const metrics = await ranking(`count by (__name__) (${counted})`, "__name__");
  const total = metrics.reduce((sum, [, series]) => sum + series, 0);
  if (total === 0) {
    return [card(empty("No active series", "A series is active while a query for now finds it."))];
  }
  const countsLabels = within !== "" || total <= MOST_SERIES_UNASKED;
  const names = labels.filter((name) => countsLabels && name !== "__name__");
  const [values, byLabel] = await Promise.all([
    split === "" ? undefined : ranking(`topk(${ROWS}, ${countBy(split)})`, split),
    Promise.all(
      names.map(async (name) => {
        const [found] = await instant(`count(${countBy(name)})`, time, signal);
        return /** @type {Ranking[0]} */ ([name, valueOf(found)]);
      }),
    ),
  ]);

  /** @param {string} name */
  const metric = (name) => link({ within: ofMetric(within, name), split: "" });
  /** @param {string} value */
  const value = (value) =>
    link({ within: narrowed(within, matcher(split, "=", value)), split: "" });
  const used = sorted(byLabel.filter(([, own]) => own > 0));
  const offer = html("a", { href: link({ within: EVERYTHING }) }, "Count them for all series");
  const cards = [
    metrics.length > 1 && rankingCard("Series by metric", ["Metric", "#Series"], metrics, metric),
    countsLabels
      ? rankingCard("Values by label", ["Label", "#Values"], used, (name) => link({ split: name }))
      : titled(
          "Values by label",
          remark("Press a metric to see its labels. ", offer, ", which takes longer."),
        ),
    values && rankingCard(`Most series by ${split}`, ["Value", "#Series"], values, value),
  ];
  const history = `count(${scope})`;
  return [
    card(
      facts({ "Active series": count(total), Metrics: count(metrics.length) }),
      within !== "" &&
        remark(
          html("a", { href: link({ within: "", split: "" }) }, "All series"),
          " · Over time: ",
          codeLink(history, queryLink(history)),
        ),
    ),
    html("div", { class: "columns" }, ...present(cards)),
  ];
}

/** @type {(within: string, metric: string) => string} The selector, for just that metric. */
function ofMetric(within, metric) {
  const kept = (outline(within).selectors[0]?.matchers ?? [])
    .filter(({ name }) => name.text !== "__name__")
    .map(({ name, value }) => within.slice(name.from, value.to));
  return kept.length > 0 ? narrowed(selector(metric), ...kept) : selector(metric);
}

/** @param {Ranking} entries */
const sorted = (entries) =>
  entries.toSorted(([a, own], [b, other]) => other - own || a.localeCompare(b));

/** @type {(title: string, headings: string[], entries: Ranking, target: (name: string) => string) => HTMLElement} */
function rankingCard(title, headings, entries, target) {
  const most = entries[0]?.[1] ?? 1;
  const rows = entries
    .slice(0, ROWS)
    .map(([name, own]) => [codeLink(name, target(name)), withBar(count(own), own / most)]);
  const cut = rows.length < entries.length ? `: ${partOf(rows.length, entries.length)}` : "";
  return titled(title + cut, table(headings, rows));
}
