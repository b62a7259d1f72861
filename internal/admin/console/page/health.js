// The verdict and the key figures, which draw on all panels.

import { sparkline } from "./charts.js";
import { byId, foreign, html, prose, render } from "./dom.js";
import { compact, count, duration, percent, times, whole } from "./format.js";

const keptSamples = 180;
const history = { rate: [], lag: [], imbalance: [], letters: [] };

export function remember(name, value) {
  if (value !== undefined) history[name] = [...history[name], value].slice(-keptSamples);
}

export function showVerdict(level, headline, summary, problems = []) {
  byId("verdict").dataset.level = level;
  render(byId("headline"), headline);
  render(byId("summary"), summary);
  render(byId("findings"), problems.map(({ severity, text }) => html("li", { "data-level": severity === "warning" ? "warn" : "bad" }, prose(text))));
  document.title = `${headline} · saltline`;
}

function describeTraffic(view) {
  if (!view) return [];
  if (view.rate === 0) return ["No readings are arriving through a gateway."];
  const [hottest] = view.devices;
  const salted = view.devices.filter((device) => device.buckets > 1).length;
  return [
    hottest?.share >= 0.05 && [foreign(hottest.device), ` sends ${percent(hottest.share)} of all values. `],
    salted > 0 ? `With ${count(salted, "device")} salted, the` : "Nothing is salted, and the",
    ` busiest partition carries ${times(view.imbalance)} the mean.`,
  ];
}

// The verdict is the server's, and the same that 'saltline status' prints.
function judge({ traffic, status }) {
  if (!status) return showVerdict("idle", "Looking at the pipeline…");
  if (status.error) return showVerdict("bad", "The status is unknown", [], [{ text: status.error }]);
  const { verdict, problems } = status.value;
  const level = problems.length === 0 ? "ok" : problems[0].severity === "warning" ? "warn" : "bad";
  return showVerdict(level, verdict, level !== "bad" && describeTraffic(traffic?.value), problems);
}

// describe gives the figure, its unit, a note and the level. It is not called for what is unknown.
function tile(title, facts, describe, course, floor) {
  const [figure, unit, note, level] = facts ? describe(facts) : ["–", "", "Unknown"];
  return html("div", { class: "tile", "data-level": level },
    html("h2", {}, title),
    html("p", { class: "figure" }, figure, " ", html("small", {}, unit)),
    html("p", { class: "note" }, note),
    sparkline(facts ? course : [], floor));
}

export function showHealth(panels) {
  judge(panels);
  const view = panels.traffic?.value;
  const { flow, storage } = panels.status?.value ?? {};
  render(byId("tiles"),
    tile("Throughput", view, ({ rate, gateways }) =>
      [rate < 1e6 ? whole(rate) : compact(rate), "values/s", `Through ${count(gateways.length, "gateway")}`], history.rate, 1),
    tile("Lag", flow, ({ lag_seconds: seconds, lag_records: records, members }) =>
      [duration(seconds), "", `${count(records, "record")}, ${count(members.length, "member")}`, members.length === 0 ? "bad" : seconds > 60 && "warn"], history.lag, 5),
    tile("Busiest partition", view, ({ rate, imbalance, unsalted_imbalance: unsalted }) =>
      (rate === 0 ? ["–", "", "No load"] : [times(imbalance), "the mean", `${times(unsalted)} if unsalted`, imbalance >= 1.5 && "warn"]),
    view?.rate ? history.imbalance : [], view?.unsalted_imbalance || 1),
    tile("Dead letters", storage, ({ dead_letters: all, recent_dead_letters: recent }) =>
      [whole(all), "", `${recent === 0 ? "None" : whole(recent)} in the last hour`, recent > 0 && "warn"], history.letters, 10));
}
