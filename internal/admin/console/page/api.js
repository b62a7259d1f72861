// Requests to the server, and the token that they carry.

import { byId } from "./dom.js";

// Longer, in milliseconds, than the server lets a query wait and run by default.
const patience = 40_000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.needsToken = status === 401 || status === 403;
  }
}

async function request(url, { signal, token = sessionStorage.getItem("token"), ...options }) {
  const headers = { ...options.headers };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(url, { ...options, headers, cache: "no-store", signal: AbortSignal.any([AbortSignal.timeout(patience), signal].filter(Boolean)) })
    .catch(() => Promise.reject(new Error("The console's server does not answer.")));
  // A proxy in between may answer with anything.
  const body = await response.json().catch(() => ({ error: `The answer (status ${response.status}) is not from saltline.` }));
  if (!response.ok || body.error) throw new Refusal(response.status, body.error);
  return body;
}

export const get = (path, parameters = {}, signal) => request(`${path}?${new URLSearchParams(parameters)}`, { signal });

// Returns the rows of every page of a query, and any notice that came with them.
export async function getAll(path, parameters, signal) {
  const pages = [];
  do {
    pages.push(await get(path, { ...parameters, limit: 10_000, cursor: pages.at(-1)?.next ?? "" }, signal));
  } while (pages.at(-1).next);
  return { rows: pages.flatMap((page) => page.rows), notice: pages[0].notice };
}

export const post = (path, body, signal) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal });

// Task runs one piece of work at a time: starting another aborts the one before.
export class Task {
  #running;

  get busy() {
    return Boolean(this.#running);
  }

  abort() {
    this.#running?.abort();
    this.#running = undefined;
  }

  // Calls work with an AbortSignal. It always resolves: to { value }, to { error }, or to nothing if it was aborted.
  async run(work) {
    this.abort();
    const { signal } = (this.#running = new AbortController());
    const outcome = await work(signal).then((value) => ({ value }), (error) => ({ error }));
    if (signal.aborted) return undefined;
    this.#running = undefined;
    return outcome;
  }
}

export const hasToken = () => Boolean(sessionStorage.getItem("token"));

const tokenCheck = new Task();

export function askForToken(problem = "") {
  tokenCheck.abort();
  byId("token-error").textContent = problem;
  byId("token-secret").value = "";
  byId("token").showModal();
}

byId("token-open").addEventListener("click", () => askForToken());

// A token replaces the one in use only once the server has accepted it. An empty one signs out.
byId("token-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = byId("token-secret").value.trim();
  const outcome = await tokenCheck.run(async (signal) => token && request("console/session", { token, signal }));
  if (!outcome || !byId("token").open) return;
  if (outcome.error) return askForToken(outcome.error.message);
  sessionStorage.setItem("token", token);
  byId("token").close();
  dispatchEvent(new Event("tokenchange"));
});
