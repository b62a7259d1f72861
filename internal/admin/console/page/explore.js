// The device search, and the chosen device's latest values and charts. The choice is kept in the address.

import { get, latestOnly } from "./api.js";
import { timeline } from "./charts.js";
import { byId, empty, failed, foreign, html, render } from "./dom.js";
import { ago, clock, day, measure, moment } from "./format.js";

const mostMatches = 10;
const mostSeries = 48;

// The length of each range and of its steps, in seconds.
const ranges = { "5 min": [300, 2], "1 h": [3600, 30], "24 h": [86400, 600], "7 d": [604800, 3600], "30 d": [2592000, 21600] };

let range = "5 min";
let matches; // The answer to the last search.
let shown; // The device on show, with its series.
let cursor; // The time that the reader is pointing at.

const chosen = () => new URLSearchParams(location.hash.slice(1)).get("device");

export const deviceLink = (device, ...more) =>
  html("a", { href: `#${new URLSearchParams({ device })}`, "data-key": device, "aria-current": device === chosen() && "true" }, foreign(device), more);

const newestSearch = latestOnly();

async function search() {
  const text = byId("search").value.trim();
  matches = { text, ...(await newestSearch(get("v1/devices", { search: text, limit: mostMatches }).catch((error) => ({ error })))) };
  showMatches();
}

function showMatches() {
  const { text, rows, next, error } = matches;
  if (error) return render(byId("matches"), failed("Cannot list the devices", error.message));
  if (rows.length === 0) {
    return render(byId("matches"), text
      ? empty("No device matches", "No id, name or site contains “", foreign(text), "”.")
      : empty("No readings are stored yet", "A device is listed here as soon as its first reading is."));
  }
  render(byId("matches"), html("div", { class: "matches" },
    rows.map((row) => deviceLink(row.device, row.name && html("span", { class: "note" }, " ", foreign(row.name)))),
    next && html("span", { class: "note" }, "and more: type to narrow them down")));
}

const seriesKey = (row) => JSON.stringify([row.metric, row.tags]);

async function read(device) {
  const [length, step] = ranges[range].map((seconds) => seconds * 1000);
  const latest = await get("v1/latest", { device, limit: mostSeries });
  if (latest.rows.length === 0) return { device, series: [] };
  const last = Math.max(...latest.rows.map((row) => Date.parse(row.ts)));
  // A device that has fallen silent is shown up to its last reading, rather than as an empty chart.
  const silent = last < Date.now() - length;
  // Whole steps, so that everyone who looks at this device asks the same question.
  const to = (Math.floor((silent ? last : Math.max(last, Date.now())) / step) + 1) * step;
  const from = to - length;
  const steps = await get("v1/series", {
    device, from: new Date(from).toISOString(), to: new Date(to).toISOString(), step: `${step}ms`, limit: 10000,
  });
  const points = Map.groupBy(steps.rows.filter((row) => row.avg !== null).map((row) => ({ ...row, time: Date.parse(row.ts) })), seriesKey);
  const series = latest.rows.map((row) => ({ ...row, points: points.get(seriesKey(row)) ?? [] }));
  return { device, from, to, last, silent, series, partial: Boolean(latest.next || steps.next) };
}

const newestRead = latestOnly();

async function load() {
  const device = chosen();
  shown = await newestRead(device ? read(device).catch((error) => ({ device, error })) : Promise.resolve());
  showDevice();
}

// The tags that all of a device's series have are shown once, and only the others on each chart.
const tagsOf = (series) => Object.entries(series.tags).map(([name, value]) => `${name}=${value}`);
const isCommon = (tag) => shown.series.every((series) => tagsOf(series).includes(tag));
const tagChip = (tag) => html("span", { class: "chip" }, foreign(tag));

function showDevice() {
  if (!shown) return render(byId("device"));
  const { device, error, series, last, silent, partial } = shown;
  render(byId("device"),
    html("header", {},
      html("h3", {}, foreign(device)),
      series?.length > 0 && tagsOf(series[0]).filter(isCommon).map(tagChip),
      last && html("span", { class: "note" }, `Last reading ${ago(last)}`, silent && `, on ${moment(last)}. The charts end there.`),
      html("div", { class: "choice", role: "group", "aria-label": "Time range" },
        Object.keys(ranges).map((name) => html("button", { type: "button", "data-range": name, "aria-pressed": String(name === range) }, name)))),
    error && failed("Cannot read this device", error.message),
    series?.length === 0 && empty("This device has no readings", "Ids are matched exactly, capitals included."),
    series?.length > 0 && html("div", { class: "series-list" }, series.map(seriesChart)),
    partial && html("p", { class: "note" }, "This device has more series than fit here. ", html("code", {}, "saltline query"), " prints them all."));
}

function seriesChart(series) {
  const { from, to } = shown;
  const { metric, points, value, text, ts } = series;
  const distance = (point) => Math.abs(point.time - cursor);
  const pointed = cursor && points.length > 0 && points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  return html("div", { class: "series", "data-key": seriesKey(series), tabindex: points.length > 0 && 0, role: "group", "aria-label": metric },
    html("h4", {}, foreign(metric),
      tagsOf(series).filter((tag) => !isCommon(tag)).map(tagChip),
      html("b", {}, pointed ? measure(pointed.avg, 5) : text || value === null ? foreign(text.slice(0, 80)) : measure(value))),
    html("p", { class: "note", "aria-live": pointed && "polite" }, pointed ? `${measure(pointed.min, 5)} to ${measure(pointed.max, 5)} · ${day(pointed.time)}, ${clock(pointed.time, "medium")}` : Date.parse(ts) < shown.last - 60_000 && ago(ts)),
    points.length > 0
      ? timeline(points, { from, to, cursor: pointed, label: `${metric} over ${range}. The arrow keys move along it.`, timeLabel: to - from > 86400_000 ? day : clock })
      : html("p", { class: "empty" }, value === null ? "Text has no chart." : "No readings in this range."));
}

function point(time) {
  if (time === cursor) return;
  cursor = time;
  showDevice();
}

// Brings the charts up to date, and a list that failed or is of a fleet that is still small. A search is too costly to repeat.
export const refreshDevices = () => Promise.all([load(), (!matches || matches.error || (!matches.text && !matches.next)) && search()]);

let typing;
byId("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(search, 200);
});

byId("search-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  clearTimeout(typing);
  await search();
  const best = matches.rows?.find((row) => row.device === matches.text) ?? matches.rows?.[0];
  if (best) location.hash = new URLSearchParams({ device: best.device });
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, dialog")) return;
  event.preventDefault();
  byId("search").focus();
});

addEventListener("hashchange", async () => {
  if (matches) showMatches();
  await load();
  byId("device").scrollIntoView({ block: "nearest" });
});

const panel = byId("device");

panel.addEventListener("click", (event) => {
  if (!event.target.dataset.range) return;
  range = event.target.dataset.range;
  load();
});

panel.addEventListener("pointermove", (event) => {
  const box = event.target.closest(".plot")?.getBoundingClientRect();
  point(box && shown.from + ((event.clientX - box.left) / box.width) * (shown.to - shown.from));
});

panel.addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || !event.target.matches(".series")) return;
  event.preventDefault();
  const times = shown.series.find((series) => seriesKey(series) === event.target.dataset.key).points.map((p) => p.time);
  const onward = direction > 0 ? times.find((time) => time > cursor) : times.findLast((time) => time < cursor);
  point(onward ?? cursor ?? times.at(-1));
});

for (const name of ["pointerleave", "focusout"]) panel.addEventListener(name, () => point(undefined));
