// Numbers, times and lists in words.

const MISSING = "–";

/** A number to so many significant figures, with no trailing zeros. */
export function number(value, figures = 4) {
  if (!Number.isFinite(value)) return MISSING;
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(figures));
  const plain = size === 0 || (size >= 1e-4 && size < Math.max(1e6, 10 ** figures));
  return (plain ? String(rounded) : rounded.toExponential().replace("+", "")).replaceAll("-", "−");
}

/** The figures that tell apart values as large as `size` and as close as `resolution`. */
export function figuresFor(size, resolution) {
  return Math.min(15, Math.max(3, Math.ceil(Math.log10(size / resolution)) + 1 || 0));
}

export const count = (value) => value.toLocaleString("en-US");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (fraction, figures = 3) => (fraction == null ? MISSING : `${number(100 * fraction, figures)}%`);
export const orders = (model) => `${model.ar_order}, ${model.input_order}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text) + (/[.?]$/.test(text) ? "" : ".");

/** "1.5 (1.4 to 1.6)". */
export function interval(value, lower, upper) {
  if (lower == null && upper == null) return number(value);
  const figures = Math.min(8, Math.max(4, figuresFor(Math.abs(value), upper - lower)));
  const end = (bound) => (bound == null || Math.abs(bound) >= 1e100 ? "unbounded" : number(bound, figures));
  return `${number(value, figures)} (${end(lower)} to ${end(upper)})`;
}

const UNITS = [
  [2 * 86400, 86400, "days"],
  [2 * 3600, 3600, "h"],
  [120, 60, "min"],
  [1, 1, "s"],
  [1e-3, 1e-3, "ms"],
];

export function duration(seconds, figures = 3) {
  const [, size, unit] = UNITS.find(([least]) => seconds >= least) ?? [0, 1e-6, "µs"];
  return seconds === 0 ? "0 s" : `${number(seconds / size, figures)} ${unit}`;
}

export const moment = (seconds) =>
  new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/** The first few names, and how many more there are. */
export function names(all, most = 4) {
  return all.length > most ? `${all.slice(0, most - 1).join(", ")} and ${all.length - most + 1} more` : all.join(", ");
}

/** How to speak of time and frequency: in seconds and hertz if there is a sample time, otherwise in samples. */
export function clock(sampleTime) {
  return {
    period: sampleTime ?? 1,
    unit: sampleTime ? "s" : "samples",
    frequencyUnit: sampleTime ? "Hz" : "cycles/sample",
    span: (samples) => (sampleTime ? duration(samples * sampleTime) : `${number(samples, 3)} samples`),
  };
}
