// Numbers and times as people read them. The page is in English, so its numbers are too.

const formatter = (options) => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumSignificantDigits: 2 });
export const times = (ratio) => `${ratio.toFixed(ratio < 10 ? 2 : 1)}×`;
export const count = (n, noun) => `${whole(n)}\u00a0${noun}${n === 1 ? "" : "s"}`;

// A measured value, which may be of any size.
export function measure(value, digits = 7) {
  const size = Math.abs(value);
  const notation = size !== 0 && (size < 1e-4 || size >= 1e15) ? "scientific" : size >= 10 ** digits ? "compact" : "standard";
  return formatter({ notation, maximumSignificantDigits: digits })(value);
}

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

export const clock = (time, timeStyle = "short") => new Date(time).toLocaleTimeString("en-GB", { timeStyle });
export const day = (time) => new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
export const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
