// Just enough of PromQL to find the names in a text, even an unfinished one, and to write selectors.

/** @typedef {{from: number, to: number}} Span */
/** @typedef {Span & {text: string}} Token A string's text has no quotes. */
/** @typedef {{name: Token, op: string, value: Token}} Matcher */
/** @typedef {Span & {metric?: Token, matchers: Matcher[], window?: Token}} Selector */

/** @param {string} text */
const words = (text) => text.split(/\s+/);

export const AGGREGATIONS = words(`approx_top_k avg bottomk count count_values frequency_entropy
  frequency_l2 group max min quantile stddev stdvar sum topk`);

export const FUNCTIONS = words(`abs absent absent_over_time acos acosh approx_top_k_over_time asin
  asinh atan atanh avg_over_time ceil changes clamp clamp_max clamp_min cos cosh count_over_time
  day_of_month day_of_week day_of_year days_in_month deg delta deriv distinct_over_time
  entropy_over_time exp floor histogram_avg histogram_count histogram_fraction histogram_quantile
  histogram_stddev histogram_stdvar histogram_sum hour idelta increase irate l2_over_time label_join
  label_replace last_over_time ln log10 log2 max_over_time min_over_time minute month pi
  predict_linear present_over_time quantile_over_time rad rate resets round scalar sgn sin sinh sort
  sort_desc sqrt stddev_over_time stdvar_over_time sum_over_time tan tanh time timestamp vector
  year`);

export const BEFORE_LABELS = words("by group_left group_right ignoring on without");
export const KEYWORDS = [...words("and atan2 bool offset or unless"), ...BEFORE_LABELS];
const MODIFIERS = words("anchored smoothed");

export const STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`/;
const TOKEN = new RegExp(`#.*|${STRING.source}|\\[[^\\]]*\\]|[\\w:.]+|[=!][=~]|\\S`, "g");
const PLAIN_NAME = /^[a-zA-Z_]\w*$/;
const NUMBER = /^([\d.]|(inf|nan)$)/i;

/** @param {string} name A label's, quoted where PromQL needs that. */
export const labelName = (name) => (PLAIN_NAME.test(name) ? name : JSON.stringify(name));

/** @param {string} name A metric's, as a selector. */
export const selector = (name) =>
  PLAIN_NAME.test(name.replaceAll(":", "_")) ? name : `{${JSON.stringify(name)}}`;

/** @type {(name: string, op: string, value: string) => string} */
export const matcher = (name, op, value) => labelName(name) + op + JSON.stringify(value);

/** @param {string} text As a regex that matches just that. */
export const literally = (text) => text.replaceAll(/[\\.+*?()|[\]{}^$]/g, "\\$&");

/**
 * A selector with more matchers.
 * @param {string} text It may be empty.
 * @param {string[]} matchers
 */
export function narrowed(text, ...matchers) {
  const brace = tokens(text).find((token) => token.text === "{");
  if (!brace) return `${text.trim()}{${matchers.join(", ")}}`;
  const own = text.slice(brace.to).replace(/,?\s*\}\s*$/, "");
  return `${text.slice(0, brace.to)}${[own, ...matchers].filter(Boolean).join(", ")}}`;
}

/** With this matcher, as in Grafana, a query does not count as a use of its metrics. */
export const UNCOUNTED = '__ignore_usage__=""';

/**
 * @param {string} text
 * @returns {Token[]} Strings keep their quotes.
 */
export const tokens = (text) =>
  [...text.matchAll(TOKEN)]
    .filter(([own]) => !own.startsWith("#"))
    .map(({ 0: own, index }) => ({ text: own, from: index, to: index + own.length }));

/** @param {Token} token Only the escapes of quotes and backslashes are read. */
function unquoted(token) {
  if (!/^["'`]./s.test(token.text)) return token;
  const inner = token.text.slice(1, -1);
  return { ...token, text: token.text[0] === "`" ? inner : inner.replaceAll(/\\(["'\\])/g, "$1") };
}

/**
 * The selectors in a query, and the labels that it groups `by`.
 * @param {string} text
 */
export function outline(text) {
  const rest = tokens(text).reverse();
  const next = () => rest.at(-1)?.text ?? "";
  /** Takes an opening bracket, and the comma-separated items up to its end. */
  const items = (/** @type {string} */ closing) => {
    const all = /** @type {Token[][]} */ ([[]]);
    let token = rest.pop();
    while ((token = rest.pop()) && token.text !== closing) {
      if (token.text === ",") all.push([]);
      else all.at(-1)?.push(unquoted(token));
    }
    return { all, to: token?.to ?? text.length };
  };
  const selectors = /** @type {Selector[]} */ ([]);
  const groupings = /** @type {Token[]} */ ([]);
  for (let first; (first = rest.at(-1));) {
    const name = first.text === "{" ? undefined : rest.pop();
    const word = name?.text.toLowerCase() ?? "";
    if (BEFORE_LABELS.includes(word) && next() === "(") {
      const labels = items(")").all.flat();
      if (word === "by") groupings.push(...labels);
    } else if (!name || (isMetric(word) && !["(", "by", "without"].includes(next()))) {
      const { all, to } = next() === "{" ? items("}") : { all: [], to: first.to };
      const matchers = all.flatMap(([name, op, value]) =>
        name && op && value ? [{ name, op: op.text, value }] : [],
      );
      const isQuoted = (/** @type {Token[]} */ [only, more]) =>
        only !== undefined && !more && only.to - only.from > only.text.length;
      const named = matchers.find((own) => own.name.text === "__name__" && own.op === "=");
      selectors.push({
        from: first.from,
        to,
        metric: name ?? all.find(isQuoted)?.[0] ?? named?.value,
        matchers: matchers.filter((own) => own !== named),
        window: /^\[[^:]*\]$/.test(next()) ? rest.pop() : undefined,
      });
    }
  }
  return { selectors, groupings };
}

/** @param {string} word */
const isMetric = (word) =>
  /^[\w:]/.test(word) &&
  !NUMBER.test(word) &&
  ![...KEYWORDS, ...AGGREGATIONS, ...MODIFIERS].includes(word);

/**
 * The token that a syntax error names by line and column. The server counts columns in bytes.
 * @param {string} text
 * @param {string} message
 * @returns {Token | undefined}
 */
export function faultIn(text, message) {
  const [, line, column] = /(\d+):(\d+): parse error/.exec(message) ?? [];
  if (line === undefined) return undefined;
  const lines = text.split("\n").slice(0, Number(line));
  const bytes = new TextEncoder().encode(lines.pop()).subarray(0, Number(column) - 1);
  const at = [...lines, new TextDecoder().decode(bytes)].join("\n").length;
  const all = tokens(text);
  return all.find(({ to }) => to > at) ?? all.at(-1);
}
