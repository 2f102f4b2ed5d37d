// Calls to the server's public API. URLs are relative, so that a route prefix works.

/** @typedef {Record<string, string | number | string[] | undefined>} Parameters */

/**
 * @typedef {object} Achieved
 * @property {string} requested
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
 * @property {number} [total] How many series there are, if `limit` has left some out.
 */

/** @typedef {[time: number, value: string]} Sample */
/** @typedef {[bounds: number, lower: string, upper: string, count: string]} Bucket */
/** @typedef {[time: number, {count: string, sum: string, buckets?: Bucket[]}]} HistogramSample */
/**
 * @typedef {object} Series
 * @property {import("./dom.js").Labels} metric
 * @property {Sample} [value]
 * @property {Sample[]} [values]
 * @property {HistogramSample} [histogram]
 * @property {HistogramSample[]} [histograms]
 */

/** What a status means when a proxy sends it, with a page of its own. */
const PROXY_FAULTS = new Map([
  [401, "The password is missing or wrong. Reload the page to sign in."],
  [403, "A proxy forbids this request."],
  [413, "The query is too long for the proxy."],
  [502, "The proxy cannot reach promgrid. Is it still running?"],
  [503, "The proxy has no promgrid that is ready."],
  [504, "The proxy gave up waiting for promgrid. Try a shorter range."],
]);

/** @param {string} path */
export const address = (path) => new URL(path, location.origin + location.pathname);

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
  const url = address(`api/v1/${path}`);
  if (method === "GET") url.search = form.toString();
  const started = performance.now();
  const body = method === "POST" ? form : null;
  const response = await fetch(url, { method, body, signal }).catch(
    failure("promgrid does not answer. Is it still running?"),
  );
  const { ok, status, headers } = response;
  if (status === 204) return { data: null, seconds: 0 };
  if (!headers.get("content-type")?.includes("json")) {
    const fault = PROXY_FAULTS.get(status) ?? "Something other than promgrid answered.";
    throw new Error(`${fault} (HTTP ${status})`);
  }
  /** @type {unknown} */
  const json = await response.json().catch(failure("The answer broke off. Try again."));
  const reply = /** @type {Reply<unknown> & {error?: string}} */ (json);
  if (!ok) throw new Error(reply.error ?? `HTTP ${status}`);
  const total = Number(headers.get("x-total-count")) || undefined;
  return { ...reply, total, seconds: (performance.now() - started) / 1000 };
}

/** @type {(message: string) => (cause: unknown) => never} */
const failure = (message) => (cause) => {
  throw new Error(message, { cause });
};

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * The values of a label, or without one, the names of the labels.
 * @param {string | undefined} label
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal]
 */
export async function list(label, parameters, signal) {
  const path = label === undefined ? "labels" : `label/${encodeURIComponent(label)}/values`;
  return /** @type {string[]} */ ((await call("POST", path, parameters, signal)).data);
}

/**
 * The series of an instant query that the page itself asks.
 * @param {string} query
 * @param {number} time
 * @param {AbortSignal} signal
 */
export async function instant(query, time, signal) {
  const { data } = await call("POST", "query", { query, time }, signal);
  return /** @type {{result: Series[]}} */ (data).result;
}

/** @param {Series | undefined} series Of an instant query. */
export const valueOf = (series) => Number(series?.value?.[1] ?? 0);
