// The result of LTI-ICA: the hidden controls, the environments that reveal them, and the system that they drive.

import { h } from "../lib/dom.js";
import { count, number, percent } from "../lib/format.js";
import { plot } from "../lib/plot.js";
import { card, paged, shown, table } from "../lib/widgets.js";
import { polesCard } from "./poles.js";
import { responsesCard } from "./responses.js";

export function ltiFacts({ result, input_names: inputs }) {
  const { system, variability, lengths, confounded } = result;
  const faults = ["controllable", "observable", "stable"].filter((property) => !system[property]);
  const condition = variability.condition_number && `condition number ${number(variability.condition_number, 3)}`;
  return [
    ["Hidden controls", inputs.length, confounded.length ? "not all told apart" : "all told apart"],
    ["Environments", lengths.length, `${count(lengths.reduce((a, b) => a + b))} steps in all`],
    ["Variability", `rank ${variability.rank} of ${inputs.length}`, condition],
    ["Order", system.order, faults.length ? `not ${faults.join(", not ")}` : "stable and minimal"],
    ["Reliability", percent(Math.min(...result.reliability)), inputs.length > 1 && "of the weakest control"],
  ];
}

export function ltiCards({ result, output_names: outputs, input_names: inputs, environments: labels }, clock) {
  const names = result.lengths.map((_, k) => labels?.[k] ?? String(k));
  return [
    controls(result, inputs, names, clock),
    h("div.halves", environments(result, inputs, names), shown(polesCard(clock), result.responses.poles)),
    shown(responsesCard(outputs, inputs, clock, false), result.responses),
  ];
}

function controls({ controls: values, stride, lengths, reliability }, inputs, names, clock) {
  const start = (k) => lengths.slice(0, k).reduce((a, b) => a + b, 0) * clock.period;
  const rules = lengths.map((_, k) => ({ x: start(k), label: names[k] }));
  const x = values[0].map((_, row) => row * stride * clock.period);
  function control(title, k) {
    const known = values[k].some((value) => value != null);
    const detail = known ? `reliability ${percent(reliability[k])}` : "these environments do not tell it from another";
    const axis = { label: `time (${clock.unit})` };
    const view = plot({ title, detail, lines: [{ colour: "input" }], rules, x: axis, height: 120, group: "controls" });
    return { element: view.element, show: () => view.show({ x, curves: [{ value: values[k] }] }) };
  }
  const note = `The environments lie end to end, parted by dashed lines.
    ${stride > 1 ? `One step in ${count(stride)} is drawn.` : ""}
    Reliability is the share of a control's variation that the outputs reveal.`;
  return card({ title: "Hidden controls", note }, shown(paged("Controls", inputs, 4, control), values));
}

function environments({ variances, next_environment: next }, inputs, names) {
  const row = (name, values) => [name, ...values.map((value) => number(value, 3))];
  const rows = [...variances.map((values, k) => row(names[k], values)), row("Best to add next", next)];
  const note = "The variance of each control. Controls are told apart where their variances change differently.";
  return card({ title: "Environments", note }, table(["Environment", ...inputs], rows));
}
