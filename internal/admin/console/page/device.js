// The chosen device: its rule, latest values and charts.

import { address, chooseTime, nameAndSite } from "./address.js";
import { Task } from "./api.js";
import { timeline } from "./charts.js";
import { byId, empty, failed, foreign, html, render } from "./dom.js";
import { ago, exact, localInput, measure, moment, whole } from "./format.js";
import { describeRule, ruleButtons } from "./rule.js";
import { chartsPerPage, rangeOf, ranges, readDevice, seriesKey, tagsOf } from "./series.js";

// A press that moves fewer pixels than this is a tap, and no zoom.
const leastDrag = 8;
// A longer text goes where the chart would be, and not beside the metric's name.
const shortText = 24;

const reading = new Task();
let device; // The id of the device on show.
let shown = {}; // What readDevice returned, or its error.
let page = 0;
let cursor; // The time that the reader is pointing at.
let drag; // While a pointer is down: its plot's box, where it went down, and the times that it has selected.
let datesEdited = false;

// pending says to show that an answer is awaited, which a refresh does not.
async function load({ pending }) {
  if (pending) {
    byId("device").ariaBusy = true;
    showDevice();
  }
  const outcome = await reading.run(async (signal) =>
    (device ? readDevice(address(), { filter: byId("series-filter").value, page, first: shown.first }, signal) : {}));
  if (!outcome) return;
  shown = outcome.value ?? outcome;
  byId("device").ariaBusy = false;
  showDevice();
}

export async function refreshDevice() {
  if (!reading.busy) await load({ pending: false });
}

const tagChip = (tag) => html("span", { class: "chip" }, foreign(tag));

export const showDeviceRule = () => render(byId("device-rule"), device && [describeRule(device), ruleButtons(device)]);

function showDevice() {
  const { known, latest, last, endsAtLast, commonTags, from, to } = shown;
  byId("device").hidden = !device;
  if (!device) return;
  render(byId("device-title"),
    html("h3", {}, foreign(device)), known && nameAndSite(known), commonTags?.map(tagChip),
    last && html("span", { class: "note" }, `Last reading ${ago(last)}`, endsAtLast && `, on ${moment(last)}. The charts end there.`));
  render(byId("ranges"), [...ranges].map(([name, [label]]) =>
    html("button", { type: "button", "data-range": name, "aria-pressed": String(name === rangeOf(address())) }, label)));
  if (to && !datesEdited) [byId("from").value, byId("to").value] = [localInput(from), localInput(to)];
  byId("series-filter").hidden = !(latest?.length > chartsPerPage) && !byId("series-filter").value;
  showDeviceRule();
  showCharts();
}

function showCharts() {
  const { error, latest, series, matching, notice } = shown;
  render(byId("charts"),
    error && failed("Cannot read this device", error.message),
    latest?.length === 0 && empty("This device has no readings", "Ids are matched exactly, capitals included."),
    matching === 0 && empty("No series matches", "The filter looks at metrics and tags."),
    notice && html("p", { class: "note" }, notice),
    matching > chartsPerPage && pager(),
    series?.length > 0 && html("div", { class: "series-list" }, series.map(seriesChart)));
}

function pager() {
  const first = shown.page * chartsPerPage;
  const end = first + shown.series.length;
  return html("nav", { class: "pager", "aria-label": "Series" },
    html("span", { class: "note" }, `Series ${whole(first + 1)} to ${whole(end)} of ${whole(shown.matching)}`),
    html("button", { type: "button", "data-page": shown.page - 1, disabled: first === 0 }, "Previous"),
    html("button", { type: "button", "data-page": shown.page + 1, disabled: end >= shown.matching }, "Next"));
}

// A mean is given to 10 digits, past which it has only the noise of its sum.
const meanOf = ({ min, max, avg }) => (min === max ? exact(min) : measure(avg, 10));

