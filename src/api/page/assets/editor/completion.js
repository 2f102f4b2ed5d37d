// What could stand at the cursor: a function, a metric, a label's name or its value.

import { list } from "../api.js";
import { AGGREGATIONS, BEFORE_LABELS, FUNCTIONS, KEYWORDS, STRING } from "../promql.js";
import { labelName, literally, matcher, narrowed, outline, selector } from "../promql.js";

/** @typedef {{name: string, kind: string, insertion: string, to: number}} Candidate */
/** @typedef {Candidate & {from: number}} Completion It replaces the text from `from` to `to`. */
/**
 * The word at the cursor, and the metric whose braces it is in.
 * @typedef {object} Place
 * @property {string} typed Its part before the cursor.
 * @property {string} rest Its part after the cursor.
 * @property {number} from
 * @property {number} to
 * @property {string} following The text after it.
 * @property {string} metric As a selector, or empty.
 */

const MOST_SHOWN = 50;
/** Where there are more, the server searches among them at each keystroke. */
const MOST_FETCHED = 5000;
/** One lookup serves all the keystrokes of a word. */
const REMEMBER_MILLISECONDS = 10_000;

const STRINGS_AND_COMMENTS = new RegExp(`${STRING.source}|#.*\\n`, "g");
const IN_BRACES = /\{[^}]*$/;
const IN_VALUE = /(\w+|·+)\s*(=~|!~|!=|=)\s*("[^"]*|'[^']*|)$/d;
const IN_QUOTED_NAME = /[{(,]\s*("[^"]*)$/;
const IN_LABEL_LIST = new RegExp(`\\b(?:${BEFORE_LABELS.join("|")})\\s*\\([^)]*$`);
const IN_OTHER_TEXT = /["'`#]|\[[^\]]*$/;

/** @type {Map<string, string[]>} */
const remembered = new Map();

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
  const isInBraces = IN_BRACES.test(before.replace(/["'].*/s, ""));
  const wantsLabel = isInBraces || IN_LABEL_LIST.test(before);
  const value = isInBraces ? IN_VALUE.exec(before) : null;
  const opened = value?.[3] ?? (wantsLabel ? IN_QUOTED_NAME.exec(before)?.[1] : undefined);
  if (opened === undefined && IN_OTHER_TEXT.test(before)) return [];

  const place = placeAt(text, cursor, opened, isInBraces);
  if (value) {
    const label = text.slice(...(value.indices?.[1] ?? [])).replaceAll(/^"|"$/g, "");
    return ranked(await values(label, value[2] ?? "", place, signal), place);
  }
  const isEager = isAskedFor || (wantsLabel && /[{(,]\s*"?$/.test(before));
  if (/^[\d.]/.test(place.typed) || (place.typed === "" && !isEager)) return [];
  const candidates = await (wantsLabel ? labels(place, signal) : words(place, signal));
  if (isInBraces && opened && place.metric === "") {
    const metrics = await search("__name__", place, signal);
    candidates.push(...described(metrics, "metric", place.to, (name) => JSON.stringify(name)));
  }
  const best = ranked(candidates, place);
  // A word that is finished needs no menu.
  return best.length === 1 && best[0]?.insertion === text.slice(place.from, cursor) ? [] : best;
}

/**
 * @param {string} text
 * @param {number} cursor
 * @param {string | undefined} opened The start of the string that the cursor is in or may begin.
 * @param {boolean} isInBraces
 * @returns {Place}
 */
function placeAt(text, cursor, opened, isInBraces) {
  const start = opened ?? /[\w:.]*$/.exec(text.slice(0, cursor))?.[0] ?? "";
  // A quote further on ends this string only if a matcher or a list can end there.
  const stringEnd = /^([^"'\n]*)["'](?=\s*(?:[,})]|[=!]|$))/;
  const end = opened === "" ? STRING : opened ? stringEnd : /^([\w:.]*)/;
  const found = end.exec(text.slice(cursor));
  const [replaced = "", rest = ""] = found?.index === 0 ? found : [];
  const [from, to] = [cursor - start.length, cursor + replaced.length];
  const metric = isInBraces ? outline(text.slice(0, from)).selectors.at(-1)?.metric : undefined;
  const typed = opened ? start.slice(1) : start;
  return {
    typed,
    rest,
    from,
    to,
    following: text.slice(to),
    metric: metric ? selector(metric.text) : "",
  };
}

/**
 * @param {string} label
 * @param {string} operator
 * @param {Place} place
 * @param {AbortSignal} signal
 */
async function values(label, operator, place, signal) {
  /** @param {string} value */
  const literal = (value) => JSON.stringify(operator.includes("~") ? literally(value) : value);
  return described(await search(label, place, signal), "value", place.to, literal);
}

/**
 * @param {Place} place
 * @param {AbortSignal} signal
 */
async function labels({ metric, to }, signal) {
  const names = await lookUp(undefined, metric, undefined, signal);
  const others = names.filter((name) => name !== "__name__");
  return described(others, "label", to, labelName);
}

/**
 * @param {Place} place
 * @param {AbortSignal} signal
 */
async function words(place, signal) {
  const { to, rest, following } = place;
  const metrics = described(await search("__name__", place, signal), "metric", to, selector);
  // A quoted name goes inside the braces that follow it.
  for (const own of metrics.filter(({ insertion }) => insertion.endsWith("}"))) {
    if (!following.startsWith("{")) break;
    [own.insertion, own.to] = [`${own.insertion.slice(0, -1)}, `, to + 1];
  }
  // A function that is typed in front of its argument must leave that alone.
  const isCall = /^\s*\(/.test(following);
  const end = isCall ? to : to - rest.length;
  return [
    ...metrics,
    ...described(AGGREGATIONS, "aggregation", end, String),
    ...described(FUNCTIONS, "function", end, (name) => (isCall ? name : `${name}(`)),
    ...described(KEYWORDS, "keyword", end, (name) => `${name} `),
  ];
}

/** @type {(names: string[], kind: string, to: number, write: (name: string) => string) => Candidate[]} */
const described = (names, kind, to, write) =>
  names.map((name) => ({ name, kind, to, insertion: write(name) }));

/**
 * The word itself, then names that start with what was typed, and then those that hold it.
 * @param {Candidate[]} candidates
 * @param {Place} place
 */
function ranked(candidates, { typed, rest, from }) {
  const needle = typed.toLowerCase();
  const rank = (/** @type {string} */ name) =>
    name === typed + rest ? 0 : name.toLowerCase().startsWith(needle) ? 1 : 2;
  return candidates
    .filter(({ name }) => name.toLowerCase().includes(needle))
    .sort((a, b) => rank(a.name) - rank(b.name))
    .slice(0, MOST_SHOWN)
    .map((own) => ({ ...own, from }));
}

/**
 * Values of a label, among which are those that fit the word best.
 * @param {string} label
 * @param {Place} place
 * @param {AbortSignal} signal
 */
async function search(label, { typed, rest, metric }, signal) {
  const first = await lookUp(label, metric, MOST_FETCHED, signal);
  if (first.length < MOST_FETCHED || typed === "") return first;
  const word = literally(typed);
  const lookups = [word + literally(rest), `(?i)${word}.*`, `(?i).*${word}.*`].map((pattern) =>
    lookUp(label, narrowed(metric, matcher(label, "=~", pattern)), MOST_SHOWN, signal),
  );
  return [...new Set((await Promise.all(lookups)).flat())];
}

/**
 * @param {string | undefined} label
 * @param {string} match
 * @param {number | undefined} limit
 * @param {AbortSignal} signal
 */
async function lookUp(label, match, limit, signal) {
  const key = JSON.stringify([label, match]);
  let names = remembered.get(key);
  if (!names) {
    names = await list(label, { "match[]": match || undefined, limit }, signal);
    remembered.set(key, names);
    setTimeout(() => remembered.delete(key), REMEMBER_MILLISECONDS);
  }
  return names;
}
