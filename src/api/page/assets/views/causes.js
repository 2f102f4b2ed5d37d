// Why a query finds nothing: the name that is unknown, and the nearest one that is known.

import { call, instant, list, messageOf } from "../api.js";
import { codeLink, notice, pointingAt } from "../dom.js";
import { duration, parseDuration } from "../format.js";
import { AGGREGATIONS, FUNCTIONS, UNCOUNTED, faultIn, labelName } from "../promql.js";
import { matcher, narrowed, outline, selector, tokens } from "../promql.js";

/** @import { Labels } from "../dom.js" */
/** @import { Selector, Token } from "../promql.js" */
/**
 * @typedef {object} Case
 * @property {string} text The query.
 * @property {(text: string) => string} linkTo The link that runs a corrected one.
 * @property {{start: number, end: number}} range
 * @property {AbortSignal} signal
 */

const MOST_SELECTORS = 8;
/** Past so many names, a misspelt one is still named, but the nearest may be missed. */
const MOST_NAMES = 50_000;
/** How long a series is current after its last sample, unless the server is told otherwise. */
const LOOKBACK = 300;
/** How far back to look for the samples that show a series' interval. */
const CADENCE_WINDOW = "6h";
const NEEDS_TWO_SAMPLES = /\b(i?rate|increase|i?delta|deriv|predict_linear)\s*\(\s*$/;

/**
 * The name that takes the fewest edits to reach, unless that is most of the word.
 * @param {string} word
 * @param {string[]} names
 */
export function nearest(word, names) {
  let [best, least] = [/** @type {string | undefined} */ (undefined), word.length / 2 + 1];
  for (const name of names) {
    if (Math.abs(name.length - word.length) > least) continue;
    // Between equals, the word is likelier to be unfinished.
    const own = edits(word.toLowerCase(), name.toLowerCase()) - (name.startsWith(word) ? 0.5 : 0);
    if (own < least) [best, least] = [name, own];
  }
  return best;
}

/**
 * Insertions, deletions, replacements and swaps of neighbours.
 * @param {string} a
 * @param {string} b
 */
function edits(a, b) {
  let older = /** @type {number[]} */ ([]);
  let above = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const isSwap = i > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const replaced = (above[j - 1] ?? 0) + Number(a[i - 1] !== b[j - 1]);
      const other = Math.min(above[j] ?? 0, row[j - 1] ?? 0, isSwap ? (older[j - 2] ?? 0) : i + j);
      row.push(Math.min(replaced, other + 1));
    }
    [older, above] = [above, row];
  }
  return above.at(-1) ?? 0;
}

/**
 * @param {Pick<Case, "text" | "linkTo">} query
 * @param {import("../promql.js").Span} span
 * @param {string | undefined} better What to write there.
 */
function suggestion({ text, linkTo }, { from, to }, better) {
  if (better === undefined) return [];
  const corrected = text.slice(0, from) + better + text.slice(to);
  return [" Did you mean ", codeLink(better, linkTo(corrected)), "?"];
}

/** @type {(query: Case, token: Token, claim: string, better?: string) => HTMLElement} */
function cause(query, token, claim, better) {
  const above = query.text.slice(0, token.from).split("\n");
  const place = `Line ${above.length}, column ${(above.at(-1)?.length ?? 0) + 1}`;
  return pointingAt(token, notice("warn", place, claim, ...suggestion(query, token, better)));
}

/**
 * The server's refusal, which points at the place of a syntax error.
 * @param {Pick<Case, "text" | "linkTo">} query
 * @param {unknown} error
 */
export function refusal(query, error) {
  const message = messageOf(error).replace(/^invalid parameter "(query|match\[\])": /, "");
  const fault = faultIn(query.text, message);
  const isFunction = fault && message.includes("unknown function");
  const better = isFunction ? nearest(fault.text, [...FUNCTIONS, ...AGGREGATIONS]) : undefined;
  const more = fault && better ? [".", ...suggestion(query, fault, better)] : [];
  return pointingAt(fault, notice("bad", "Error", message, ...more));
}

/** @param {Case} query One whose answer is empty. */
export async function causesOfNothing(query) {
  const selectors = outline(query.text).selectors.slice(0, MOST_SELECTORS);
  const each = selectors.map(async (own) => (await misspelt(query, own)) ?? unsampled(query, own));
  // A lookup that fails explains nothing, and the answer stands without it.
  const found = await Promise.all(each.map((own) => own.catch(() => undefined)));
  return found.filter((own) => own !== undefined);
}

/**
 * Labels that a query groups by, and that none of its series has.
 * @param {Case} query
 * @param {Labels[]} answered
 */
