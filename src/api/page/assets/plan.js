// The plan as a tree, from the answer down to the samples, and the alternatives that lost.

import { call } from "./api.js";
import { card, facts, html, table, tag, titled } from "./dom.js";
import { count, duration, elapsed, labelName, percent } from "./format.js";

/**
 * A serialised enum: its variant's name, alone or as the only key.
 * @typedef {string | Record<string, unknown>} Variant
 */
/**
 * @typedef {object} Stage
 * @property {number} node
 * @property {Variant} operator
 * @property {number[]} inputs
 * @property {"ingestion" | "query" | null} timing
 * @property {boolean} stored
 */
/**
 * @typedef {object} Explanation
 * @property {{dag: {nodes: Variant[]}, stages: Stage[], cost: number}} chosen
 * @property {{operator: string, kind: string, summary?: Variant, cost: number, guarantee: string,
 *   reason?: string}[]} candidates
 */
/** @typedef {{width: number, offset: number}} Window */
/** @typedef {{name: string, op: string, value: string}} Matcher */
/** @typedef {[title: string, detail?: string]} Description */

/**
 * @param {import("./api.js").Parameters} parameters
 * @param {AbortSignal} signal
 */
export async function plan(parameters, signal) {
  const { data, seconds } = await call("POST", "explain", parameters, signal);
  const { chosen, candidates } = /** @type {Explanation} */ (data);
  const summary = facts({
    "Estimated CPU": elapsed(chosen.cost / 1e9),
    Stages: count(chosen.stages.length),
    Candidates: count(candidates.length),
    "Time taken": elapsed(seconds),
  });
  const tree = html("ul", { class: "tree" }, branch(chosen, chosen.stages.length - 1, new Set()));
  const rows = candidates.map((own) => [
    own.operator.replaceAll("_", " "),
    html("span", {}, `${own.kind} `, html("code", { class: "muted" }, gridOf(own.summary))),
    elapsed(own.cost / 1e9),
    own.guarantee,
    own.reason === undefined ? tag("chosen", "good") : html("span", { class: "muted" }, own.reason),
  ]);
  const headings = ["Operator", "Method", "#Cost", "Guarantee", "Outcome"];
  return [card(summary, tree), titled("What the planner weighed", table(headings, rows))];
}

/**
 * @param {Explanation["chosen"]} chosen
 * @param {number} index
 * @param {Set<number>} drawn A stage that several others read is unfolded only once.
 * @returns {HTMLElement | undefined}
 */
function branch(chosen, index, drawn) {
  const stage = chosen.stages[index];
  if (!stage) return undefined;
  const isRepeat = drawn.has(index) && stage.inputs.length > 0;
  drawn.add(index);
  const [title, detail] = describeStage(stage, chosen.dag.nodes[stage.node] ?? "");
  const box = html(
    "div",
    { class: stage.operator === "exact" ? "stage" : "stage summary" },
    html("b", {}, title),
    Boolean(detail) && html("code", { class: "muted" }, detail),
    stage.timing === "ingestion" && tag("at ingestion"),
    stage.stored && tag("stored", "good"),
    isRepeat && tag("shared, as above"),
  );
  const inputs = isRepeat ? [] : stage.inputs.map((input) => branch(chosen, input, drawn));
  return html("li", {}, box, inputs.length > 0 && html("ul", {}, ...inputs));
}

/**
 * @param {Variant} variant
 * @returns {[name: string, content: unknown]}
 */
function open(variant) {
  const [name, content] =
    typeof variant === "string" ? [variant] : (Object.entries(variant)[0] ?? [""]);
  return [name.replaceAll("_", " "), content];
}

/** @param {unknown} variant */
const nameOf = (variant) => open(/** @type {Variant} */ (variant))[0];

/** @param {Variant | undefined} summary */
function gridOf(summary = "") {
  const [source, offer] = open(summary);
  return source === "grid" ? /** @type {{grid: string}} */ (offer).grid : "";
}

/**
 * @param {Stage} stage
 * @param {Variant} node
 * @returns {Description}
 */
function describeStage({ operator }, node) {
  const [name, content] = open(operator);
  switch (name) {
    case "exact":
      return describeNode(node);
    case "estimate": {
      const [title, detail = ""] = describeNode(node);
      const { error } = /** @type {{error: number}} */ (content);
      return [
        `${title}, from a summary`,
        `${detail} ${error > 0 ? `within ${percent(error)}` : ""}`,
      ];
    }
    case "build": {
      const [source, summary] = open(/** @type {Variant} */ (content));
      const kind =
        source === "grid" ? /** @type {{kind: string}} */ (summary).kind : nameOf(summary);
      return [`build ${kind}`, gridOf(/** @type {Variant} */ (content))];
    }
    default:
      return [name];
  }
}

/**
 * @param {Variant} node
 * @returns {Description}
 */
function describeNode(node) {
  const [name, content] = open(node);
  if (typeof content === "string") return [name, content];
  const fields = /** @type {Record<string, unknown>} */ (content ?? {});
  switch (name) {
    case "scan": {
      const matchers = /** @type {Matcher[]} */ (fields.matchers);
      const each = matchers.map((own) => labelName(own.name) + own.op + JSON.stringify(own.value));
      return [name, `{${each.join(", ")}}`];
    }
    case "aggregate":
      return [nameOf(fields.intent), describeReduction(/** @type {Variant} */ (fields.reduction))];
    case "binary":
    case "join":
      return [name, nameOf(/** @type {{op: Variant}} */ (fields.operation).op)];
    case "map": {
      const [kind, inner] = open(/** @type {Variant} */ (fields.function));
      return [name, typeof inner === "string" ? inner : kind];
    }
    case "set":
      return [nameOf(fields.op)];
    case "distribution":
      return [`histogram ${nameOf(fields.statistic)}`];
    case "resample":
      return ["subquery", `every ${duration(Number(fields.interval) / 1000)}`];
    default:
      return [name];
  }
}

/** @param {Variant} reduction */
function describeReduction(reduction) {
  const [name, content] = open(reduction);
  if (Array.isArray(content)) return `${name} (${content.join(", ")})`;
  const { width, offset } = /** @type {Window} */ (content);
  return `${name}, over ${duration(width / 1000)}${offset ? ` offset ${duration(offset / 1000)}` : ""}`;
}
