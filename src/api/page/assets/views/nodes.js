// The nodes of a serialised plan, in words.

import { duration } from "../format.js";
import { matcher } from "../promql.js";

/**
 * A serialised enum: its variant's name, alone or as the only key.
 * @typedef {string | Record<string, unknown>} Variant
 */
/** @typedef {{width: number, offset: number}} Window */
/** @typedef {{name: string, op: string, value: string}} Matcher */
/** @typedef {[title: string, detail?: string]} Description */

/**
 * @param {Variant} variant
 * @returns {[name: string, content: unknown]}
 */
export function open(variant) {
  const [name, content] =
    typeof variant === "string" ? [variant] : (Object.entries(variant)[0] ?? [""]);
  return [name.replaceAll("_", " "), content];
}

/** @param {unknown} variant */
export const variantName = (variant) => open(/** @type {Variant} */ (variant))[0];

/**
 * @param {Variant} node
 * @returns {Description}
 */
export function describeNode(node) {
  const [name, content] = open(node);
  if (typeof content === "string") return [name, content];
  const fields = /** @type {Record<string, unknown>} */ (content ?? {});
  switch (name) {
    case "scan": {
      const matchers = /** @type {Matcher[]} */ (fields.matchers);
      const each = matchers.map((own) => matcher(own.name, own.op, own.value));
      return [name, `{${each.join(", ")}}`];
    }
    case "aggregate":
      return [
        variantName(fields.intent),
        describeReduction(/** @type {Variant} */ (fields.reduction)),
      ];
    case "binary":
    case "join":
      return [name, variantName(/** @type {{op: Variant}} */ (fields.operation).op)];
    case "map": {
      const [kind, inner] = open(/** @type {Variant} */ (fields.function));
      return [name, typeof inner === "string" ? inner : kind];
    }
    case "set":
      return [variantName(fields.op)];
    case "distribution":
      return [`histogram ${variantName(fields.statistic)}`];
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
