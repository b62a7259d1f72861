// Numbers and times as people read them. The page is in English, so its numbers are too.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumSignificantDigits: 2 });
export const times = (ratio) => `${ratio.toFixed(ratio < 10 ? 2 : 1)}×`;
export const count = (n, noun) => `${whole(n)}\u00a0${noun}${n === 1 ? "" : "s"}`;

// A measured value, which may be of any size, rounded to some digits.
export function measure(value, digits) {
  const size = Math.abs(value);
  const notation = size !== 0 && (size < 1e-4 || size >= 1e15) ? "scientific" : size >= 10 ** digits ? "compact" : "standard";
  return formatter({ notation, maximumSignificantDigits: digits })(value);
}

// A stored value with all its digits, of which a float has at most 17.
export const exact = (value) => measure(value, 17);

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), 5);
  return `${Number((n / 1000 ** power).toPrecision(3))}\u00a0${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${whole(seconds / 86400)} days`;
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  return seconds > 0 ? `${duration(Math.round(seconds))} ago` : `in ${duration(Math.round(-seconds))}`;
}

// A time on an axis, in as much detail as suits the axis's length in milliseconds.
export function timeLabel(time, length) {
  const days = length / 86_400_000;
  if (days < 2) return new Date(time).toLocaleTimeString("en-GB", { timeStyle: length < 240_000 ? "medium" : "short" });
  return new Date(time).toLocaleDateString("en-GB", days > 180 ? { month: "short", year: "numeric" } : { day: "numeric", month: "short" });
}

// A time as the value of an <input type="datetime-local">.
export const localInput = (time) => new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);

export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

// Sorted whole numbers, as in 0–3, 7.
export const numberRanges = (numbers) =>
  numbers.map((n, i) => (numbers[i - 1] !== n - 1 ? `, ${n}` : numbers[i + 1] !== n + 1 ? `–${n}` : "")).join("").slice(2);
