// Numbers, times and PromQL's literals, to text and back.

const UNIT_SECONDS = { y: 31536000, w: 604800, d: 86400, h: 3600, m: 60, s: 1, ms: 0.001 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|[ywdhms])/g;
const PLAIN_NAME = /^[a-zA-Z_]\w*$/;

/**
 * @param {number | null | undefined} value
 * @param {number} digits
 */
export function number(value, digits = 4) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  const isExtreme = size !== 0 && (size < 1e-4 || size >= 1e15);
  const notation = isExtreme ? "scientific" : size >= 1e4 ? "compact" : "standard";
  const maximumSignificantDigits = Math.min(Math.max(digits, 1), 21);
  return (value + 0).toLocaleString("en", { notation, maximumSignificantDigits });
}

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} share */
export const percent = (share) => `${number(100 * share, 3)}%`;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${number(size / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power] ?? ""}`;
}

/** @param {number} seconds */
export function elapsed(seconds) {
  if (seconds >= 1) return `${number(seconds, 3)} s`;
  return seconds >= 1e-3 ? `${number(seconds * 1e3, 3)} ms` : `${number(seconds * 1e6, 3)} µs`;
}

/** @param {number} seconds As PromQL writes it, in the largest unit that divides it. */
export function duration(seconds) {
  const [unit, size] = Object.entries(UNIT_SECONDS).find(
    ([, own]) => seconds !== 0 && seconds % own === 0,
  ) ?? ["s", 1];
  return `${seconds / size}${unit}`;
}

/** @param {string} text Such as `1h30m`. */
export function parseDuration(text) {
  const parts = [...text.matchAll(DURATION_PART)];
  const units = new Map(Object.entries(UNIT_SECONDS));
  const each = parts.map(([, amount, unit = ""]) => Number(amount) * (units.get(unit) ?? 0));
  const seconds = each.reduce((sum, own) => sum + own, 0);
  const rest = text.replaceAll(DURATION_PART, "").trim();
  if (rest === "" && seconds > 0) return seconds;
  throw new Error(`“${text}” is no range. Write one such as 15m, 6h or 1d12h.`);
}

/** @param {number} seconds As a local date and time, with a space between them. */
export function moment(seconds) {
  const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - offset) * 1000).toISOString().slice(0, 19).replace("T", " ");
}

/** @param {string} name A label's, quoted where PromQL needs that. */
export const labelName = (name) => (PLAIN_NAME.test(name) ? name : JSON.stringify(name));

/** @param {string} name A metric's, as a selector. */
export const selector = (name) =>
  PLAIN_NAME.test(name.replaceAll(":", "_")) ? name : `{${JSON.stringify(name)}}`;