export async function unknownGroupings(query, answered) {
  const { selectors, groupings } = outline(query.text);
  // Functions such as `label_replace` make the labels that they name in strings.
  const strings = new Set(tokens(query.text).map(({ text }) => text.slice(1, -1)));
  const absent = groupings.filter(
    ({ text }) =>
      !strings.has(text) && !["le", "item"].includes(text) && !answered.some((own) => text in own),
  );
  if (absent.length === 0 || selectors.length === 0) return [];
  const match = selectors.map(({ from, to }) => query.text.slice(from, to));
  const known = await list(undefined, { "match[]": match }, query.signal).catch(() => undefined);
  return absent.flatMap((token) =>
    !known || known.includes(token.text) ? [] : [unknownLabel(query, token, "these series", known)],
  );
}

/** @type {(query: Case, token: Token, owner: string, known: string[]) => HTMLElement} */
function unknownLabel(query, token, owner, known) {
  const better = nearest(token.text, known);
  const claim = `There is no label “${token.text}” on ${owner}.`;
  return cause(query, token, claim, better && labelName(better));
}

/**
 * @param {Case} query
 * @param {Selector} own
 */
async function misspelt(query, { metric, matchers }) {
  /** @type {(label: string | undefined, match?: string, limit?: number) => Promise<string[]>} */
  const known = (label, match, limit = MOST_NAMES) =>
    list(label, { "match[]": match, limit }, query.signal);
  const scope = metric && selector(metric.text);
  if (metric && (await known("__name__", scope, 1)).length === 0) {
    const better = nearest(metric.text, await known("__name__"));
    const isQuoted = metric.to - metric.from > metric.text.length;
    const written = better && (isQuoted ? JSON.stringify(better) : selector(better));
    return cause(query, metric, `No metric is named “${metric.text}”.`, written);
  }
  const [owner, labels] = [metric?.text ?? "any series", await known(undefined, scope)];
  for (const { name, op, value } of matchers) {
    if (op.startsWith("!") || value.text === "" || value.text === ".*") continue;
    if (!labels.includes(name.text)) return unknownLabel(query, name, owner, labels);
    const written = query.text.slice(name.from, value.to);
    if ((await known(name.text, narrowed(scope ?? "", written), 1)).length > 0) continue;
    const better = nearest(value.text, await known(name.text, scope));
    const claim = `Nothing matches ${written} on ${owner}.`;
    return cause(query, value, claim, better && JSON.stringify(better));
  }
  return undefined;
}

/**
 * Its names are known, so the cause is their combination, the range or the window.
 * @param {Case} query
 * @param {Selector} own
 */
async function unsampled(query, { from, to, window }) {
  const { text, range, signal } = query;
  const whole = { from, to, text: text.slice(from, to) };
  const first = async (/** @type {import("../api.js").Parameters} */ times) => {
    const parameters = { "match[]": whole.text, limit: 1, ...times };
    return /** @type {Labels[]} */ ((await call("POST", "series", parameters, signal)).data)[0];
  };
  if (!(await first({}))) return cause(query, whole, "No series has all of these labels at once.");
  // With these, the selector looks at another time.
  if (/\boffset\b|@/.test(text)) return undefined;
  const width = window ? parseDuration(window.text.slice(1, -1)) : LOOKBACK;
  const example = await first({ start: range.start - width, end: range.end });
  if (!example) {
    return cause(
      query,
      whole,
      `${whole.text} has samples, but none at this time. Try a longer range.`,
    );
  }
  if (!window) return undefined;
  const interval = await intervalOf(example, query);
  const isRate = NEEDS_TWO_SAMPLES.test(text.slice(0, from));
  if (interval === undefined || width >= (isRate ? 2 : 1) * interval) return undefined;
  const need = isRate ? ", and this function needs two" : "";
  const cadence = `These series have a sample every ${duration(interval)}${need}.`;
  const claim = `The window ${window.text} is too short. ${cadence}`;
  return cause(query, window, claim, `[${duration(4 * interval)}]`);
}

/**
 * The usual seconds between two samples of a series.
 * @param {Labels} labels
 * @param {Case} query
 */
async function intervalOf(labels, { range, signal }) {
  const matchers = Object.entries(labels).map(([name, value]) => matcher(name, "=", value));
  const samples = `${narrowed("", ...matchers, UNCOUNTED)}[${CADENCE_WINDOW}]`;
  const [series] = await instant(samples, range.end, signal);
  const times = (series?.values ?? series?.histograms ?? []).map(([time]) => time);
  const gaps = times.slice(1).map((time, index) => time - (times[index] ?? 0));
  const usual = gaps.sort((a, b) => a - b)[Math.floor(gaps.length / 2)];
  return usual === undefined ? undefined : Math.ceil(usual - 0.5) || 1;
}
