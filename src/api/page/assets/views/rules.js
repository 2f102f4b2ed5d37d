// The rules view: the alerts that are firing or pending, and how each rule's last evaluation went.

import { call } from "../api.js";
import {
  card,
  codeLink,
  empty,
  facts,
  html,
  labelSet,
  passes,
  table,
  tag,
  titled,
} from "../dom.js";
import { count, duration, elapsed, number, partOf, since } from "../format.js";
import { queryLink } from "../state.js";

/** @import { Labels } from "../dom.js" */
/** @typedef {{labels: Labels, annotations: Labels, state: string, activeAt: string, value: string}} Alert */
/**
 * @typedef {object} Rule
 * @property {string} name
 * @property {string} query
 * @property {string} health
 * @property {string} [lastError]
 * @property {string} lastEvaluation
 * @property {number} evaluationTime
 * @property {string} [state] Only an alerting rule has one.
 * @property {Alert[]} [alerts]
 */
/** @typedef {{name: string, file: string, interval: number, rules: Rule[]}} Group */

const MOST_ALERTS = 200;

/** @type {import("../app.js").View} */
export async function rules({ filter }, signal) {
  const { groups } = /** @type {{groups: Group[]}} */ (
    (await call("GET", "rules", {}, signal)).data
  );
  if (groups.length === 0) {
    return [
      card(
        empty("No rules", "List Prometheus's rule files under rule_files in the configuration."),
      ),
    ];
  }
  const all = groups.flatMap((group) => group.rules);
  const alerts = all.flatMap((rule) => rule.alerts ?? []);
  const inState = (/** @type {string} */ state) => alerts.filter((own) => own.state === state);
  const summary = facts({
    Firing: count(inState("firing").length),
    Pending: count(inState("pending").length),
    Rules: count(all.length),
    Failing: count(all.filter((rule) => rule.health === "err").length),
  });
  const active = [...inState("firing"), ...inState("pending")].filter((own) =>
    passes(filter, own.state, ...Object.values(own.labels)),
  );
  const cards = groups.map((group) => groupCard(group, filter));
  return [card(summary), active.length > 0 && alertsCard(active), ...cards];
}

/** @param {string} time Before the first evaluation, it lies in the year 1. */
const when = (time) => (Date.parse(time) > 0 ? since(Date.parse(time) / 1000) : "not yet");

/** @param {string} state */
const stateTag = (state) =>
  tag(
    state,
    state === "pending" ? "warn" : ["firing", "failing"].includes(state) ? "bad" : undefined,
  );

/** @param {Alert[]} alerts */
function alertsCard(alerts) {
  const rows = alerts.slice(0, MOST_ALERTS).map((own) => {
    const { alertname: name = "", ...labels } = own.labels;
    const { summary, description } = own.annotations;
    return [
      html(
        "div",
        {},
        html("b", {}, name),
        " ",
        Object.keys(labels).length > 0 && labelSet(labels),
        html("div", { class: "muted" }, summary ?? description),
      ),
      stateTag(own.state),
      when(own.activeAt),
      number(Number(own.value)),
    ];
  });
  return titled(
    `Alerts: ${partOf(rows.length, alerts.length)}`,
    table(["Alert", "State", "#Began", "#Value"], rows),
  );
}

/** @param {Rule} rule */
const stateOf = ({ health, state }) => (health === "err" ? "failing" : (state ?? "recording"));

/**
 * @param {Group} group
 * @param {string} filter
 */
function groupCard({ name, file, interval, rules }, filter) {
  const found = rules.filter((own) =>
    passes(filter, name, file, own.name, own.query, stateOf(own)),
  );
  const rows = found.map((own) => [
    html(
      "div",
      {},
      html("b", {}, own.name),
      html("div", {}, codeLink(own.query, queryLink(own.query))),
      Boolean(own.lastError) && html("div", { class: "fault" }, own.lastError),
    ),
    stateTag(stateOf(own)),
    when(own.lastEvaluation),
    elapsed(own.evaluationTime),
  ]);
  const title = `${name}, every ${duration(interval)}, from ${file.split("/").at(-1) ?? ""}`;
  return rows.length > 0 && titled(title, table(["Rule", "State", "#Evaluated", "#Took"], rows));
}
