// Lines over time, with a cursor for the mouse and the arrow keys, and a legend.

import { timeTicks, valueTicks } from "./axes.js";
import { empty, html, labelSet, present, svg, table } from "./dom.js";
import { duration, moment, number } from "./format.js";
import { go } from "./state.js";

/** @typedef {{start: number, end: number, step: number}} Steps */
/**
 * @typedef {object} Line
 * @property {import("./dom.js").Labels} labels
 * @property {string} colour A class's name.
 * @property {Float64Array} values One for each step, NaN where there is none to draw.
 */

const COLOURS = 10;
const MARGIN = { top: 16, right: 28, bottom: 30 };
const CHARACTER_WIDTH = 7;
const TIME_TICK_WIDTH = 110;
const TOOLTIP_LINES = 10;

/**
 * @param {import("./query.js").Series[]} series
 * @param {Steps} steps
 */
export function graph(series, steps) {
  const lines = series.map(({ metric, values = [] }, index) => {
    const own = new Float64Array((steps.end - steps.start) / steps.step + 1).fill(NaN);
    for (const [time, text] of values)
      own[Math.round((time - steps.start) / steps.step)] = Number(text);
    return { labels: metric, colour: `c${index % COLOURS}`, values: own };
  });
  if (!lines.some(({ values }) => values.some(Number.isFinite))) {
    const hint = "Every value is NaN, infinite or a native histogram. The table shows them.";
    return [empty("Nothing to draw", hint)];
  }
  const plot = new Plot(lines, steps);
  return [plot.element, legend(lines, plot)];
}

class Plot {
  element = html("figure", {
    class: "graph",
    tabindex: 0,
    "aria-label": "Graph. The arrow keys read its values, and dragging zooms in.",
  });
  #overlay = svg("g");
  #tooltip = html("div", { class: "tooltip", "aria-live": "polite", hidden: "" });
  #lines;
  #steps;
  #last;
  /** The steps that the cursor is on and that a drag began on, or -1. */
  #cursor = -1;
  #anchor = -1;
  #left = 0;
  #low = 0;
  #high = 1;
  #width = 0;
  #height = 0;

