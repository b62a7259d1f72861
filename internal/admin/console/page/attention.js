// The devices that need an operator: those that a watch lists, and those that were refused.

import { deviceLink } from "./address.js";
import { byId, empty, failed, foreign, html, prose, render, table } from "./dom.js";
import { ago, count, exact, whole } from "./format.js";

function affectedTable({ silence, affected }) {
  const columns = [["Device"], !silence && ["Value", "number"], ["Last reading", "number"]].filter(Boolean);
  return table(columns, affected.map(({ device, tags = [], value, last }) => [
    JSON.stringify([device, tags]),
    [deviceLink(device), " ", html("span", { class: "note" }, foreign(tags.join(" ")))],
    ...(silence ? [] : [exact(value)]),
    last ? ago(last) : "None",
  ]));
}

function watch(result) {
  const { name, condition, devices, affected, error } = result;
  const listed = new Set(affected.map((row) => row.device)).size;
  // The key changes when a watch begins to list devices, so that it opens then.
  return html("details", { "data-key": `${name} ${devices > 0}`, open: devices > 0 },
    html("summary", {}, html("span", {}, html("strong", {}, name), " ", html("span", { class: "note" }, foreign(condition))),
      html("span", { class: "chip", "data-level": error ? "bad" : devices > 0 ? "warn" : "ok" }, error ? "Not checked" : count(devices, "device"))),
    html("div", {},
      error ? html("p", { class: "problem" }, prose(error)) : devices === 0 ? html("p", { class: "note" }, "No device is affected.") : affectedTable(result),
      listed < devices && html("p", { class: "note" }, prose(`And ${whole(devices - listed)} more. 'saltline devices watch ${name}' lists all.`))));
}

function watches({ configured, results }) {
  if (configured === 0) return empty("No watches", "To see which devices fall silent, add ", html("code", {}, "watches: [{name: silent, silent: 10m}]"), " to the settings.");
  return results ? html("div", { class: "scroll" }, results.map(watch)) : empty("Checking…");
}

export function showWatches({ value, error }) {
  render(byId("watches"), error ? failed("Cannot read the watches", error) : watches(value));
  render(byId("watches-note"), value?.at && `Checked ${ago(value.at)}`);
}

function refusal({ device, token, from, reason, count: times, first, last }) {
  return html("li", { "data-key": JSON.stringify([device, token, from, first]) },
    html("p", {}, device ? deviceLink(device) : html("strong", {}, foreign(from ?? "Unknown sender")), " ",
      html("span", { class: "note" }, token && `with token ${token} `, device && from && ["from ", foreign(from)])),
    html("span", { class: "chip", "data-level": "warn" }, `${whole(times)}×`),
    html("p", { class: "note" }, foreign(reason)),
    html("span", { class: "note" }, ago(last)));
}

export function showRefusals({ value, error }) {
  if (error) return render(byId("refusals"), failed("Cannot read the refusals", error));
  render(byId("refusals"),
    value.refusals.length === 0
      ? empty("None", "A sender that a gateway turns away is listed here with the reason.")
      : html("ul", { class: "scroll" }, value.refusals.map(refusal)),
    value.unlisted > 0 && html("p", { class: "note" }, `There was no room to list ${count(value.unlisted, "earlier refusal")}.`));
}
