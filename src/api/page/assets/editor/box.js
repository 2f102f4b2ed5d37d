// The query box: it grows with its text, runs on Enter, offers completions and underlines a fault.

import { complete } from "./completion.js";
import { html } from "../dom.js";

/** @import { Completion } from "./completion.js" */

/** @param {HTMLTextAreaElement} box */
export function fitToText(box) {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight + 2}px`;
}

/**
 * A text area cannot style a part of its text, so an invisible copy lies over it.
 * @param {HTMLTextAreaElement} box
 * @param {import("../promql.js").Span[]} spans
 */
export function underline(box, spans) {
  let done = 0;
  const parts = spans
    .toSorted((a, b) => a.from - b.from)
    .flatMap(({ from, to }) => {
      if (from < done) return [];
      const before = box.value.slice(done, from);
      done = to;
      return [before, html("mark", {}, box.value.slice(from, to))];
    });
  box.previousElementSibling?.replaceChildren(...parts, box.value.slice(done));
}

/** @param {HTMLTextAreaElement} box */
export function enhance(box) {
  const menu = new Menu(box);
  const copy = html("div", { class: "copy", "aria-hidden": "true" });
  box.before(copy);
  box.addEventListener("scroll", () => (copy.scrollTop = box.scrollTop));
  addEventListener("resize", () => {
    fitToText(box);
  });
  box.addEventListener("input", () => {
    fitToText(box);
    underline(box, []);
    void menu.open(false);
  });
  box.addEventListener("blur", () => {
    menu.close();
  });
  box.addEventListener("pointerdown", () => {
    menu.close();
  });
  box.addEventListener("keydown", (event) => {
    if (!event.isComposing && press(event, menu, box)) event.preventDefault();
  });
}

/**
 * Says whether the key was ours.
 * @param {KeyboardEvent} event
 * @param {Menu} menu
 * @param {HTMLTextAreaElement} box
 */
function press({ key, ctrlKey, shiftKey }, menu, box) {
  if (key === " " && ctrlKey) {
    void menu.open(true);
  } else if (menu.isOpen && (key === "ArrowDown" || key === "ArrowUp")) {
    menu.move(key === "ArrowDown" ? 1 : -1);
  } else if (menu.isOpen && !shiftKey && (key === "Tab" || (key === "Enter" && menu.hasChoice))) {
    menu.accept();
  } else if (key === "Escape") {
    menu.close();
  } else if (key === "Enter" && !shiftKey) {
    menu.close();
    box.form?.requestSubmit();
  } else {
    if (["ArrowLeft", "ArrowRight", "Home", "End"].includes(key)) menu.close();
    return false;
  }
  return true;
}

class Menu {
  /** @type {Completion[]} */
  #completions = [];
  /** Enter runs the query unless an arrow key has chosen a completion. */
  #chosen = -1;
  #lookup = new AbortController();
  #box;
  #list;

  /** @param {HTMLTextAreaElement} box */
  constructor(box) {
    this.#box = box;
    this.#list = html("ul", { id: `${box.name}-menu`, role: "listbox", tabindex: -1 });
    box.after(this.#list);
    box.ariaAutoComplete = "list";
    box.setAttribute("aria-controls", this.#list.id);
    this.close();
  }

  get isOpen() {
    return this.#completions.length > 0;
  }

  get hasChoice() {
    return this.#chosen >= 0;
  }

  /** @param {boolean} isAskedFor Whether to offer some even before a word's first letter. */
  async open(isAskedFor) {
    this.#lookup.abort();
    const { signal } = (this.#lookup = new AbortController());
    const { value, selectionStart } = this.#box;
    // A lookup that fails offers nothing: running the query will say what is wrong.
    const found = await complete(value, selectionStart, isAskedFor, signal).catch(() => []);
    if (!signal.aborted) this.#show(found);
  }

  close() {
    this.#lookup.abort();
    this.#show([]);
  }

  /** @param {1 | -1} direction */
  move(direction) {
    const { length } = this.#completions;
    const from = this.hasChoice ? this.#chosen : Math.min(-direction, 0);
    this.#chosen = (from + direction + length) % length;
    for (const [index, item] of [...this.#list.children].entries()) {
      item.ariaSelected = String(index === this.#chosen);
      if (index !== this.#chosen) continue;
      item.scrollIntoView({ block: "nearest" });
      this.#box.setAttribute("aria-activedescendant", item.id);
    }
  }

  accept(index = Math.max(this.#chosen, 0)) {
    const completion = this.#completions[index];
    if (!completion) return;
    this.#box.setSelectionRange(completion.from, completion.to);
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- No other edit can be undone.
    document.execCommand("insertText", false, completion.insertion);
    this.close();
  }

  /** @param {Completion[]} completions */
  #show(completions) {
    this.#completions = completions;
    this.#chosen = -1;
    const items = completions.map(({ name, kind }, index) => {
      const attributes = { id: `${this.#list.id}-${index}`, role: "option" };
      const item = html("li", attributes, html("code", {}, name), html("small", {}, kind));
      item.addEventListener("mousedown", (event) => {
        event.preventDefault();
        this.accept(index);
      });
      return item;
    });
    this.#list.replaceChildren(...items);
    this.#list.hidden = !this.isOpen;
    this.#box.removeAttribute("aria-activedescendant");
  }
}
