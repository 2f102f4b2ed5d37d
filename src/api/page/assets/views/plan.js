// How an answer came about: in a sentence, as a tree, and beside the alternatives that lost.

import { call } from "../api.js";
import { html, remark, table, tag, titled } from "../dom.js";
import { elapsed, percent } from "../format.js";
import { errorText } from "./answer.js";
import { describeNode, open, variantName } from "./nodes.js";

/** @import { Achieved, Parameters } from "../api.js" */
/** @import { Description, Variant } from "./nodes.js" */
/**
 * @typedef {object} Stage
 * @property {number} node
 * @property {Variant} operator
 * @property {number[]} inputs
 * @property {"ingestion" | "query" | null} timing
 * @property {boolean} stored
 */
/**
 * @typedef {{expr: string, kind: string, summary?: Variant, cost: number, guarantee: string,
 *   reason?: string}} Candidate
 */
/**
 * @typedef {object} Explanation
 * @property {{dag: {nodes: Variant[]}, stages: Stage[], cost: number}} chosen
 * @property {Candidate[]} candidates
 * @property {string} why
 */

/** @type {(parameters: Parameters, signal: AbortSignal) => Promise<Explanation>} */
export const explain = async (parameters, signal) =>
  /** @type {Explanation} */ ((await call("POST", "explain", parameters, signal)).data);

/**
 * @param {Explanation} explanation From just before the query ran.
 * @param {Achieved} achieved
 * @param {Parameters} parameters
 * @param {AbortSignal} signal
 */
export async function plan(explanation, achieved, parameters, signal) {
  const { candidates } = explanation;
  const winners = candidates.filter((own) => own.summary && own.reason === undefined);
  // A summary that was chosen may have missed its bound. Then the exact plan is what ran.
  const ranExactly = achieved.kinds.length === 0 && winners.length > 0;
  const { chosen } = ranExactly
    ? await explain({ ...parameters, summaries: "off" }, signal)
    : explanation;
  const tree = html("ul", { class: "tree" }, branch(chosen, chosen.stages.length - 1, new Set()));
  const rows = candidates.map((own) => [
    html("code", {}, own.expr),
    method(own),
    elapsed(own.cost / 1e9),
    own.guarantee,
    own.reason === undefined ? tag("chosen", "good") : html("span", { class: "muted" }, own.reason),
  ]);
  const weighed = html(
    "details",
    {},
    html("summary", {}, "What the planner weighed"),
    table(["Expression", "Method", "#Estimated CPU", "Guarantee", "Outcome"], rows),
  );
  const why = remark(sentence(achieved, explanation.why, winners));
  why.classList.add("why");
  return [titled("Plan", why, tree, rows.length > 0 && weighed)];
}

/**
 * The answer says what was used, and the explanation only why.
 * @param {Achieved} achieved
 * @param {string} why
 * @param {Candidate[]} winners
 */
function sentence(achieved, why, winners) {
  const { kinds, summarised } = achieved;
  const error = achieved.bound === 0 ? "exactly" : errorText(achieved);
  if (kinds.length > 0) {
    const names = kinds.join(" and ");
    if (summarised === 0)
      return `Answered ${error}, by ${names}, built for this query from raw samples.`;
    const isCached = why.startsWith("The result cache");
    const source = isCached ? "results kept from earlier queries" : `stored summaries (${names})`;
    return `Answered ${error}, with ${source} standing in for ${percent(summarised)} of the samples.`;
  }
  const because =
    /^Raw samples will answer, because (.*)\.$/s.exec(why)?.[1] ??
    (winners.length > 0
      ? "the chosen summary could not show the accuracy for these values"
      : "the kept results had just been outdated");
  return `Answered exactly, from raw samples, because ${because}.`;
}

/** @param {Variant | undefined} summary */
function offerOf(summary = "") {
  const [source, offer] = open(summary);
  return source === "grid" ? /** @type {{grid: string, covered: number}} */ (offer) : undefined;
}

/** @param {Candidate} candidate */
function method(candidate) {
  const offer = offerOf(candidate.summary);
  return html("span", {}, `${candidate.kind} `, html("code", { class: "muted" }, offer?.grid));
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
        source === "grid" ? /** @type {{kind: string}} */ (summary).kind : variantName(summary);
      return [`build ${kind}`, offerOf(/** @type {Variant} */ (content))?.grid];
    }
    default:
      return [name];
  }
}
