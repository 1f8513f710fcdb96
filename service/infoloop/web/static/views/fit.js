// The result of a fit: the process model first, then the evidence, then the rest of what the model says.

import { h } from "../lib/dom.js";
import { capital, count, counted, interval, names, number } from "../lib/format.js";
import { plot } from "../lib/plot.js";
import { badge, card, paged, shown, table } from "../lib/widgets.js";
import { elementsCard, words } from "./nonlinear.js";
import { polesCard } from "./poles.js";
import { estimate, processCard } from "./process.js";
import { responsesCard } from "./responses.js";

const SIGNIFICANT = 0.01;
const MOTOR_UNITS = { resistance: "Ω", inductance: "H", motor_constant: "N·m/A", inertia: "kg·m²", damping: "N·m·s" };

const score = (value) => (value == null ? "–" : `${value.toFixed(value > 99.9 ? 2 : 1).replace("-", "−")}%`);

/** The worst output's fit, as a headline figure. */
export function fitFact(label, { simulation, k_step: ahead }, horizon) {
  const fits = (simulation ?? ahead).filter((fit) => fit != null);
  const how = `${fits.length > 1 ? "worst output, " : ""}${simulation ? "simulated" : `${horizon} steps ahead`}`;
  return [label, score(fits.length ? Math.min(...fits) : null), how];
}

/** A plant with one input and one output opens with its gain, its slowest time constant and its dead time. */
function processFacts({ process, delay }, clock) {
  const delays = ["Dead time", delay.some(Boolean) ? names(delay.map(clock.span), 3) : "None"];
  if (process?.flat().length !== 1 || process[0][0].dead_time.value == null) return [delays];
  const { gain, time_constants: lags, dead_time: wait, integrates } = process[0][0];
  const span = ({ value }) => `${value < 0 ? "−" : ""}${clock.span(Math.abs(value) / clock.period)}`;
  return [
    ["Gain", number(gain.value), integrates && "integrating"],
    lags.length > 0 && ["Time constant", span(lags[0]), lags.length > 1 && `and ${lags.slice(1).map(span).join(", ")}`],
    ["Dead time", wait.value ? span(wait) : "None"],
  ];
}

function wholeFact({ nonlinear, nonlinear_fits: fits }) {
  const worst = Math.min(...fits.map((each) => each.held_out ?? each.training));
  return fits.length > 0 && ["With its elements", score(worst), names([...new Set(nonlinear.map(({ kind }) => words(kind)))])];
}

function wholeScores(fits, outputs) {
  const rows = fits.map((each) => [outputs[each.output], ...[each.linear, each.training, each.held_out].map(score)]);
  return table(["Simulated fit", "Linear", "With the elements", "The same, held out"], rows);
}

export function fitFacts({ result }, clock) {
  const { held_out: heldOut, training, horizon } = result.validation;
  return [
    ...processFacts(result, clock),
    fitFact(heldOut ? "Held-out fit" : "Training fit", heldOut ?? training, horizon),
    wholeFact(result),
    ["Order", result.order, result.feedthrough ? "with feedthrough" : "no feedthrough"],
    ["Stability", capital(result.stability)],
    ["Rows", count(training.rows), heldOut && `${count(heldOut.rows)} held out to test`],
  ];
}

export function fitCards({ result, output_names: outputs, input_names: inputs }, clock) {
  return [
    result.process && processCard(result.process, outputs, inputs, clock),
    result.nonlinear.length > 0 && elementsCard(result.nonlinear, outputs, inputs, wholeScores(result.nonlinear_fits, outputs)),
    comparisonCard(result.validation, outputs, clock),
    h("div.halves", scores(result, outputs, inputs), shown(polesCard(clock), result.poles)),
    shown(responsesCard(outputs, inputs, clock, Boolean(result.responses.step.lower)), result.responses),
    residuals(result.validation.residuals, outputs, inputs),
    result.motor && motor(result.motor),
  ];
}

