// Shows the view that the URL names, and how long it is taking.

import { address, list, messageOf } from "./api.js";
import { card, empty, find, html, notice, present } from "./dom.js";
import { connectForms, fillForms, underlineFaults } from "./forms.js";
import { current, link } from "./state.js";
import { activity } from "./views/activity.js";
import { cardinality } from "./views/cardinality.js";
import { grids } from "./views/grids.js";
import { profile } from "./views/profile.js";
import { query } from "./views/query.js";
import { rules } from "./views/rules.js";
import { usage } from "./views/usage.js";

/** @import { Child } from "./dom.js" */
/** @typedef {(state: import("./state.js").State, signal: AbortSignal) => Promise<Child[]>} View */

/** @type {Map<string, View>} */
const VIEWS = new Map(
  Object.entries({ query, profile, cardinality, usage, activity, rules, grids }),
);

const result = find("#result", HTMLElement);
let running = new AbortController();
let hasSamples = false;

async function show() {
  running.abort();
  const { signal } = (running = new AbortController());
  const state = current();
  const name = showNavigation();
  fillForms(name, state);
  result.ariaBusy = "true";
  const timer = showProgress(signal);
  const view = VIEWS.get(name) ?? query;
  const [first, children] = await Promise.all([
    firstStep(signal).catch(() => undefined),
    view(state, signal).catch((/** @type {unknown} */ error) => [
      notice("bad", "Error", messageOf(error)),
    ]),
  ]);
  clearInterval(timer);
  if (!signal.aborted) finish([first, ...children]);
}

/** @param {Child[]} children */
function finish(children) {
  result.replaceChildren(...present(children));
  result.ariaBusy = "false";
  underlineFaults(result);
}

/** @param {AbortSignal} signal After a second, the old view gives way to a clock and a button. */
function showProgress(signal) {
  const started = Date.now();
  const clock = html("span");
  const cancel = html("button", {}, "Cancel");
  // The server ends a query whose client has left.
  cancel.addEventListener("click", () => {
    running.abort();
    finish([notice("info", "Cancelled", "The page has stopped waiting for promgrid.")]);
  });
  const waiting = card(html("div", { class: "waiting" }, html("progress"), clock, cancel));
  return setInterval(() => {
    if (signal.aborted) return;
    clock.textContent = `Waiting for promgrid: ${Math.round((Date.now() - started) / 1000)} s`;
    if (!waiting.isConnected) result.replaceChildren(waiting);
  }, 1000);
}

/** @param {AbortSignal} signal How to send samples, for as long as the server has none. */
async function firstStep(signal) {
  hasSamples ||= (await list("__name__", { limit: 1 }, signal)).length > 0;
  if (hasSamples) return undefined;
  const hint = "Add this to your Prometheus's configuration, or try it all with “promgrid demo”.";
  const lines = `remote_write:\n  - url: ${address("api/v1/write").href}`;
  return card(empty("No samples yet", hint, html("pre", {}, lines)));
}

/** Gives the name of the current view. */
function showNavigation() {
  const { view } = current();
  const name = VIEWS.has(view) ? view : "query";
  for (const anchor of find("nav", HTMLElement).querySelectorAll("a")) {
    anchor.href = link({ view: anchor.dataset.view, filter: "" });
    anchor.ariaCurrent = anchor.dataset.view === name ? "page" : null;
    if (anchor.ariaCurrent) document.title = `${anchor.text} · promgrid`;
  }
  return name;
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

connectForms();
addEventListener("statechange", showNavigation);
addEventListener("popstate", () => void show());
void show();
connectTheme();
