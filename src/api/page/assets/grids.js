// The grids view: the summaries that are stored, what they take and how much they are used.

import { call } from "./api.js";
import { card, empty, facts, html, table, tag, withBar } from "./dom.js";
import { bytes, count, duration, moment } from "./format.js";

/**
 * @typedef {object} Grid
 * @property {string} name
 * @property {string} kind
 * @property {string} origin
 * @property {number} cells
 * @property {number} bytes
 * @property {number} uses
 * @property {number | null} pane
 * @property {number | null} end
 */

const MOST_ROWS = 500;

/** @type {import("./app.js").View} */
export async function grids(_, signal) {
  const all = /** @type {Grid[]} */ ((await call("GET", "grids", {}, signal)).data);
  if (all.length === 0) {
    const hint = `They are built by themselves for metrics with enough samples to gain from one,
      and for the queries that keep coming back.`;
    return [card(empty("No grids yet", hint))];
  }
  const sum = (/** @type {"bytes" | "uses"} */ key) =>
    all.reduce((total, grid) => total + grid[key], 0);
  const shown = all.toSorted((a, b) => b.uses - a.uses || b.bytes - a.bytes).slice(0, MOST_ROWS);
  const largest = Math.max(1, ...shown.map((grid) => grid.bytes));
  const rows = shown.map((grid) => [
    html("code", {}, ...breakable(grid.name)),
    grid.kind,
    tag(grid.origin, grid.origin === "learned" ? "good" : undefined),
    grid.pane === null ? "–" : duration(grid.pane),
    grid.end === null ? "–" : moment(grid.end),
    count(grid.cells),
    count(grid.uses),
    withBar(bytes(grid.bytes), grid.bytes / largest),
  ]);
  const summary = facts({
    Grids: count(all.length),
    Size: bytes(sum("bytes")),
    "Uses since the start": count(sum("uses")),
    Shown: shown.length < all.length ? `the ${MOST_ROWS} most used` : undefined,
  });
  const headings = ["Grid", "Kind", "Origin", "#Pane", "#Up to", "#Cells", "#Uses", "#Size"];
  return [card(summary, table(headings, rows))];
}

/**
 * Lets a long list of labels wrap after its commas.
 * @param {string} name
 */
function breakable(name) {
  return name.split(/(?<=[,{])/).flatMap((part) => [part, html("wbr", {})]);
}
