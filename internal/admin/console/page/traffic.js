// The partitions and the hot devices.

import { deviceLink } from "./address.js";
import { bars } from "./charts.js";
import { byId, empty, failed, html, render, table } from "./dom.js";
import { percent, times, whole } from "./format.js";
import { explain, ruleButtons, setView, stateChip } from "./rule.js";

const alwaysShown = 6;
// How long, in milliseconds, the rows keep their places after a pointer or a key was used on them.
const holdTime = 3000;

let view;
let expanded = false;
let heldUntil = 0;

const silence = () => (view.gateways.length === 0
  ? empty("No gateway is reporting", "Start one with ", html("code", {}, "producer serve"), ".")
  : empty("No readings are arriving", "Send some, or try ", html("code", {}, "producer simulate --hot 0.2"), "."));

function partitions() {
  if (view.rate === 0) return silence();
  return bars(view.partitions.map((p) => p.rate), view.partitions.map((p) => p.unsalted_rate), {
    steps: 6,
    names: ["now", "unsalted"],
    label: `Values a second on ${view.partitions.length} partitions. The busiest carries ${times(view.imbalance)} the mean, and would carry ${times(view.unsalted_imbalance)} unsalted.`,
  });
}

function hotDevices() {
  if (view.devices.length === 0) return empty("No device is hot", "One that stands out from the fleet appears here within seconds.");
  const hidden = view.devices.length - alwaysShown;
  return [
    table([["Device"], ["Values/s", "number rate"], ["Share", "number share"], ["State"], ["Rule", "number"], ["Why", "below"]],
      view.devices.slice(0, expanded ? undefined : alwaysShown).map((d) =>
        [d.device, deviceLink(d.device), whole(d.rate), percent(d.share), stateChip(d), ruleButtons(d.device), explain(d)])),
    hidden > 0 && html("button", { type: "button", class: "more", "aria-expanded": String(expanded) }, expanded ? "Show fewer" : `Show ${hidden} more`),
  ];
}

// Rows keep their places while someone is about to press one of their buttons.
function holdStill(devices) {
  if (!view || Date.now() > heldUntil) return devices;
  const places = new Map(view.devices.map((d, i) => [d.device, i]));
  return devices.toSorted((a, b) => (places.get(a.device) ?? places.size) - (places.get(b.device) ?? places.size));
}

export function showTraffic({ value, error }) {
  setView(value);
  view = value && { ...value, devices: holdStill(value.devices) };
  render(byId("partitions"), error ? failed("Cannot read the load", error) : partitions());
  render(byId("hot"), error ? empty("Unknown until Kafka answers") : hotDevices());
  render(byId("mode"), view && `Salting is ${view.mode === "auto" ? "automatic" : "only recommended"}: ${view.mode_reason}`);
}

byId("hot").addEventListener("click", ({ target }) => {
  if (!target.matches(".more")) return;
  expanded = !expanded;
  render(byId("hot"), hotDevices());
});

for (const name of ["pointermove", "keydown"]) {
  byId("hot").addEventListener(name, () => {
    heldUntil = Date.now() + holdTime;
  });
}
