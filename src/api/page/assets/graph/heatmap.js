// Native histograms as a heat map: a row for each bucket, darker where it holds more.

import { html, svg } from "../dom.js";
import { number } from "../format.js";

/** @import { HistogramSample } from "../api.js" */

const MOST_ROWS = 48;
const MOST_TICKS = 6;
const SHADES = 12;

/** @param {string} text */
const parseBound = (text) => Number(text.replace("Inf", "Infinity"));

/** @param {number} bound */
const boundText = (bound) => (Number.isFinite(bound) ? number(bound, 3) : bound < 0 ? "-∞" : "∞");

/**
 * Adds up all the histograms of each time.
 * @param {HistogramSample[]} samples
 * @param {Map<number, number>} indexes Of the times.
 * @returns {import("./plot.js").Drawing}
 */
export function heatMap(samples, indexes) {
  const { edges, columns } = binned(samples, indexes);
  const rows = edges.length - 1;
  const most = Math.max(...columns.map((column) => Math.max(...column)));
  const every = Math.ceil(rows / MOST_TICKS);
  const ticks = edges
    .map((edge, at) => ({ at, text: boundText(edge) }))
    .filter(({ at }) => at === 0 || at === rows || (at % every === 0 && rows - at > every / 2));

  /** @type {(scales: import("./plot.js").Scales, index: number, row: number) => string} */
  const cell = ({ x, y }, index, row) => {
    const [left, right] = [Math.max(index - 1, 0), Math.min(index + 1, columns.length - 1)].map(
      (neighbour) => ((x(neighbour) + x(index)) / 2).toFixed(1),
    );
    return `M${left ?? ""} ${y(row).toFixed(1)}H${right ?? ""}V${y(row + 1).toFixed(1)}H${left ?? ""}Z`;
  };
  return {
    ticks,
    shapes(scales) {
      const outlines = Array.from({ length: SHADES }, () => /** @type {string[]} */ ([]));
      for (const [index, column] of columns.entries()) {
        for (const [row, count] of column.entries()) {
          // The root keeps a thin tail in sight.
          outlines[Math.ceil(Math.sqrt(count / most) * SHADES) - 1]?.push(cell(scales, index, row));
        }
      }
      return outlines.map((own, shade) =>
        svg("path", { class: "heat", d: own.join(""), opacity: (shade + 1) / SHADES }),
      );
    },
    read(scales, index, height) {
      const column = [...(columns[index] ?? [])];
      const fullest = column.indexOf(Math.max(...column));
      const row = Math.min(Math.max(Math.floor(height ?? fullest), 0), rows - 1);
      const bounds = edges.slice(row, row + 2).map(boundText);
      const total = column.reduce((sum, count) => sum + count, 0);
      /** @type {(name: string, count?: number) => HTMLElement} */
      const line = (name, count) => html("p", {}, html("code", {}, name), number(count));
      return {
        marks: [svg("path", { class: "cell", d: cell(scales, index, row) })],
        rows: [line(bounds.join(" to "), column[row]), line("all buckets", total)],
      };
    },
  };
}

/**
 * The rows lie between the bounds that occur, which may be of several schemas. A bucket that
 * spans several rows is shared evenly among them.
 * @param {HistogramSample[]} samples
 * @param {Map<number, number>} indexes
 */
function binned(samples, indexes) {
  const texts = new Set();
  for (const [, { buckets = [] }] of samples) {
    for (const [, lower, upper] of buckets) texts.add(lower).add(upper);
  }
  const bounds = [...new Set([...texts].map(parseBound))].sort((a, b) => a - b);
  while (bounds.length < 2) bounds.push((bounds[0] ?? -1) + 1);
  const ranks = new Map(bounds.map((bound, rank) => [bound, rank]));
  const merged = Math.ceil((bounds.length - 1) / MOST_ROWS);
  const edges = bounds.filter((_, rank) => rank % merged === 0 || rank === bounds.length - 1);
  const columns = Array.from(indexes, () => new Float64Array(edges.length - 1));
  for (const [time, { buckets = [] }] of samples) {
    const column = columns[indexes.get(time) ?? -1] ?? [];
    for (const [, lower, upper, count] of buckets) {
      const from = Math.min(ranks.get(parseBound(lower)) ?? 0, bounds.length - 2);
      const to = Math.max(ranks.get(parseBound(upper)) ?? 0, from + 1);
      for (let rank = from; rank < to; rank++) {
        const row = Math.floor(rank / merged);
        column[row] = (column[row] ?? 0) + Number(count) / (to - from);
      }
    }
  }
  return { edges, columns };
}
