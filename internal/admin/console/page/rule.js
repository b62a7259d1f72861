// A device's rule: how it reads, and the dialog that shows what a rule would do, and then sets it.

import { askForToken, post, Task } from "./api.js";
import { bars } from "./charts.js";
import { byId, empty, failed, foreign, html, prose, render } from "./dom.js";
import { count, moment, numberRanges, times } from "./format.js";

const wording = {
  pin: {
    title: (device) => ["Pin ", device],
    meaning: "Spread its readings evenly over several partitions, hot or not. They then lose their order in Kafka. Queries are not affected.",
    apply: "Pin it",
    done: (device, { buckets }) => [device, ` is pinned to ${buckets} partitions.`],
  },
  never: {
    title: (device) => ["Never salt ", device],
    meaning: "Keep its readings on one partition, in order, however hot it gets.",
    apply: "Never salt it",
    done: (device) => [device, " will stay on one partition."],
  },
  auto: {
    title: (device) => ["Leave ", device, " to the planner"],
    meaning: "End its rule. It is then salted only while that evens out the load.",
    apply: "Make it automatic",
    done: (device) => [device, " is left to the planner."],
  },
};

const predicting = new Task();
const saving = new Task();
let view; // The load, if it is known.
let subject; // The device and the action of the open dialog, and when its present rule ends.
let toastTimer;

export function setView(latest) {
  view = latest;
}

// The view lists only the devices that are hot or have a rule.
const listed = (device) => view?.devices.find((d) => d.device === device);

export function stateChip({ state, buckets, home }) {
  const text = {
    unsalted: `On partition ${home}`, auto: `Salted over ${buckets}`, recommended: "Needs salt", pinned: `Pinned over ${buckets}`, never: "Never salted",
  }[state];
  return html("span", { class: "chip", "data-state": state }, text);
}

// Says why a device is in its state, and where its readings go.
export function explain({ rule, reason, partitions, state }) {
  return html("span", { class: "note why" },
    rule
      ? ["Set by ", foreign(rule.by), rule.expires && `, until ${moment(rule.expires)}`, rule.why && [": ", foreign(rule.why)]]
      : reason.replace(/^./, (first) => first.toUpperCase()),
    ". ", state !== "unsalted" && `On partition${partitions.length > 1 ? "s" : ""} ${numberRanges(partitions)}.`);
}

export function describeRule(device) {
  const row = listed(device);
  return view && (row ? [stateChip(row), explain(row)] : html("span", { class: "note why" }, "Not hot, and has no rule."));
}

export function ruleButtons(device) {
  const inForce = listed(device)?.rule?.action ?? "auto";
  return view && html("div", { class: "choice", role: "group", "aria-label": `Rule for ${device}`, "data-device": device },
    Object.entries({ auto: "Auto", pin: "Pin", never: "Never" }).map(([action, name]) =>
      html("button", {
        type: "button", "data-action": action, "aria-haspopup": "dialog", "aria-pressed": String(action === inForce),
        disabled: action === "pin" && view.partitions.length < 2,
      }, name)));
}

function change() {
  const { device, action, expires } = subject;
  const ends = action === "auto" ? "" : byId("rule-for").value;
  return {
    device, action, why: byId("rule-why").value,
    buckets: action === "pin" ? byId("rule-buckets").valueAsNumber : 0,
    ...(ends === "same" ? { expires } : { for: ends }),
  };
}

async function predict() {
  byId("rule-count").value = byId("rule-buckets").value;
  const outcome = await predicting.run((signal) => post("console/predictions", change(), signal));
  if (outcome) render(byId("rule-effect"), describe(outcome.value ?? outcome));
}

function describe({ error, imbalance_before: before, imbalance_after: after, rates, partitions, buckets }) {
  if (error) return failed("Cannot predict the effect", error.message);
  if (!rates.some((rate) => rate > 0)) return empty("Nothing to predict from", "No readings are arriving. The rule applies when they do.");
  const worse = after > before * 1.1;
  return [
    html("p", { class: "note" }, "Busiest partition ÷ mean, now and predicted"),
    html("p", { class: "figure", "data-level": worse ? "warn" : "ok" }, times(before), " → ", html("b", {}, times(after)),
      html("small", {}, ` with ${count(Object.keys(buckets).length, "device")} salted`, worse && ". The load gets less even.")),
    bars(rates, partitions.map((p) => p.unsalted_rate), { steps: 3, names: ["predicted", "unsalted"], label: "The predicted load of each partition" }),
  ];
}

function openRule(device, action) {
  const rule = action === "auto" ? undefined : listed(device)?.rule;
  subject = { device, action, expires: rule?.expires };
  render(byId("rule-title"), wording[action].title(foreign(device)));
  render(byId("rule-meaning"), wording[action].meaning);
  render(byId("rule-effect"), empty("Predicting…"));
  render(byId("rule-error"));
  showSaving();
  byId("rule-spread").hidden = action !== "pin";
  byId("rule-for").parentElement.hidden = action === "auto";
  Object.assign(byId("rule-same"), { hidden: !subject.expires, disabled: !subject.expires, text: subject.expires ? moment(subject.expires) : "" });
  byId("rule-for").value = subject.expires ? "same" : "";
  byId("rule-why").value = rule?.why ?? "";
  // A hot device does best on all partitions, as then it adds the same to each.
  Object.assign(byId("rule-buckets"), { max: view.partitions.length, value: rule?.buckets ?? view.partitions.length });
  byId("rule").showModal();
  predict();
}

function showSaving() {
  byId("rule-apply").disabled = saving.busy;
  render(byId("rule-apply"), saving.busy ? "Saving…" : wording[subject.action].apply);
}

function toast(...message) {
  render(byId("toast"), message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(byId("toast")), 6000);
}

addEventListener("click", ({ target }) => {
  if (target.dataset.action) openRule(target.parentElement.dataset.device, target.dataset.action);
});

byId("rule-buckets").addEventListener("input", predict);
addEventListener("tokenchange", () => render(byId("rule-error")));

// The server gives up on a rule when its request ends, but cannot take one back from Kafka.
byId("rule").addEventListener("close", () => {
  if (!saving.busy) return;
  saving.abort();
  showSaving();
  toast("Saving was cancelled. If Kafka had the rule already, it shows here in a moment.");
});

byId("rule-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const rule = change();
  const saved = saving.run((signal) => post("console/rules", rule, signal));
  showSaving();
  const outcome = await saved;
  if (!outcome) return;
  showSaving();
  if (outcome.error) {
    render(byId("rule-error"), prose(outcome.error.message));
    if (outcome.error.needsToken) askForToken("Changing a rule needs an admin token.");
    return;
  }
  byId("rule").close();
  toast(wording[rule.action].done(foreign(rule.device), rule));
});
