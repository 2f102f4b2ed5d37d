// The grids view: what each stored summary serves, what it takes and how much it is used.

import { call } from "../api.js";
import { card, empty, facts, html, passes, table, tag } from "../dom.js";
import { ago, bytes, count, duration, partOf, since } from "../format.js";

/**
 * @typedef {object} Grid
 * @property {string} name
 * @property {string} metric
 * @property {string} serves
 * @property {string} state
 * @property {number} samples
 * @property {string} origin
 * @property {number} bytes
 * @property {number} uses
 * @property {number | null} [idleSeconds]
 * @property {number} pane
 * @property {number | null} end
 */

const MOST_ROWS = 200;

/** @type {import("../app.js").View} */
export async function grids({ filter }, signal) {
  const reply = /** @type {unknown} */ (await call("GET", "grids", {}, signal));
  const { data: all, budget } =
    /** @type {{data: Grid[], budget: {used: number, limit: number}}} */ (reply);
  if (all.length === 0) {
    const hint = `They are built by themselves for metrics with enough samples to gain from one,
      and for the queries that keep coming back.`;
    return [card(empty("No grids yet", hint))];
  }
  const uses = all.reduce((total, own) => total + own.uses, 0);
  const found = all.filter((own) => passes(filter, own.name, own.metric, own.origin, own.serves));
  const shown = found.sort((a, b) => b.uses - a.uses || b.bytes - a.bytes).slice(0, MOST_ROWS);
  const rows = shown.map((grid) => [
    html("code", { class: "metric" }, grid.metric),
    html(
      "span",
      {},
      grid.name.includes(" recorded ") ? html("code", {}, grid.serves) : grid.serves,
      grid.state !== "built" && html("div", { class: "muted" }, grid.state),
    ),
    tag(grid.origin, grid.origin === "learned" ? "good" : undefined),
    duration(grid.pane),
    grid.end === null ? "–" : since(grid.end),
    count(grid.uses),
    typeof grid.idleSeconds === "number" ? ago(grid.idleSeconds) : "–",
    count(grid.samples),
    bytes(grid.bytes),
  ]);
  const summary = facts({
    Grids: partOf(shown.length, all.length),
    Size: bytes(budget.used),
    Budget: bytes(budget.limit),
    Uses: count(uses),
  });
  const costs = ["#Uses", "#Last use", "#Samples spared", "#Size"];
  const headings = ["Metric", "Serves", "Origin", "#Step", "#Up to", ...costs];
  const none = empty("None", "No grid fits the filter.");
  return [card(summary, rows.length > 0 ? table(headings, rows) : none)];
}
