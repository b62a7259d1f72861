// Polls each panel by itself, for as long as the page can be seen.

import { askForToken, get, hasToken, Refusal } from "./api.js";
import { showRefusals, showWatches } from "./attention.js";
import { refreshDevice, showDeviceRule } from "./device.js";
import { byId, html, render } from "./dom.js";
import { remember, showHealth, showVerdict } from "./health.js";
import { refreshMatches, setGateway } from "./search.js";
import { showLetters, showShards } from "./storage.js";
import { showTraffic } from "./traffic.js";

// An answer that takes longer than this, in milliseconds, means that what is shown may be out of date.
const slow = 5000;

const panels = {};
const late = new Set();
// locked is the refusal while the page lacks a token, and lost the failure while its server is away.
let locked;
let lost;
// A token for some devices opens only the Devices panel.
let limited = false;

function showPage() {
  const [level, text] = locked ? ["idle", "Locked"] : lost ? ["bad", "Reconnecting"] : late.size > 0 ? ["warn", "Waiting for a slow server"] : ["ok", "Live"];
  byId("pulse").dataset.level = level;
  render(byId("pulse"), text);
  byId("token-open").hidden = !locked && !hasToken();
  document.body.classList.toggle("stale", Boolean(lost));
  document.body.classList.toggle("blank", Boolean(locked || (lost && !panels.status)));
  document.body.classList.toggle("limited", limited && !locked && !lost);
  if (locked) {
    showVerdict("idle", "This console needs a token", html("button", { type: "button", "data-unlock": true }, "Enter a token"), [{ severity: "warning", text: locked.message }]);
  } else if (lost) {
    showVerdict("bad", "Lost contact with the console", [], [{ text: "Its server does not answer, which says nothing about the pipeline. Is 'saltline console' or 'saltline up' still running? This page keeps trying." }]);
  } else {
    showHealth(panels);
  }
}

// Resolves to the answer or to the failure, and notes whether the server was reached.
async function ask(name) {
  const answer = await get(`console/${name}`).catch((error) => error);
  lost = answer instanceof Error && !(answer instanceof Refusal);
  return answer;
}

async function checkSession() {
  const session = await ask("session");
  if (session.needsToken && !locked) askForToken(hasToken() ? session.message : "");
  locked = session.needsToken ? session : undefined;
  if (session instanceof Error) return;
  limited = session.limited;
  setGateway(session.gateway);
}

async function refresh(name, show) {
  if (limited) return;
  const answer = await ask(name);
  if (answer.needsToken) return checkSession();
  if (lost) return;
  panels[name] = answer instanceof Refusal ? { error: answer.message } : { value: answer };
  show(panels[name]);
}

const next = (target, event) => new Promise((resolve) => target.addEventListener(event, resolve, { once: true }));

async function every(seconds, work) {
  for (;;) {
    const timer = setTimeout(() => late.add(work) && showPage(), slow);
    await work().catch(reportError);
    clearTimeout(timer);
    late.delete(work);
    showPage();
    await (locked ? next(window, "tokenchange") : new Promise((resolve) => setTimeout(resolve, seconds * 1000)));
    if (document.hidden) await next(document, "visibilitychange");
  }
}

addEventListener("tokenchange", () => {
  [locked, limited] = [undefined, false];
});

addEventListener("click", ({ target }) => {
  if ("close" in target.dataset) target.closest("dialog").close();
  if ("unlock" in target.dataset) askForToken();
});

// As a link it would replace the chosen device in the address.
document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault();
  byId("search").focus();
});

every(5, checkSession);
every(1, () => refresh("traffic", (traffic) => {
  remember("rate", traffic.value?.rate);
  remember("imbalance", traffic.value?.imbalance);
  showTraffic(traffic);
  showDeviceRule();
}));
every(2, () => refresh("status", ({ value: status }) => {
  remember("lag", status?.flow?.lag_seconds);
  remember("letters", status?.storage?.dead_letters);
  byId("topic").hidden = !status;
  render(byId("topic"), status?.topic);
}));
every(3, () => refresh("shards", showShards));
every(3, () => refresh("letters", showLetters));
every(3, () => refresh("watches", showWatches));
every(3, () => refresh("refusals", showRefusals));
every(4, refreshDevice);
every(4, refreshMatches);
