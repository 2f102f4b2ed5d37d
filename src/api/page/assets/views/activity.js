// The activity view: the queries that are running, and those that have cost most.

import { call, messageOf } from "../api.js";
import { codeLink, html, passes, remark, table, tag, titled, withBar } from "../dom.js";
import { bytes, count, elapsed, number } from "../format.js";
import { queryLink } from "../state.js";

/**
 * @typedef {object} Running
 * @property {number} id
 * @property {string} query
 * @property {number} seconds
 * @property {number} memory_bytes
 * @property {string} client
 * @property {string} [user]
 * @property {string} [tenant]
 * @property {string} [dashboard]
 * @property {string} [panel]
 */
/** @typedef {{query: string, tenant?: string, count: number, cpu_seconds: number, samples: number}} Costly */

const LONGEST_QUERY = 400;

/** @type {import("../app.js").View} */
export async function activity({ filter }, signal) {
  const [active, top] = await Promise.all([
    call("GET", "status/active_queries", {}, signal),
    call("GET", "status/top_queries", {}, signal),
  ]);
  const running = /** @type {Running[]} */ (active.data).filter((own) =>
    passes(filter, own.query, asker(own)),
  );
  const costly = /** @type {Costly[]} */ (top.data).filter((own) =>
    passes(filter, own.query, own.tenant ?? ""),
  );
  return [runningCard(running), costlyCard(costly)];
}

/** @param {string} text */
const linked = (text) =>
  codeLink(
    text.length > LONGEST_QUERY ? `${text.slice(0, LONGEST_QUERY)}…` : text,
    queryLink(text),
  );

/** @param {Running} query */
const asker = ({ client, user, tenant, dashboard, panel }) =>
  Object.entries({ "": client, user, tenant, dashboard, panel })
    .flatMap(([name, value]) => (value ? [`${name} ${value}`.trim()] : []))
    .join(", ");

/** @param {Running[]} queries */
function runningCard(queries) {
  const rows = queries.map((own) => [
    linked(own.query),
    asker(own),
    elapsed(own.seconds),
    bytes(own.memory_bytes),
    cancelButton(own.id),
  ]);
  const list = table(["Query", "Asked by", "#For", "#Memory", ""], rows);
  return titled("Running now", rows.length > 0 ? list : remark("No query is running."));
}

/** @param {number} id */
function cancelButton(id) {
  const button = html("button", {}, "Cancel");
  button.addEventListener("click", () => {
    call("POST", "admin/cancel_query", { id }).then(
      () => {
        button.replaceWith(tag("cancelled"));
      },
      (/** @type {unknown} */ error) => {
        button.replaceWith(html("span", { class: "fault", role: "alert" }, messageOf(error)));
      },
    );
  });
  return button;
}

/** @param {Costly[]} queries */
function costlyCard(queries) {
  const most = queries[0]?.cpu_seconds ?? 0;
  const rows = queries.map((own) => [
    html("span", {}, linked(own.query), " ", own.tenant !== undefined && tag(own.tenant)),
    count(own.count),
    number(own.samples, 3),
    elapsed(own.cpu_seconds / own.count),
    withBar(elapsed(own.cpu_seconds), own.cpu_seconds / (most || 1)),
  ]);
  const list = table(["Query", "#Runs", "#Samples", "#CPU a run", "#CPU in all"], rows);
  return titled("Costliest", rows.length > 0 ? list : remark("No query has run yet."));
}
