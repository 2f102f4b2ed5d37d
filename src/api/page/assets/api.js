// Calls to the server's public API. URLs are relative, so that a route prefix works.

/** @typedef {Record<string, string | number | string[] | undefined>} Parameters */

/**
 * @typedef {object} Achieved
 * @property {number | null} bound
 * @property {number} confidence
 * @property {number} summarised
 * @property {string[]} kinds
 */

/**
 * @template Data
 * @typedef {object} Reply
 * @property {Data} data
 * @property {string[]} [warnings]
 * @property {string[]} [infos]
 * @property {Achieved} [accuracy]
 * @property {number} seconds How long it took to arrive.
 */

/**
 * Throws an error whose message is fit to show.
 * @param {"GET" | "POST"} method
 * @param {string} path
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal]
 * @returns {Promise<Reply<unknown>>}
 */
export async function call(method, path, parameters, signal) {
  const form = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values ?? []].flat()) form.append(name, String(value));
  }
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  if (method === "GET") url.search = form.toString();
  const started = performance.now();
  const response = await fetch(url, {
    method,
    body: method === "POST" ? form : null,
    signal,
  }).catch((/** @type {unknown} */ cause) => {
    throw new Error("promgrid does not answer. Is it still running?", { cause });
  });
  const text = await response.text();
  const seconds = (performance.now() - started) / 1000;
  if (!response.headers.get("content-type")?.includes("json")) {
    throw new Error(`HTTP ${response.status}: ${text.slice(0, 300)}`);
  }
  /** @type {unknown} */
  const json = JSON.parse(text);
  const reply = /** @type {Reply<unknown> & {error?: string}} */ (json);
  if (!response.ok) throw new Error(reply.error ?? `HTTP ${response.status}`);
  return { ...reply, seconds };
}

/**
 * The values of a label, or without one, the names of the labels.
 * @param {string | undefined} label
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal]
 */
export async function list(label, parameters, signal) {
  const path = label === undefined ? "labels" : `label/${encodeURIComponent(label)}/values`;
  return /** @type {string[]} */ ((await call("GET", path, parameters, signal)).data);
}