function seriesChart(series) {
  const { from, to, last, commonTags } = shown;
  const { metric, points, value, text, ts } = series;
  const distance = (point) => Math.abs(point.time - cursor);
  const pointed = cursor && points.length > 0 && points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  const isLong = text.length > shortText;
  return html("div", { class: "series", "data-key": seriesKey(series), tabindex: points.length > 0 && 0, role: "group", "aria-label": metric },
    html("h4", {}, foreign(metric),
      tagsOf(series).filter((tag) => !commonTags.includes(tag)).map(tagChip),
      html("b", {}, pointed ? meanOf(pointed) : !isLong && (text || value === null ? foreign(text) : exact(value)))),
    html("p", { class: "note", "aria-live": pointed && "polite" },
      pointed ? `${exact(pointed.min)} to ${exact(pointed.max)} · ${moment(pointed.time)}` : Math.abs(Date.parse(ts) - last) > 60_000 && ago(ts)),
    isLong && html("p", { class: "text", tabindex: 0 }, foreign(text)),
    points.length > 0
      ? timeline(points, { from, to, cursor: pointed, selection: drag?.selection, label: `${metric}. The arrow keys move along it.` })
      : !isLong && html("p", { class: "empty" }, value === null ? "Text has no chart." : "No readings in this range."));
}

function point(time) {
  if (time === cursor) return;
  cursor = time;
  showCharts();
}

// Keeps the device in view while the panels above it fill in, until the reader takes over.
function reveal() {
  const observer = new ResizeObserver(() => byId("device").scrollIntoView({ block: "nearest" }));
  observer.observe(document.body);
  for (const name of ["wheel", "pointerdown", "keydown"]) addEventListener(name, () => observer.disconnect(), { once: true });
  setTimeout(() => observer.disconnect(), 10_000);
}

function followAddress() {
  if (address().device !== device) {
    [device, shown, page, byId("series-filter").value] = [address().device, {}, 0, ""];
    reveal();
  }
  [cursor, datesEdited] = [undefined, false];
  load({ pending: true });
}

const chooseDates = (times) => {
  const [from, to] = times.toSorted((a, b) => a - b).map((time) => new Date(time).toISOString());
  chooseTime({ from, to });
};

addEventListener("hashchange", followAddress);
followAddress();

byId("device").addEventListener("click", ({ target: { dataset } }) => {
  if (dataset.range) chooseTime({ range: dataset.range });
  if (dataset.page) {
    page = Number(dataset.page);
    load({ pending: true });
  }
});

byId("series-filter").addEventListener("input", () => {
  page = 0;
  load({ pending: true });
});

byId("dates").addEventListener("focusin", () => {
  datesEdited = true;
});

byId("dates").addEventListener("submit", (event) => {
  event.preventDefault();
  chooseDates([new Date(byId("from").value), new Date(byId("to").value)]);
});

const charts = byId("charts");
const plotUnder = (event) => event.target.closest(".plot")?.getBoundingClientRect();
const timeAt = (x, box) => shown.from + Math.min(Math.max((x - box.left) / box.width, 0), 1) * (shown.to - shown.from);

charts.addEventListener("pointerdown", (event) => {
  const box = plotUnder(event);
  drag = box && event.button === 0 ? { box, x: event.clientX } : undefined;
  point(box && timeAt(event.clientX, box));
});

charts.addEventListener("pointermove", (event) => {
  const box = drag?.box ?? plotUnder(event);
  if (drag) drag.selection = Math.abs(event.clientX - drag.x) >= leastDrag && [timeAt(drag.x, box), timeAt(event.clientX, box)];
  point(box && timeAt(event.clientX, box));
});

for (const name of ["pointerup", "pointercancel"]) {
  addEventListener(name, () => {
    const selection = drag?.selection;
    drag = undefined;
    if (!selection) return;
    showCharts();
    if (name === "pointerup") chooseDates(selection);
  });
}

// A finger leaves as soon as it lifts, and its value stays until the next tap.
charts.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && point(undefined));
charts.addEventListener("focusout", ({ relatedTarget }) => !charts.contains(relatedTarget) && point(undefined));

charts.addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || !event.target.matches(".series")) return;
  event.preventDefault();
  const times = shown.series.find((series) => seriesKey(series) === event.target.dataset.key).points.map((p) => p.time);
  const onward = direction > 0 ? times.find((time) => time > cursor) : times.findLast((time) => time < cursor);
  point(onward ?? cursor ?? times.at(-1));
});
