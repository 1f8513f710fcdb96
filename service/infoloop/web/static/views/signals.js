// A session's outputs and inputs against their limits, and the forecast of its outputs.

import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { plot } from "../lib/plot.js";
import { card, paged, rewritten, toggle } from "../lib/widgets.js";
import { curve } from "./responses.js";

/** A plot's title, and a channel's limits as rules and in words. */
function limited({ name, min, max }) {
  const [low, high] = [min, max].map((limit) => number(limit, 8));
  const words = min != null && max != null ? `${low} to ${high}` : min != null ? `at least ${low}` : `at most ${high}`;
  const rules = [min, max].filter((limit) => limit != null).map((y) => ({ y, colour: "limit" }));
  return { title: name, detail: rules.length ? `limits: ${words}` : "no limits", rules };
}

/** A view of `{recent, history}`, of which the reader chooses one. */
export function signalsCard({ outputs, inputs }, clock, span) {
  const shared = { group: "signals", latest: true, height: 132, x: { bare: true } };
  const x = { label: `time (${clock.unit})` };

  function output(channel, k) {
    const lines = [{ colour: "model", shape: "none" }, { colour: "output" }];
    const { element, show } = plot({ ...limited(channel), ...shared, lines });
    const curves = (rows) => [{ lower: rows.lower?.[k], upper: rows.upper?.[k] }, { value: rows.x[k] }];
    return { element, show: (rows) => show({ x: rows.time, curves: curves(rows) }) };
  }

  function input(channel, k) {
    const lines = [{ colour: "input", shape: "held" }];
    const last = k % 4 === 3 || k === inputs.length - 1;
    const { element, show } = plot({ ...limited(channel), ...shared, lines, ...(last && { x }) });
    return { element, show: (rows) => show({ x: rows.time, curves: [{ value: rows.u[k] }] }) };
  }

  const views = [paged("Outputs", outputs, 4, output), paged("Inputs", inputs, 4, input), rewritten("span", legend)];
  let latest = {};

  function show(data) {
    latest = data;
    const rows = data[span];
    if (rows) for (const view of views) view.show({ ...rows, time: rows.t.map((t) => t * clock.period) });
  }

  const tools = toggle("Steps shown", { recent: "Latest", history: "Whole run" }, span, (chosen) => {
    span = chosen;
    element.querySelector("figcaption button:not([hidden])")?.click();
    show(latest);
  });
  const element = card({ title: "Signals", note: views[2].element, tools }, views[0].element, views[1].element);
  return { element, show };
}

function legend({ lower, x, stride = 1 }) {
  return [
    h("span.key.output", "measured output"),
    lower && h("span.key.model.band", "predicted one step ahead, 95%"),
    h("span.key.input", "input"),
    h("span.key.limit", "limit"),
    x.some((values) => values.includes(null)) && h("span", "A break in a line is a lost sample."),
    stride > 1 && h("span", `One step in ${count(stride)} is drawn, so a brief peak may not show.`),
  ];
}

/** A view of the API's prediction. */
export function forecastCard({ outputs }, clock) {
  function output(channel, k) {
    const x = { label: `time ahead (${clock.unit})` };
    const { element, show } = plot({ ...limited(channel), lines: [{ colour: "model" }], x });
    const times = (mean) => mean.map((_, step) => (step + 1) * clock.period);
    return {
      element,
      show: ({ mean, ...band }) => show({ x: times(mean), curves: [curve({ value: mean, ...band }, (at) => at[k])] }),
    };
  }
  const { element, show } = paged("Outputs", outputs, 4, output, { layout: "grid" });
  const note = "What the model expects if every input rests from now on, with its 95% band.";
  return { element: card({ title: "Forecast", note }, element), show };
}
