// What could come next at the cursor: a function, a metric, a label's name or its value.

import { list } from "./api.js";
import { labelName, selector } from "./format.js";

/**
 * @typedef {object} Completion
 * @property {string} name
 * @property {string} kind
 * @property {string} insertion
 * @property {number} from Where the text that it replaces starts.
 * @property {number} overwrites How many characters after the cursor it replaces too.
 */

const MOST_SHOWN = 50;
const MOST_FETCHED = 5000;
/** One lookup serves all the keystrokes of a word. */
const REMEMBER_MILLISECONDS = 10_000;

const AGGREGATIONS = `approx_top_k avg bottomk count count_values frequency_entropy frequency_l2
  group max min quantile stddev stdvar sum topk`.split(/\s+/);

const FUNCTIONS = `abs absent absent_over_time acos acosh approx_top_k_over_time asin asinh atan
  atanh avg_over_time ceil changes clamp clamp_max clamp_min cos cosh count_over_time day_of_month
  day_of_week day_of_year days_in_month deg delta deriv distinct_over_time entropy_over_time exp
  floor histogram_avg histogram_count histogram_fraction histogram_quantile histogram_stddev
  histogram_stdvar histogram_sum hour idelta increase irate l2_over_time label_join label_replace
  last_over_time ln log10 log2 max_over_time min_over_time minute month pi predict_linear
  present_over_time quantile_over_time rad rate resets round scalar sgn sin sinh sort sort_desc
  sqrt stddev_over_time stdvar_over_time sum_over_time tan tanh time timestamp vector
  year`.split(/\s+/);

const KEYWORDS = "and bool by group_left group_right ignoring offset on or unless without".split(
  " ",
);

const STRINGS_AND_COMMENTS = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|#.*\n/g;
const IN_BRACES = /([\w:]*)\s*\{[^}]*$/;
const IN_VALUE = /(\w+)\s*(=~|!~|!=|=)\s*("[^"]*|)$/;
const IN_LABEL_LIST = /\b(?:by|without|on|ignoring|group_left|group_right)\s*\([^)]*$/;
const IN_OTHER_TEXT = /["'`#]|\[[^\]]*$/;

/** @type {{key: string, time: number, names: string[]}} */
let remembered = { key: "", time: 0, names: [] };

/**
 * @param {string} text
 * @param {number} cursor
 * @param {boolean} isAskedFor
 * @param {AbortSignal} signal
 * @returns {Promise<Completion[]>}
 */
export async function complete(text, cursor, isAskedFor, signal) {
  // Finished strings are blanked out, so that brackets in them do not count.
  const before = text
    .slice(0, cursor)
    .replaceAll(STRINGS_AND_COMMENTS, (own) => "·".repeat(own.length));
  const metric = IN_BRACES.exec(before)?.[1];
  const [, label, operator = "", opened = ""] =
    (metric !== undefined && IN_VALUE.exec(before)) || [];
  if (label !== undefined) {
    const overwrites = Number(opened !== "" && text[cursor] === '"');
    const values = await lookUp(label, metric, signal);
    const literal = (/** @type {string} */ value) =>
      JSON.stringify(
        operator.includes("~") ? value.replaceAll(/[\\.+*?()|[\]{}^$]/g, "\\$&") : value,
      );
    const best = ranked(described(values, "value", literal), opened.slice(1));
    return best.map((own) => ({ ...own, from: cursor - opened.length, overwrites }));
  }
  if (IN_OTHER_TEXT.test(before)) return [];

  const word = /[\w:]*$/.exec(before)?.[0] ?? "";
  const wantsLabel = metric !== undefined || IN_LABEL_LIST.test(before);
  const isEager = isAskedFor || (wantsLabel && /[{(,]\s*$/.test(before));
  if (/^\d/.test(word) || (word === "" && !isEager)) return [];
  const candidates = wantsLabel ? await labels(metric, signal) : await words(signal);
  const best = ranked(candidates, word);
  // A word that is finished needs no menu.
  if (best.length === 1 && best[0]?.name === word) return [];
  return best.map((own) => ({ ...own, from: cursor - word.length, overwrites: 0 }));
}

/**
 * @param {string | undefined} metric
 * @param {AbortSignal} signal
 */
async function labels(metric, signal) {
  const names = await lookUp(undefined, metric, signal);
  return described(
    names.filter((name) => name !== "__name__"),
    "label",
    labelName,
  );
}

/** @param {AbortSignal} signal */
async function words(signal) {
  return [
    ...described(await lookUp("__name__", undefined, signal), "metric", selector),
    ...described(AGGREGATIONS, "aggregation", String),
    ...described(FUNCTIONS, "function", (name) => `${name}(`),
    ...described(KEYWORDS, "keyword", (name) => `${name} `),
  ];
}

/**
 * @param {string[]} names
 * @param {string} kind
 * @param {(name: string) => string} write
 */
const described = (names, kind, write) =>
  names.map((name) => ({ name, kind, insertion: write(name) }));

/**
 * Those that are what was typed, those that start with it, and then those that hold it.
 * @param {ReturnType<typeof described>} candidates
 * @param {string} typed
 */
function ranked(candidates, typed) {
  const needle = typed.toLowerCase();
  const rank = (/** @type {string} */ name) =>
    name === typed ? 0 : name.toLowerCase().startsWith(needle) ? 1 : 2;
  return candidates
    .filter(({ name }) => name.toLowerCase().includes(needle))
    .sort((a, b) => rank(a.name) - rank(b.name))
    .slice(0, MOST_SHOWN);
}

/**
 * @param {string | undefined} label
 * @param {string | undefined} metric
 * @param {AbortSignal} signal
 */
async function lookUp(label, metric, signal) {
  const key = JSON.stringify([label, metric]);
  if (key !== remembered.key || Date.now() - remembered.time > REMEMBER_MILLISECONDS) {
    const parameters = { "match[]": metric === "" ? undefined : metric, limit: MOST_FETCHED };
    const names = await list(label, parameters, signal);
    remembered = { key, time: Date.now(), names };
  }
  return remembered.names;
}
