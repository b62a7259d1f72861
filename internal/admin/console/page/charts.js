// Charts as SVG. They are laid out in percentages, so they follow their box with no measuring.

import { html, svg } from "./dom.js";
import { compact, measure, timeLabel, whole } from "./format.js";

const pc = (fraction) => `${(100 * fraction).toFixed(3)}%`;

// Returns round values that cover low to high in about the given number of steps.
function ticks(low, high, steps) {
  if (high - low <= Math.abs(high) * 1e-9) {
    const margin = Math.abs(high) / 10 || 1;
    [low, high] = [low === 0 ? 0 : low - margin, high + margin];
  }
  const rough = high / steps - low / steps;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// Returns the grid for some ticks with its labels, and the function that places a value between 0 (the top) and 1.
function axis(values, label) {
  const y = (value) => 1 - (value - values[0]) / (values.at(-1) - values[0]);
  const lines = values.map((value) => [
    svg("line", { class: "grid", x2: "100%", y1: pc(y(value)), y2: pc(y(value)) }),
    svg("text", { x: -8, y: pc(y(value)), dy: 4, "text-anchor": "end" }, label(value)),
  ]);
  return [{ lines, labels: values.map((value) => label(value)) }, y];
}

// The gutter holds an unseen copy of the axis labels, which makes it as wide as the widest.
const plot = (attributes, { lines, labels }, ...children) =>
  html("div", { class: "chart" },
    html("div", { class: "gutter" }, labels.map((text) => html("div", {}, text))),
    html("div", { class: "plot" }, svg("svg", { role: "img", ...attributes }, lines, children)));

const below = (x, anchor, text, optional) => svg("text", { class: optional && "optional", x: pc(x), y: "100%", dy: 16, "text-anchor": anchor }, text);

// A bar for each partition's rate, in front of one for the rate to compare it with.
export function bars(rates, others, { label, names: [name, otherName], steps }) {
  const n = rates.length;
  const [grid, y] = axis(ticks(0, Math.max(...rates, ...others), steps), compact);
  const mean = y(rates.reduce((sum, rate) => sum + rate, 0) / n);
  const labelEvery = 2 ** Math.max(0, Math.ceil(Math.log2(n / (n > 100 ? 8 : 16))));
  const bar = (kind, i, rate, width) =>
    svg("rect", { class: kind, x: pc((i + 0.5 - width / 2) / n), width: pc(width / n), y: pc(y(rate)), height: pc(1 - y(rate)), rx: n > 64 ? 0 : 2 });
  return plot({ "aria-label": label, class: n > 48 && "dense" }, grid,
    rates.map((rate, i) => svg("g", { tabindex: -1 },
      svg("text", { class: "readout", x: "100%", dy: -5, "text-anchor": "end" }, `Partition ${i}: ${whole(rate)}/s ${name}, ${whole(others[i])} ${otherName}`),
      svg("rect", { class: "slot", x: pc(i / n), width: pc(1 / n), height: "100%" }),
      bar("unsalted", i, others[i], 0.78),
      bar("actual", i, rate, 0.48),
      i % labelEvery === 0 && below((i + 0.5) / n, "middle", i, n > 8 && (i / labelEvery) % 2 === 1))),
    svg("line", { class: "mean", x2: "100%", y1: pc(mean), y2: pc(mean) }));
}

const path = (points) => `M${points.map(([x, y]) => `${x.toFixed(4)} ${y.toFixed(4)}`).join("L")}`;

const canvas = (attributes, ...children) => svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", ...attributes }, children);

// The recent course of a figure, from 0 to at least floor.
export function sparkline(values, floor) {
  const top = Math.max(floor, ...values);
  const points = values.map((value, i) => [i / (values.length - 1), 0.97 - (0.85 * value) / top]);
  return canvas({ "aria-hidden": "true" }, values.length > 1 && [
    svg("path", { class: "band", d: path([[0, 1], ...points, [1, 1]]) }),
    svg("path", { class: "trace", d: path(points) }),
  ]);
}

// Splits points where they are much further apart than usual, so that an outage shows as a gap.
function runs(points) {
  const gaps = points.slice(1).map((point, i) => point.time - points[i].time);
  const usual = gaps.toSorted((a, b) => a - b)[Math.floor((gaps.length - 1) / 2)];
  const found = [];
  points.forEach((point, i) => (i === 0 || gaps[i - 1] > 3 * usual ? found.push([point]) : found.at(-1).push(point)));
  return found;
}

// One series: its mean as a line, within a band from its least to its greatest value.
export function timeline(points, { from, to, label, cursor, selection }) {
  const scale = ticks(Math.min(...points.map((p) => p.min)), Math.max(...points.map((p) => p.max)), 2);
  const digits = Math.ceil(Math.log10(Math.max(-scale[0], scale.at(-1)) / (scale[1] - scale[0]))) + 2;
  const [grid, y] = axis(scale, (value) => measure(value, Math.min(Math.max(digits, 4), 12)));
  const x = (time) => Math.min(Math.max((time - from) / (to - from), 0), 1);
  const line = (run, field) => run.map((point) => [x(point.time), y(point[field])]);
  return plot({ "aria-label": label }, grid,
    canvas({}, runs(points).map((run) => [
      svg("path", { class: "band", d: path([...line(run, "max"), ...line(run, "min").reverse()]) }),
      svg("path", { class: run.length > 1 ? "trace" : "trace dots", d: `${path(line(run, "avg"))}h0` }),
    ])),
    ["start", "middle", "end"].map((anchor, i) => below(i / 2, anchor, timeLabel(from + ((to - from) * i) / 2, to - from))),
    selection && svg("rect", { class: "band", x: pc(x(Math.min(...selection))), width: pc(Math.abs(x(selection[1]) - x(selection[0]))), height: "100%" }),
    cursor && [
      svg("line", { class: "cursor", x1: pc(x(cursor.time)), x2: pc(x(cursor.time)), y2: "100%" }),
      svg("circle", { class: "actual", cx: pc(x(cursor.time)), cy: pc(y(cursor.avg)), r: 3.5 }),
    ]);
}
