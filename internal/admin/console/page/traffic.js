// The partitions and the hot devices.

import { bars } from "./charts.js";
import { byId, empty, failed, html, render, table } from "./dom.js";
import { deviceLink } from "./explore.js";
import { percent, times, whole } from "./format.js";
import { openRule } from "./rule.js";

const alwaysShown = 6;

let view;
let expanded = false;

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

function stateChip({ state, buckets, home, reason }) {
  const text = {
    unsalted: `On partition ${home}`, auto: `Salted over ${buckets}`, recommended: "Needs salt", pinned: `Pinned over ${buckets}`, never: "Never salted",
  }[state];
  return html("span", { class: "chip", "data-state": state, title: reason }, text);
}

function ruleButtons({ device, state }) {
  const inForce = { pinned: "pin", never: "never" }[state] ?? "auto";
  return html("div", { class: "choice", role: "group", "aria-label": `Rule for ${device}` },
    Object.entries({ auto: "Auto", pin: "Pin", never: "Never" }).map(([action, name]) =>
      html("button", {
        type: "button", "data-action": action, "aria-haspopup": "dialog", "aria-pressed": String(action === inForce),
        disabled: action === "pin" && view.partitions.length < 2,
      }, name)));
}

function hotDevices() {
  if (view.devices.length === 0) return empty("No device is hot", "One that stands out from the fleet appears here within seconds.");
  const hidden = view.devices.length - alwaysShown;
  return [
    table([["Device"], ["Values/s", "number rate"], ["Share", "number optional"], ["State"], ["Rule", "number"]],
      view.devices.slice(0, expanded ? undefined : alwaysShown).map((d) =>
        [d.device, deviceLink(d.device), whole(d.rate), percent(d.share), stateChip(d), ruleButtons(d)])),
    hidden > 0 && html("button", { type: "button", class: "more", "aria-expanded": String(expanded) }, expanded ? "Show fewer" : `Show ${hidden} more`),
  ];
}

// Rows keep their places while someone is about to press one of their buttons.
function holdStill(devices) {
  if (!view || !byId("hot").matches(":hover, :has(:focus-visible)")) return devices;
  const places = new Map(view.devices.map((d, i) => [d.device, i]));
  return devices.toSorted((a, b) => (places.get(a.device) ?? places.size) - (places.get(b.device) ?? places.size));
}

export function showTraffic({ value, error }) {
  view = value && { ...value, devices: holdStill(value.devices) };
  render(byId("partitions"), error ? failed("Cannot read the load", error) : partitions());
  render(byId("hot"), error ? empty("Unknown until Kafka answers") : hotDevices());
  render(byId("mode"), view && html("span", { title: view.mode_reason }, view.mode === "auto" ? "Salting is automatic" : "Salting is only recommended"));
}

byId("hot").addEventListener("click", ({ target }) => {
  if (target.matches(".more")) {
    expanded = !expanded;
    render(byId("hot"), hotDevices());
  } else if (target.dataset.action) {
    const id = target.closest("tr").dataset.key;
    openRule(view.devices.find((d) => d.device === id), target.dataset.action, view.partitions.length);
  }
});
