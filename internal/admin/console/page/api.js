// Requests to the server, and the token that they carry.

import { byId } from "./dom.js";

const patience = 40_000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.needsToken = status === 401 || status === 403;
  }
}

async function request(url, options = {}) {
  const headers = { ...options.headers };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem("token")}`;
  const response = await fetch(url, { ...options, headers, cache: "no-store", signal: AbortSignal.timeout(patience) })
    .catch(() => Promise.reject(new Error("The console's server does not answer.")));
  // A proxy in between may answer with anything.
  const body = await response.json().catch(() => ({ error: `The answer (status ${response.status}) is not from saltline.` }));
  if (!response.ok || body.error) throw new Refusal(response.status, body.error);
  return body;
}

export const get = (path, parameters = {}) => request(`${path}?${new URLSearchParams(parameters)}`);

export const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const hasToken = () => Boolean(sessionStorage.getItem("token"));

// Returns a function that resolves like the promise it is given, unless it has been given a later one meanwhile.
export function latestOnly() {
  let latest;
  return (promise) => {
    latest = promise;
    return new Promise((resolve) => promise.catch(() => {}).then(() => latest === promise && resolve(promise)));
  };
}

export function askForToken(problem = "") {
  byId("token-error").textContent = problem;
  byId("token-secret").value = "";
  byId("token").showModal();
}

byId("token-open").addEventListener("click", () => askForToken());
byId("token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token-secret").value.trim());
  byId("token").close();
  dispatchEvent(new Event("tokenchange"));
});