  /**
   * @param {Line[]} lines
   * @param {Steps} steps
   */
  constructor(lines, steps) {
    this.#lines = lines;
    this.#steps = steps;
    this.#last = (steps.end - steps.start) / steps.step;
    new ResizeObserver(() => {
      this.show(this.#lines);
    }).observe(this.element);
    this.#listen();
  }

  /** @param {Line[]} lines */
  show(lines) {
    this.#lines = lines;
    [this.#width, this.#height] = [this.element.clientWidth, this.element.clientHeight];
    const ranges = lines.map(({ values }) => statistics(values)).filter((own) => own !== undefined);
    const ticks =
      ranges.length === 0
        ? valueTicks(0, 1)
        : valueTicks(
            Math.min(...ranges.map((own) => own.least)),
            Math.max(...ranges.map((own) => own.most)),
          );
    [this.#low, this.#high] = [ticks[0]?.at ?? 0, ticks.at(-1)?.at ?? 1];
    this.#left = 26 + CHARACTER_WIDTH * Math.max(...ticks.map(({ text }) => text.length));
    const paths = lines.flatMap((line) => this.#paths(line));
    const drawing = svg(
      "svg",
      { "aria-hidden": "true" },
      ...this.#axes(ticks),
      ...paths,
      this.#overlay,
    );
    this.element.replaceChildren(drawing, this.#tooltip);
  }

  /** @param {number} index A step's, which may be a fraction. */
  #x(index) {
    return this.#left + (index / this.#last) * (this.#width - MARGIN.right - this.#left);
  }

  /** @param {number} value */
  #y(value) {
    const share = (this.#high - value) / (this.#high - this.#low);
    return MARGIN.top + share * (this.#height - MARGIN.top - MARGIN.bottom);
  }

  /** @param {import("./axes.js").Tick[]} ticks */
  #axes(ticks) {
    const { start, end, step } = this.#steps;
    const levels = ticks.flatMap(({ at, text }) => [
      svg("line", { x1: this.#left, x2: this.#x(this.#last), y1: this.#y(at), y2: this.#y(at) }),
      svg("text", { x: this.#left - 10, y: this.#y(at) + 4, "text-anchor": "end" }, text),
    ]);
    const times = timeTicks(start, end, this.#width / TIME_TICK_WIDTH).map(({ at, text }) => {
      const x = this.#x((at - start) / step);
      return svg("text", { x, y: this.#height - 10, "text-anchor": "middle" }, text);
    });
    return [...levels, ...times];
  }

  /** @param {Line} line A gap breaks it, and a value between two gaps is a dot. */
  #paths({ values, colour }) {
    let [strokes, dots] = ["", ""];
    for (const [index, value] of values.entries()) {
      if (!Number.isFinite(value)) continue;
      const point = `${this.#x(index).toFixed(1)} ${this.#y(value).toFixed(1)}`;
      if (Number.isFinite(values[index - 1])) strokes += `L${point}`;
      else if (Number.isFinite(values[index + 1])) strokes += `M${point}`;
      else dots += `M${point}h0`;
    }
    return present([
      strokes !== "" && svg("path", { class: colour, d: strokes }),
      dots !== "" && svg("path", { class: `${colour} dots`, d: dots }),
    ]);
  }

  #listen() {
    /** @param {PointerEvent} event */
    const indexAt = ({ clientX }) => {
      const x = clientX - this.element.getBoundingClientRect().left;
      return this.#within(Math.round((x - this.#left) / (this.#x(1) - this.#left)));
    };
    const leave = () => {
      this.#anchor = -1;
      this.#point(-1);
    };
    this.element.addEventListener("pointerleave", leave);
    this.element.addEventListener("blur", leave);
    this.element.addEventListener("pointermove", (event) => {
      this.#point(indexAt(event));
    });
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button === 0) this.#anchor = indexAt(event);
    });
    this.element.addEventListener("pointerup", (event) => {
      if (this.#anchor >= 0) this.#zoom(this.#anchor, indexAt(event));
      this.#anchor = -1;
    });
    this.element.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key !== "ArrowLeft" && key !== "ArrowRight") return;
      const move = (key === "ArrowLeft" ? -1 : 1) * (shiftKey ? 10 : 1);
      this.#point(this.#cursor < 0 ? this.#last : this.#within(this.#cursor + move));
    });
  }

  /** @param {number} index */
  #within(index) {
    return Math.min(Math.max(index, 0), this.#last);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #zoom(from, to) {
    const { start, step } = this.#steps;
    if (Math.abs(to - from) < 2) return;
    go({
      range: duration(Math.abs(to - from) * step),
      end: String(start + Math.max(from, to) * step),
    });
  }

  /** @param {number} index */
  #point(index) {
    this.#cursor = index;
    this.#tooltip.hidden = index < 0;
    this.#overlay.replaceChildren();
    if (index < 0) return;
    const x = this.#x(index);
    const [top, bottom] = [this.#y(this.#high), this.#y(this.#low)];
    const readings = this.#lines
      .map((line) => ({ ...line, value: line.values[index] ?? NaN }))
      .filter(({ value }) => Number.isFinite(value))
      .sort((a, b) => b.value - a.value);
    const shown = readings.slice(0, TOOLTIP_LINES);
    const from = this.#anchor < 0 ? x : this.#x(this.#anchor);
    const selection = {
      x: Math.min(x, from),
      width: Math.abs(x - from),
      y: top,
      height: bottom - top,
    };
    this.#overlay.append(
      svg("rect", { class: "selection", ...selection }),
      svg("line", { class: "cursor", x1: x, x2: x, y1: top, y2: bottom }),
      ...shown.map(({ colour, value }) =>
        svg("circle", { class: colour, cx: x, cy: this.#y(value), r: 4 }),
      ),
    );
    const others = readings.length - shown.length;
    this.#tooltip.replaceChildren(
      html("b", {}, moment(this.#steps.start + index * this.#steps.step)),
      ...shown.map((own) => html("p", {}, swatch(own), labelSet(own.labels), number(own.value))),
      ...present([others > 0 && html("p", { class: "muted" }, `and ${others} more`)]),
    );
    const isOnLeft = x < this.#width / 2;
    this.#tooltip.style.left = isOnLeft ? `${x + 14}px` : "";
    this.#tooltip.style.right = isOnLeft ? "" : `${this.#width - x + 14}px`;
  }
}

/** @param {Line} line */
const swatch = ({ colour }) => html("span", { class: `swatch ${colour}` });

/** @param {Float64Array} values */
function statistics(values) {
  const finite = values.filter(Number.isFinite);
  if (finite.length === 0) return undefined;
  return { least: Math.min(...finite), most: Math.max(...finite), last: finite.at(-1) };
}

/**
 * Pressing a series shows it alone, and pressing it again shows all.
 * @param {Line[]} lines
 * @param {Plot} plot
 */
function legend(lines, plot) {
  const entries = lines.map((line) => ({
    line,
    button: html("button", { "aria-pressed": "false" }, swatch(line), labelSet(line.labels)),
  }));
  for (const { line, button } of entries) {
    button.addEventListener("click", () => {
      const isAlone = button.ariaPressed === "false";
      for (const other of entries) {
        other.button.ariaPressed = String(isAlone && other.line === line);
        other.button.closest("tr")?.classList.toggle("off", isAlone && other.line !== line);
      }
      plot.show(isAlone ? [line] : lines);
    });
  }
  const rows = entries.map(({ line, button }) => {
    const own = statistics(line.values);
    return [button, number(own?.least), number(own?.most), number(own?.last)];
  });
  return html("div", { class: "legend" }, table(["Series", "#Min", "#Max", "#Last"], rows));
}