export function comparisonCard({ comparison: data, horizon }, outputs, clock) {
  const modelled = data.kind === "simulation" ? "simulated" : `predicted ${counted(horizon, "step")} ahead`;
  if (!data.rows.length) return card({ title: `Measured against ${modelled}`, note: "The data has been deleted." });
  const lines = [
    { colour: "output", label: "measured", width: 2.5 },
    { colour: "model", label: data.whole ? `linear, ${modelled}` : modelled },
    ...(data.whole ? [{ colour: "input", label: "with the elements, simulated" }] : []),
  ];
  const rules = data.held_out_from == null ? [] : [{ x: data.held_out_from * clock.period, label: "held out" }];
  const x = data.rows.map((row) => row * clock.period);
  function output(title, k) {
    const { element, show } = plot({ title, lines, rules, x: { label: `time (${clock.unit})` }, group: "comparison" });
    const curves = [data.measured, data.modelled, data.whole].filter(Boolean).map((rows) => ({ value: rows.map((row) => row[k]) }));
    return { element, show: () => show({ x, curves }) };
  }
  const note =
    rules.length > 0 && `Right of the dashed line, the ${data.whole ? "linear " : ""}model was fitted without the data that it is drawn over.`;
  return card({ title: `Measured against ${modelled}`, note }, shown(paged("Outputs", outputs, 4, output), data));
}

export function scoresTable({ simulation, k_step: ahead, one_step: oneStep }, horizon, outputs) {
  const rows = outputs.map((name, i) => [name, ...[simulation?.[i], ahead[i], oneStep[i]].map(score)]);
  return table(["Output", "Simulated", `${counted(horizon, "step")} ahead`, "1 step ahead"], rows);
}

function scores({ validation, gain }, outputs, inputs) {
  const cell = (i, j) => interval(gain.value[i][j], gain.lower?.[i][j], gain.upper?.[i][j]);
  const gains = gain && outputs.map((name, i) => [name, ...inputs.map((_, j) => cell(i, j))]);
  return card(
    { title: "Fit and static gain", note: "100% is a perfect fit, and 0% is no better than the mean." },
    scoresTable(validation.held_out ?? validation.training, validation.horizon, outputs),
    gain && table([gain.lower ? "Gain (95% interval)" : "Gain", ...inputs], gains),
  );
}

function verdict(p, passed, failed) {
  const evidence = p < 0.001 ? "p < 0.001" : `p = ${number(p, 2)}`;
  return p == null ? "" : [p < SIGNIFICANT ? badge(failed, "warning") : badge(passed, "good"), ` ${evidence}`];
}

function residuals(tests, outputs, inputs) {
  const rules = [-tests.bound, tests.bound].map((y) => ({ y }));
  function bars(title, detail, value) {
    const view = plot({
      title,
      detail,
      lines: [{ colour: "output", shape: "bars" }],
      rules,
      x: { label: "lag (samples)" },
    });
    return shown(view, { x: value.map((_, k) => k + 1), curves: [{ value }] });
  }
  function output(name, i) {
    const p = tests.input_p_value[i];
    const j = p.indexOf(Math.min(...p.filter((each) => each != null)));
    const own = tests.autocorrelation.map((lag) => lag[i]);
    const crossed = tests.input_correlation.map((lag) => lag[i][j]);
    const plots = [
      bars("With their own past", verdict(tests.whiteness_p_value[i], "White", "Not white"), own),
      j >= 0 && bars(`With ${inputs[j]}`, verdict(p[j], "Unrelated", "Related"), crossed),
    ];
    return { element: h("div", h("h3", `Errors of ${name}`), h("div.grid", plots)), show() {} };
  }
  const note = `Correlations of the one-step errors${inputs.length > 1 ? ", with the input that matters most" : ""}.
    If the model leaves only noise, 99% of the bars stay between the dashed lines.`;
  return card({ title: "Residual tests", note }, paged("Outputs", outputs, 4, output).element);
}

function motor(constants) {
  const row = ([name, unit]) => [capital(name.replace("_", " ")), estimate(constants[name]), unit];
  const rows = Object.entries(MOTOR_UNITS).map(row);
  const note = "The units hold if the data is in volts, amperes and radians a second.";
  return card({ title: "As a DC motor", note }, table(["Constant", "Estimate (95% interval)", "Unit"], rows));
}
