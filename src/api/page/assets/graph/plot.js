// The frame of every graph: axes, a cursor for the pointer and the arrow keys, and zooming.

import { html, svg } from "../dom.js";
import { duration, moment } from "../format.js";
import { go } from "../state.js";
import { timeTicks } from "./axes.js";

/** @import { Tick } from "./axes.js" */
/** @typedef {{x: (index: number) => number, y: (value: number) => number}} Scales */
/**
 * What a plot shows.
 * @typedef {object} Drawing
 * @property {Tick[]} ticks The first is at the bottom and the last at the top.
 * @property {(scales: Scales) => SVGElement[]} shapes
 * @property {(scales: Scales, index: number, height?: number) => Reading} read At one of the
 *   times. `height` is the value that the pointer is at, unless a key has moved the cursor.
 */
/** @typedef {{start: number, end: number}} Span */
/** @typedef {{marks: SVGElement[], rows: HTMLElement[]}} Reading */

const MARGIN = { top: 16, right: 28, bottom: 30 };
const CHARACTER_WIDTH = 7;
const TIME_TICK_WIDTH = 110;
/** In pixels. A hand that presses moves a little too. */
const SHORTEST_DRAG = 12;

export class Plot {
  element = html("figure", {
    class: "graph",
    tabindex: 0,
    "aria-label": "Graph. The arrow keys read its values, and dragging zooms in.",
  });
  #overlay = svg("g");
  #tooltip = html("div", { class: "tooltip", "aria-live": "polite", hidden: "" });
  #drawing;
  #times;
  #shaded;
  #start;
  #end;
  /** The indexes of the times that the cursor is on and that a drag began on, or -1. */
  #cursor = -1;
  #anchor = -1;
  #area = { left: 0, right: 0, top: 0, bottom: 0, low: 0, high: 1 };
  /** @type {Scales} */
  #scales = {
    x: (index) => this.#x(this.#times[index] ?? 0),
    y: (value) => {
      const { top, bottom, low, high } = this.#area;
      return top + ((high - value) / (high - low)) * (bottom - top);
    },
  };

  /**
   * @param {Drawing} drawing
   * @param {number[]} times Rising, and at least two.
   * @param {Span[]} shaded
   */
  constructor(drawing, times, shaded) {
    this.#drawing = drawing;
    this.#times = times;
    this.#shaded = shaded;
    this.#start = times[0] ?? 0;
    this.#end = times.at(-1) ?? 0;
    new ResizeObserver(() => {
      this.show(this.#drawing);
    }).observe(this.element);
    this.#listen();
  }

  /** @param {Drawing} drawing */
  show(drawing) {
    this.#drawing = drawing;
    const { ticks } = drawing;
    this.#area = {
      left: 22 + CHARACTER_WIDTH * Math.max(...ticks.map(({ text }) => text.length)),
      right: this.element.clientWidth - MARGIN.right,
      top: MARGIN.top,
      bottom: this.element.clientHeight - MARGIN.bottom,
      low: ticks[0]?.at ?? 0,
      high: ticks.at(-1)?.at ?? 1,
    };
    const shapes = svg("g", { class: "shapes" }, ...drawing.shapes(this.#scales));
    const layers = [this.#shades(), ...this.#axes(), shapes, this.#overlay];
    const picture = svg("svg", { "aria-hidden": "true" }, ...layers);
    this.element.replaceChildren(picture, this.#tooltip);
    this.#point(-1);
  }

  /** @param {number} time */
  #x(time) {
    const { left, right } = this.#area;
    return left + ((time - this.#start) / (this.#end - this.#start)) * (right - left);
  }

  #shades() {
    // A plot that has left the page has no size.
    const [y, height] = [this.#area.top, Math.max(this.#area.bottom - this.#area.top, 0)];
    const shades = this.#shaded.map(({ start, end }) => {
      const [x, right] = [this.#x(Math.max(start, this.#start)), this.#x(Math.min(end, this.#end))];
      return svg("rect", { x, width: Math.max(right - x, 0), y, height });
    });
    return svg("g", { class: "shades" }, ...shades);
  }

  #axes() {
    const { left, right, bottom } = this.#area;
    const levels = this.#drawing.ticks.flatMap(({ at, text }) => {
      const y = this.#scales.y(at);
      return [
        svg("line", { x1: left, x2: right, y1: y, y2: y }),
        svg("text", { x: left - 10, y: y + 4, "text-anchor": "end" }, text),
      ];
    });
    const room = (right - left) / TIME_TICK_WIDTH + 1;
    const times = timeTicks(this.#start, this.#end, room).map(({ at, text }) =>
      svg("text", { x: this.#x(at), y: bottom + 20, "text-anchor": "middle" }, text),
    );
    return [...levels, ...times];
  }

  /**
   * @param {PointerEvent} event
   * @returns {[index: number, height: number]}
   */
  #under({ clientX, clientY }) {
    const corner = this.element.getBoundingClientRect();
    const distances = this.#times.map((time) => Math.abs(this.#x(time) - clientX + corner.left));
    const { top, bottom, low, high } = this.#area;
    const share = (clientY - corner.top - top) / (bottom - top);
    return [distances.lastIndexOf(Math.min(...distances)), high - share * (high - low)];
  }

  #listen() {
    const leave = () => {
      this.#anchor = -1;
      this.#point(-1);
    };
    this.element.addEventListener("blur", leave);
    this.element.addEventListener("pointercancel", leave);
    this.element.addEventListener("pointerleave", ({ pointerType }) => {
      // A finger leaves as soon as it has tapped.
      if (pointerType === "mouse") leave();
    });
    this.element.addEventListener("pointermove", (event) => {
      this.#point(...this.#under(event));
    });
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.element.setPointerCapture(event.pointerId);
      [this.#anchor] = this.#under(event);
    });
    this.element.addEventListener("pointerup", (event) => {
      const [anchor, [index, height]] = [this.#anchor, this.#under(event)];
      this.#anchor = -1;
      this.#point(index, height);
      if (anchor >= 0) this.#zoom(this.#times[anchor] ?? 0, this.#times[index] ?? 0);
    });
    this.element.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key !== "ArrowLeft" && key !== "ArrowRight") return;
      const move = (key === "ArrowLeft" ? -1 : 1) * (shiftKey ? 10 : 1);
      const last = this.#times.length - 1;
      this.#point(this.#cursor < 0 ? last : Math.min(Math.max(this.#cursor + move, 0), last));
    });
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #zoom(from, to) {
    if (Math.abs(this.#x(to) - this.#x(from)) < SHORTEST_DRAG) return;
    go({ range: duration(Math.abs(to - from)), end: String(Math.max(from, to)) });
  }

  /**
   * @param {number} index
   * @param {number} [height]
   */
  #point(index, height) {
    this.#cursor = index;
    this.#tooltip.hidden = index < 0;
    this.#overlay.replaceChildren();
    if (index < 0) return;
    const { top, bottom } = this.#area;
    const x = this.#scales.x(index);
    const from = this.#anchor < 0 ? x : this.#scales.x(this.#anchor);
    const dragged = { x: Math.min(x, from), width: Math.abs(x - from) };
    const { marks, rows } = this.#drawing.read(this.#scales, index, height);
    this.#overlay.append(
      svg("rect", { class: "selection", ...dragged, y: top, height: bottom - top }),
      svg("line", { class: "cursor", x1: x, x2: x, y1: top, y2: bottom }),
      ...marks,
    );
    this.#tooltip.replaceChildren(html("b", {}, moment(this.#times[index] ?? 0)), ...rows);
    const width = this.element.clientWidth;
    this.#tooltip.style.left = x < width / 2 ? `${x + 14}px` : "";
    this.#tooltip.style.right = x < width / 2 ? "" : `${width - x + 14}px`;
  }
}
