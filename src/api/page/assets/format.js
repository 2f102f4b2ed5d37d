// Numbers and times, to text and back.

const UNIT_SECONDS = { y: 31536000, w: 604800, d: 86400, h: 3600, m: 60, s: 1, ms: 0.001 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|[ywdhms])/g;
const PREFIXES = ["", "k", "M", "G", "T", "P"];
const USUAL_DIGITS = 4;
/** With more, a number is easier to read in full than with a prefix. */
const MOST_PREFIXED_DIGITS = 6;
const MOMENT =
  /^(?:(\d{4}-\d\d-\d\d)(?:[ T]+|$))?(?:(\d\d?):(\d\d)(:\d\d)?(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?$/i;

/**
 * @param {number | null | undefined} value
 * @param {number} digits
 */
export function number(value, digits = USUAL_DIGITS) {
  if (value === null || value === undefined || Number.isNaN(value)) return "–";
  const maximumSignificantDigits = Math.min(Math.max(digits, 1), 17);
  const size = Math.abs(Number(value.toPrecision(maximumSignificantDigits)));
  if (size !== 0 && (size < 1e-4 || size >= 1e18)) {
    return value.toLocaleString("en", { notation: "scientific", maximumSignificantDigits });
  }
  if (size >= 1e4 && digits > MOST_PREFIXED_DIGITS) {
    const fraction = digits - Math.ceil(Math.log10(size));
    return value.toLocaleString("en", { maximumFractionDigits: Math.max(fraction, 0) });
  }
  const power = size < 1e4 ? 0 : Math.floor(Math.log10(size) / 3);
  const scaled = (value + 0) / 1000 ** power;
  return scaled.toLocaleString("en", { maximumSignificantDigits }) + (PREFIXES[power] ?? "");
}

/**
 * Enough digits to follow a value as it moves between these two.
 * @param {number} least
 * @param {number} most
 */
export function digitsBetween(least, most) {
  const ratio = Math.max(Math.abs(least), Math.abs(most)) / (most - least);
  // Past a trillion, the difference is rounding.
  return ratio < 1e12 ? Math.max(Math.ceil(Math.log10(ratio)) + 3, USUAL_DIGITS) : USUAL_DIGITS;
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

/**
 * Reads a local date, a time or both. A time alone is the last one that has passed.
 * @param {string} text
 * @returns {number | undefined} Unix seconds.
 */
export function parseMoment(text) {
  const [, date, hours, minutes = "00", seconds = ":00", zone = ""] = MOMENT.exec(text) ?? [];
  if (date === undefined && hours === undefined) return undefined;
  const day = date ?? moment(Date.now() / 1000).slice(0, 10);
  // Date would take 31 February for a day in March.
  if (new Date(day).getUTCDate() !== Number(day.slice(8))) return undefined;
  const time = new Date(`${day}T${(hours ?? "").padStart(2, "0")}:${minutes}${seconds}${zone}`);
  if (date === undefined && time.getTime() > Date.now()) time.setDate(time.getDate() - 1);
  return Number.isNaN(time.getTime()) ? undefined : time.getTime() / 1000;
}

/** @param {number} seconds Roughly, in its largest unit. */
export function ago(seconds) {
  const [unit, size] = Object.entries(UNIT_SECONDS).find(
    ([name, own]) => name !== "w" && own <= Math.max(seconds, 1),
  ) ?? ["s", 1];
  return `${Math.max(Math.floor(seconds / size), 0)}${unit} ago`;
}

/** @param {number} time In Unix seconds. */
export const since = (time) => ago(Date.now() / 1000 - time);

/** @type {(shown: number, all: number) => string} */
export const partOf = (shown, all) =>
  shown < all ? `${count(shown)} of ${count(all)}` : count(all);
