// The process model of each pair of an input and an output: gain, time constants and dead time.

import { h } from "../lib/dom.js";
import { interval, percent } from "../lib/format.js";
import { card, table } from "../lib/widgets.js";

const UNKNOWN = "Not determined";
// Beyond this gap between the two step responses, the process model is only a sketch of the state-space model.
const ROUGH = 0.1;

/** An estimate with its interval and its unit, or that the data do not determine it. */
export function estimate({ value, lower, upper }, unit = "") {
  return value == null ? UNKNOWN : `${interval(value, lower, upper)} ${unit}`.trim();
}

export function processCard(process, outputs, inputs, clock) {
  const each = clock.unit === "s" ? "s" : "sample";
  const lines = (texts) => texts.filter(Boolean).map((text) => h("div", text));
  function row(pair, name) {
    const rate = ["", `per ${each}`, `per ${each}²`][pair.integrators];
    const lags = pair.time_constants.map((lag) => estimate(lag, clock.unit));
    const more = [
      pair.integrates && (pair.integrators > 1 ? "Integrates twice" : "Integrates"),
      ...pair.resonances.flatMap(({ frequency, damping }) => [
        `Resonance at ${estimate(frequency, clock.frequencyUnit)}`,
        `Damping ${estimate(damping)}`,
      ]),
      pair.lead && `Lead ${estimate(pair.lead, clock.unit)}`,
      pair.mismatch > ROUGH && `Rough: its step response is up to ${percent(pair.mismatch, 2)} off`,
    ];
    const cells = [lags.length ? lags : ["–"], [estimate(pair.dead_time, clock.unit)], more].map(lines);
    return [name, estimate(pair.gain, rate), ...cells];
  }
  const rows = inputs.flatMap((input, j) => outputs.map((output, i) => row(process[i][j], `${input} → ${output}`)));
  const banded = process.flat().some((pair) => pair.gain.lower != null);
  const note = `The simplest form that the data support${banded ? ", with 95% intervals" : ""}.`;
  return card({ title: "Process model", note }, table(["Path", "Gain", "Time constants", "Dead time", "Other"], rows));
}
