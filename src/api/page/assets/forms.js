// Keeps the forms and the URL in step.

import { find, html } from "./dom.js";
import { enhance, fitToText, underline } from "./editor/box.js";
import { current, endAsLinked, endAsTyped, go, link } from "./state.js";

/** @import { State } from "./state.js" */

export function connectForms() {
  for (const form of document.forms) {
    form.querySelectorAll("textarea").forEach(enhance);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      submit(form);
    });
    form.addEventListener("change", ({ target }) => {
      if (target instanceof HTMLInputElement && target.type !== "text") submit(form);
    });
  }
}

/**
 * @param {string} view
 * @param {State} state
 */
export function fillForms(view, state) {
  const values = new Map(Object.entries({ ...state, end: endAsTyped(state.end) }));
  for (const form of document.forms) {
    form.hidden = !form.dataset.for?.split(" ").includes(view);
    for (const field of form.elements) {
      if (!(field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement)) continue;
      const value = values.get(field.name) ?? "";
      if (field instanceof HTMLInputElement && field.type !== "text") {
        field.checked = field.value === value;
      } else if (field.value !== value) {
        // Setting it ends the history that can be undone.
        field.value = value;
      }
    }
    for (const box of form.querySelectorAll("textarea")) {
      fitToText(box);
      underline(box, []);
    }
  }
  showLinkedSettings(state);
}

/** @param {State} state Each setting that no control shows gets a link that takes it back. */
function showLinkedSettings({ accuracy, summaries }) {
  const hasButton = document.querySelector("[name=accuracy]:checked") !== null;
  /** @type {(text: string, undone: Partial<State>) => HTMLElement} */
  const chip = (text, undone) =>
    html("a", { class: "tag warn", href: link(undone), title: "Remove it" }, `${text} ×`);
  find("#linked", HTMLElement).replaceChildren(
    ...(summaries === "" ? [] : [chip(`summaries=${summaries}`, { summaries: "" })]),
    ...(hasButton ? [] : [chip(`accuracy=${accuracy}`, { accuracy: "exact" })]),
  );
}

/**
 * Underlines what the result points at, unless the text has been edited since.
 * @param {HTMLElement} result
 */
export function underlineFaults(result) {
  const box = document.querySelector("form:not([hidden]) textarea");
  if (!(box instanceof HTMLTextAreaElement)) return;
  if (box.value !== new Map(Object.entries(current())).get(box.name)) return;
  const spans = [...result.querySelectorAll("[data-from]")].map((own) => ({
    from: Number(own.getAttribute("data-from")),
    to: Number(own.getAttribute("data-to")),
  }));
  underline(box, spans);
}

/** @param {HTMLFormElement} form */
function submit(form) {
  const data = new FormData(form);
  for (const box of form.querySelectorAll("input")) {
    if (box.type === "checkbox" && !box.checked) data.set(box.name, "");
  }
  const fields = /** @type {Partial<State>} */ (Object.fromEntries(data));
  if (fields.end !== undefined) fields.end = endAsLinked(fields.end);
  go(fields);
}
