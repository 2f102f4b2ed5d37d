// Floats as lines, each in the band that holds its exact values.

import { html, labelSet, svg } from "../dom.js";
import { count, digitsBetween, number } from "../format.js";
import { valueTicks } from "./axes.js";

/** @import { Drawing, Scales } from "./plot.js" */
/**
 * @typedef {object} Line
 * @property {import("../dom.js").Labels} labels
 * @property {string} colour
 * @property {Float64Array} values One for each time, NaN where there is none to draw.
 * @property {number} least
 * @property {number} most
 * @property {number} last
 * @property {number} digits How many it takes to see it move.
 */

const TOOLTIP_LINES = 6;
/** Turning by this much again and again never repeats a hue, and keeps neighbours far apart. */
const GOLDEN_ANGLE = 137.508;

/**
 * @param {import("../api.js").Series} series
 * @param {number} position Its place in the legend.
 * @param {Map<number, number>} indexes Of the times.
 * @returns {Line}
 */
export function lineOf({ metric, values: samples = [] }, position, indexes) {
  const values = new Float64Array(indexes.size).fill(NaN);
  for (const [time, text] of samples) values[indexes.get(time) ?? -1] = Number(text);
  const finite = values.filter(Number.isFinite);
  const last = finite.at(-1) ?? NaN;
  const [least, most] = [Math.min(last, ...finite), Math.max(last, ...finite)];
  const lightness = [0.58, 0.7, 0.64][position % 3] ?? 0;
  const colour = `oklch(${lightness} 0.16 ${(262 + position * GOLDEN_ANGLE) % 360})`;
  return { labels: metric, colour, values, least, most, last, digits: digitsBetween(least, most) };
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {Line} line
 * @param {E} element
 */
function coloured({ colour }, element) {
  element.style.setProperty("--series", colour);
  return element;
}

/** @param {Line} line */
export const swatch = (line) => coloured(line, html("span", { class: "swatch" }));

/**
 * Where the exact value lies, if this one is within a share `bound` of it.
 * @type {(value: number, bound: number) => [low: number, high: number]}
 */
function interval(value, bound) {
  const ends = [value / (1 + bound), value / (1 - bound)];
  return [Math.min(...ends), Math.max(...ends)];
}

/**
 * @param {Line[]} all
 * @param {number} bound The relative error of every value.
 * @returns {Drawing}
 */
export function linesDrawing(all, bound) {
  const lines = all.filter(({ last }) => Number.isFinite(last));
  const ends = lines.flatMap(({ least, most }) =>
    [least, most].flatMap((own) => interval(own, bound)),
  );
  return {
    ticks: ends.length > 0 ? valueTicks(Math.min(...ends), Math.max(...ends)) : valueTicks(0, 1),
    shapes: (scales) => [
      ...(bound > 0 ? lines.map((line) => band(line, bound, scales)) : []),
      ...lines.flatMap((line) => paths(line, scales)),
    ],
    read: (scales, index, height) => read(lines, bound, scales, index, height),
  };
}

/** @param {Line} line The stretches between its gaps, as pairs of an index and a value. */
function stretches({ values }) {
  const all = /** @type {[index: number, value: number][][]} */ ([]);
  for (const [index, value] of values.entries()) {
    if (!Number.isFinite(value)) continue;
    if (!Number.isFinite(values[index - 1])) all.push([]);
    all.at(-1)?.push([index, value]);
  }
  return all;
}

/** @type {(points: [number, number][], scales: Scales) => string} */
const trace = (points, { x, y }) =>
  `M${points.map(([index, value]) => `${x(index).toFixed(1)} ${y(value).toFixed(1)}`).join("L")}`;

/**
 * @param {Line} line A gap breaks it, and a value between two gaps is a dot.
 * @param {Scales} scales
 */
function paths(line, scales) {
  let [strokes, dots] = ["", ""];
  for (const points of stretches(line)) {
    if (points.length > 1) strokes += trace(points, scales);
    else dots += `${trace(points, scales)}h0`;
  }
  return Object.entries({ line: strokes, dots })
    .filter(([, d]) => d !== "")
    .map(([kind, d]) => coloured(line, svg("path", { class: kind, d })));
}

/** @type {(line: Line, bound: number, scales: Scales) => SVGElement} */
function band(line, bound, scales) {
  const outlines = stretches(line).map((points) => {
    /** @type {(end: 0 | 1) => [number, number][]} */
    const edge = (end) => points.map(([index, value]) => [index, interval(value, bound)[end]]);
    return `${trace([...edge(0), ...edge(1).reverse()], scales)}Z`;
  });
  return coloured(line, svg("path", { class: "band", d: outlines.join("") }));
}

/**
 * The lines nearest to the pointer, the nearest first; without a pointer, the highest.
 * @param {Line[]} lines
 * @param {number} bound
 * @param {Scales} scales
 * @param {number} index
 * @param {number} [height]
 */
function read(lines, bound, scales, index, height) {
  const distance = (/** @type {number} */ value) =>
    height === undefined ? -value : Math.abs(value - height);
  const readings = lines
    .map((line) => ({ line, value: line.values[index] ?? NaN }))
    .filter(({ value }) => Number.isFinite(value))
    .sort((a, b) => distance(a.value) - distance(b.value));
  const shown = readings.slice(0, TOOLTIP_LINES);
  const pointed = height === undefined ? undefined : shown[0]?.line;
  const rows = shown.map(({ line, value }) => {
    const margin = bound > 0 ? ` ± ${number(Math.abs(value / (1 - bound) - value), 2)}` : "";
    const figure = number(value, line.digits) + margin;
    const attributes = { class: line === pointed ? "pointed" : "" };
    return html("p", attributes, swatch(line), labelSet(line.labels), figure);
  });
  const others = readings.length - shown.length;
  if (others > 0) rows.push(html("p", { class: "muted" }, `and ${count(others)} more`));
  const circles = shown.map(({ line, value }) =>
    coloured(line, svg("circle", { cx: scales.x(index), cy: scales.y(value), r: 4 })),
  );
  const raised = pointed ? [svg("g", { class: "raised" }, ...paths(pointed, scales))] : [];
  return { marks: [...raised, ...circles], rows };
}
