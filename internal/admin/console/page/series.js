// Reads a device's series from the query API. Times and lengths are in milliseconds.

import { get, getAll } from "./api.js";

const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];

// The ranges by their names in the address, each with its label and length.
export const ranges = new Map([
  ["5m", ["5 min", 5 * minute]], ["1h", ["1 h", hour]], ["24h", ["24 h", day]], ["7d", ["7 d", 7 * day]], ["30d", ["30 d", 30 * day]], ["all", ["All"]],
]);

export const chartsPerPage = 24;

// About one point for every two pixels of a chart.
const mostPoints = 180;
const steps = [10, 100, 500, second, 2 * second, 10 * second, 30 * second, minute, 5 * minute, 10 * minute, hour, 3 * hour, 6 * hour, day];
// As in the query API, a reading up to this far ahead of the clock is of the present.
const clockSkew = minute;

const iso = (time) => new Date(time).toISOString();

export const seriesKey = (row) => JSON.stringify([row.metric, row.tags]);
export const tagsOf = (row) => Object.entries(row.tags).map(([name, value]) => `${name}=${value}`);

// Returns the name of the range that an address asks for, or nothing if it gives dates.
export const rangeOf = ({ range, from, to }) => (Date.parse(from) < Date.parse(to) ? undefined : ranges.has(range) ? range : "5m");

// Whole steps, so that everyone who looks at a device asks the same question, and long ones come from the hourly rollup.
function inSteps(from, to) {
  const step = steps.find((length) => (to - from) / length <= mostPoints) ?? Math.ceil((to - from) / mostPoints / day) * day;
  return { from: Math.floor(from / step) * step, to: Math.ceil(to / step) * step, step };
}

const readSteps = (question, { from, to, step }, signal) => getAll("v1/series", { ...question, from: iso(from), to: iso(to), step: `${step}ms` }, signal);

// Finds the hour of a device's first reading, by narrowing down on the first step that has any.
async function firstHour(device, last, signal) {
  let [from, to] = [0, Math.ceil((last + 1) / day) * day];
  for (const step of [100 * day, day, hour]) {
    const { rows } = await readSteps({ device }, { from, to, step }, signal);
    from = rows.reduce((least, row) => Math.min(least, Date.parse(row.ts)), Math.floor(last / step) * step);
    to = from + step;
  }
  return from;
}

// Returns the times that the charts span. A device that has fallen silent is shown up to its last reading.
async function spanOf(asked, last, first, signal) {
  const range = rangeOf(asked);
  if (!range) return { from: Date.parse(asked.from), to: Date.parse(asked.to) };
  if (range === "all") {
    const from = first ?? (await firstHour(asked.device, last, signal));
    return { ...inSteps(from, last + 1), first: from };
  }
  const [, length] = ranges.get(range);
  const endsAtLast = last < Date.now() - length || last > Date.now() + clockSkew;
  const to = (endsAtLast ? last : Math.max(last, Date.now())) + 1;
  return { ...inSteps(to - length, to), endsAtLast };
}

// Returns all of a device's latest values, and the points of one page of the series that match a filter.
// first is what an earlier call found to be the start of the range "all".
export async function readDevice(asked, { filter, page, first }, signal) {
  const { device } = asked;
  const [{ rows: latest }, { rows: [known] }] = await Promise.all([getAll("v1/latest", { device }, signal), get("v1/devices", { device }, signal)]);
  if (latest.length === 0) return { known, latest };
  const times = latest.map((row) => Date.parse(row.ts)).sort((a, b) => a - b);
  const last = times.findLast((time) => time <= Date.now() + clockSkew) ?? times.at(-1);
  const span = await spanOf(asked, last, first, signal);

  const words = filter.toLowerCase().split(/\s+/);
  const matching = latest.map((row) => ({ ...row, label: [row.metric, ...tagsOf(row)].join(" ") }))
    .filter((row) => words.every((word) => row.label.toLowerCase().includes(word)))
    .sort((a, b) => a.label.localeCompare(b.label, "en", { numeric: true }));
  const visible = matching.slice(page * chartsPerPage, (page + 1) * chartsPerPage);
  // One question does for a device with few series. One with many is asked only for the metrics on show.
  const questions = latest.length <= chartsPerPage ? [{ device }] : [...new Set(visible.map((row) => row.metric))].map((metric) => ({ device, metric }));
  const answers = await Promise.all(questions.map((question) => readSteps(question, inSteps(span.from, span.to), signal)));
  const points = Map.groupBy(answers.flatMap(({ rows }) => rows).filter((row) => row.avg !== null).map((row) => ({ ...row, time: Date.parse(row.ts) })), seriesKey);
  return {
    known, latest, last, ...span, page, matching: matching.length, notice: answers[0]?.notice,
    commonTags: tagsOf(latest[0]).filter((tag) => latest.every((row) => tagsOf(row).includes(tag))),
    series: visible.map((row) => ({ ...row, points: points.get(seriesKey(row)) ?? [] })),
  };
}
