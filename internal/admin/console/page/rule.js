// The dialog that shows what a rule would do, and then sets it.

import { askForToken, latestOnly, post } from "./api.js";
import { bars } from "./charts.js";
import { byId, empty, failed, foreign, html, prose, render } from "./dom.js";
import { count, times } from "./format.js";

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

let subject; // The device and the action of the open dialog.
let toastTimer;

const change = () => ({
  ...subject,
  buckets: subject.action === "pin" ? byId("rule-buckets").valueAsNumber : 0,
  for: subject.action === "auto" ? "" : byId("rule-for").value,
  why: byId("rule-why").value,
});

const newest = latestOnly();

async function predict() {
  byId("rule-count").value = byId("rule-buckets").value;
  const effect = await newest(post("console/predictions", change()).catch((error) => ({ error })));
  render(byId("rule-effect"), describe(effect));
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

export function openRule(device, action, partitions) {
  subject = { device: device.device, action };
  byId("rule-form").reset();
  render(byId("rule-title"), wording[action].title(foreign(device.device)));
  render(byId("rule-meaning"), wording[action].meaning);
  render(byId("rule-apply"), wording[action].apply);
  render(byId("rule-effect"), empty("Predicting…"));
  render(byId("rule-error"));
  byId("rule-spread").hidden = action !== "pin";
  byId("rule-for").parentElement.hidden = action === "auto";
  // A hot device does best on all partitions, as then it adds the same to each.
  Object.assign(byId("rule-buckets"), { max: partitions, value: device.state === "pinned" ? device.buckets : partitions });
  byId("rule").showModal();
  predict();
}

byId("rule-buckets").addEventListener("input", predict);
addEventListener("tokenchange", () => render(byId("rule-error")));

byId("rule-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const rule = change();
  byId("rule-apply").disabled = true;
  try {
    await post("console/rules", rule);
    byId("rule").close();
    render(byId("toast"), wording[rule.action].done(foreign(rule.device), rule));
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => render(byId("toast")), 5000);
  } catch (error) {
    render(byId("rule-error"), prose(error.message));
    if (error.needsToken) askForToken("Changing a rule needs an admin token.");
  } finally {
    byId("rule-apply").disabled = false;
  }
});
