// An answer over time: its lines or its heat map, the ways out of a zoom, and the legend.

import { empty, html, labelSet, table } from "../dom.js";
import { duration, number, percent } from "../format.js";
import { matcher } from "../promql.js";
import { current, go, now, record, timeRange } from "../state.js";
import { heatMap } from "./heatmap.js";
import { lineOf, linesDrawing, swatch } from "./lines.js";
import { Plot } from "./plot.js";

/** @import { Series } from "../api.js" */
/** @typedef {{name: string, line: import("./lines.js").Line, series: Series}} Entry */

/** @param {Series} series What a link calls it. */
export const nameOf = ({ metric }) =>
  `{${Object.entries(metric)
    .map(([name, value]) => matcher(name, "=", value))
    .join(",")}}`;

/**
 * @param {Series[]} all
 * @param {number[]} times
 * @param {number} bound The relative error of every value.
 * @param {{spans: import("./plot.js").Span[], meaning: string}} shaded
 */
export function graph(all, times, bound, shaded) {
  const indexes = new Map(times.map((time, index) => [time, index]));
  const entries = all.map((series, position) => ({
    name: nameOf(series),
    line: lineOf(series, position, indexes),
    series,
  }));
  const hasLines = entries.some(({ line }) => Number.isFinite(line.last));
  const hasHistograms = all.some(({ histograms }) => histograms);
  if (!hasLines && !hasHistograms) {
    return [empty("Nothing to draw", "Every value is NaN or infinite. The table shows them.")];
  }
  /** @type {((shown: Entry[]) => import("./plot.js").Drawing)[]} */
  const painters = [];
  const hints = ["Drag to zoom in. Press a series to see it alone."];
  if (hasLines)
    painters.push((shown) =>
      linesDrawing(
        shown.map(({ line }) => line),
        bound,
      ),
    );
  if (hasLines && bound > 0) hints.push(`The band holds the exact values: ±${percent(bound)}.`);
  if (hasHistograms) {
    painters.push((shown) =>
      heatMap(
        shown.flatMap(({ series }) => series.histograms ?? []),
        indexes,
      ),
    );
    hints.push("A stronger colour is a fuller bucket.");
    if (all.length > 1) hints.push("The heat map adds the histograms up.");
  }
  if (shaded.spans.length > 0) hints.push(`Where it is shaded, ${shaded.meaning}.`);
  const shown = () => {
    const alone = entries.filter(({ name }) => name === current().only);
    return alone.length > 0 ? alone : entries;
  };
  const plots = painters.map((paint) => ({
    paint,
    plot: new Plot(paint(shown()), times, shaded.spans),
  }));
  const redraw = () => {
    for (const { paint, plot } of plots) plot.show(paint(shown()));
  };
  const elements = plots.map(({ plot }) => plot.element);
  return [...elements, toolbar(hints.join(" ")), legend(entries, hasLines, shown, redraw)];
}

/** @param {string} hint */
function toolbar(hint) {
  /** @type {(text: string, act: () => void) => HTMLElement} */
  const button = (text, act) => {
    const own = html("button", {}, text);
    own.addEventListener("click", act);
    return own;
  };
  const out = button("Zoom out", () => {
    const { start, end } = timeRange(current());
    const later = end + Math.round((end - start) / 2);
    go({ range: duration(2 * (end - start)), end: later < now() ? String(later) : "" });
  });
  const reset = button("Last hour", () => {
    go({ range: "1h", end: "" });
  });
  const isMoved = current().end !== "" || current().range !== "1h";
  return html("div", { class: "toolbar" }, html("span", {}, hint), out, isMoved && reset);
}

/**
 * Pressing a series shows it alone, and pressing it again shows all.
 * @param {Entry[]} entries
 * @param {boolean} hasLines
 * @param {() => Entry[]} shown
 * @param {() => void} redraw
 */
function legend(entries, hasLines, shown, redraw) {
  const buttons = entries.map((entry) => ({
    ...entry,
    button: html("button", {}, hasLines && swatch(entry.line), labelSet(entry.line.labels)),
  }));
  const rows = buttons.map(({ button, line: { least, most, last, digits } }) => [
    button,
    ...(hasLines ? [least, most, last] : []).map((value) => number(value, digits)),
  ]);
  const list = table(["Series", ...(hasLines ? ["#Min", "#Max", "#Last"] : [])], rows);
  const update = () => {
    const drawn = new Set(shown().map(({ name }) => name));
    for (const { name, button } of buttons) {
      button.ariaPressed = String(name === current().only);
      button.closest("tr")?.classList.toggle("off", !drawn.has(name));
    }
  };
  for (const { name, button } of buttons) {
    button.addEventListener("click", () => {
      record({ only: name === current().only ? "" : name });
      update();
      redraw();
    });
  }
  update();
  return html("div", { class: "legend" }, list);
}
