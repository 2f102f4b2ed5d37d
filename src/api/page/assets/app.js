// Keeps the forms and the result in step with the URL.

import { cardinality } from "./cardinality.js";
import { find, notice, present } from "./dom.js";
import { enhance, fitToText } from "./editor.js";
import { grids } from "./grids.js";
import { profile } from "./profile.js";
import { query } from "./query.js";
import { current, endAsLinked, endAsTyped, go, link } from "./state.js";

/** @import { State } from "./state.js" */
/** @typedef {(state: State, signal: AbortSignal) => Promise<import("./dom.js").Child[]>} View */

/** @type {Map<string, View>} */
const VIEWS = new Map(Object.entries({ query, profile, cardinality, grids }));

const result = find("#result", HTMLElement);
let running = new AbortController();

async function show() {
  running.abort();
  const { signal } = (running = new AbortController());
  const state = current();
  const name = VIEWS.has(state.view) ? state.view : "query";
  showNavigation(name);
  for (const form of document.forms) {
    form.hidden = form.dataset.for !== name;
    fillForm(form, state);
  }
  result.ariaBusy = "true";
  const view = VIEWS.get(name) ?? query;
  const children = await view(state, signal).catch((/** @type {unknown} */ error) => [
    notice("bad", "Error", error instanceof Error ? error.message : String(error)),
  ]);
  if (signal.aborted) return;
  result.replaceChildren(...present(children));
  result.ariaBusy = "false";
}

/** @param {string} name */
function showNavigation(name) {
  for (const anchor of find("nav", HTMLElement).querySelectorAll("a")) {
    anchor.href = link({ view: anchor.dataset.view });
    anchor.ariaCurrent = anchor.dataset.view === name ? "page" : null;
    if (anchor.ariaCurrent) document.title = `${anchor.text} · promgrid`;
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {State} state
 */
function fillForm(form, state) {
  const values = new Map(Object.entries({ ...state, end: endAsTyped(state.end) }));
  for (const field of form.elements) {
    if (field instanceof HTMLInputElement && field.type === "radio") {
      field.checked = field.value === values.get(field.name);
    } else if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) {
      field.value = values.get(field.name) ?? "";
    }
  }
  form.querySelectorAll("textarea").forEach(fitToText);
}

/** @param {HTMLFormElement} form */
function submit(form) {
  const fields = /** @type {Partial<State>} */ (Object.fromEntries(new FormData(form)));
  go({ ...fields, end: endAsLinked(fields.end ?? "") });
}

function connectTheme() {
  const choice = find("#theme", HTMLSelectElement);
  const apply = () => (document.documentElement.dataset.theme = choice.value);
  choice.value = localStorage.getItem("theme") ?? "auto";
  apply();
  choice.addEventListener("change", () => {
    localStorage.setItem("theme", apply());
  });
}

for (const form of document.forms) {
  form.querySelectorAll("textarea").forEach(enhance);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(form);
  });
  form.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.type === "radio") submit(form);
  });
}
addEventListener("popstate", () => void show());
void show();
connectTheme();
