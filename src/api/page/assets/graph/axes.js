// Where a graph's ticks go, and what they say.

import { moment, number } from "../format.js";

/** @typedef {{at: number, text: string}} Tick */

const DAY = 86400;
const TIME_STEPS = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

/**
 * Round values, of which the first and the last enclose the data.
 * @param {number} least
 * @param {number} most
 * @returns {Tick[]}
 */
export function valueTicks(least, most) {
  const size = Math.max(Math.abs(least), Math.abs(most));
  // A line that is flat, but for rounding, goes in the middle.
  const margin = most / 2 - least / 2 <= size * 1e-9 ? size / 10 || 1 : 0;
  const [low, high] = [least - margin, most + margin];
  const rough = high / 5 - low / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 2.5, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  const digits = Math.ceil(Math.log10((size + step) / step)) + 2;
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => {
    const at = (first + index) * step;
    return { at, text: number(at, digits) };
  });
}

/**
 * Round local times.
 * @param {number} start
 * @param {number} end
 * @param {number} room For how many there is room.
 * @returns {Tick[]}
 */
export function timeTicks(start, end, room) {
  const rough = (end - start) / Math.max(room, 1);
  const step = TIME_STEPS.find((own) => own >= rough) ?? Math.ceil(rough / DAY) * DAY;
  const offset = new Date(end * 1000).getTimezoneOffset() * 60;
  const ticks = [];
  for (let at = Math.ceil((start - offset) / step) * step + offset; at <= end; at += step) {
    const [date = "", time = ""] = moment(at).split(" ");
    const isDate = step >= DAY || time === "00:00:00";
    ticks.push({ at, text: isDate ? date : time.slice(0, step < 60 ? 8 : 5) });
  }
  return ticks;
}
