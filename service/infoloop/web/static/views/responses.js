// Step and Bode plots, a row for each pair of an input and an output.

import { h } from "../lib/dom.js";
import { plot } from "../lib/plot.js";
import { card, paged } from "../lib/widgets.js";

const decibels = (gain) => 20 * Math.log10(gain);

/** One curve of a band whose value, lower and upper are each lists over the points. */
export function curve(band, pick) {
  return { value: band.value.map(pick), lower: band.lower?.map(pick), upper: band.upper?.map(pick) };
}

/** A view of the API's `responses`. */
export function responsesCard(outputs, inputs, clock, banded = true) {
  const lines = [{ colour: "model" }];
  const frequency = { label: `frequency (${clock.frequencyUnit})`, log: true };

  function row([i, j]) {
    const step = plot({
      title: "Step",
      detail: "output per unit of input",
      lines,
      x: { label: `time (${clock.unit})` },
    });
    const gain = plot({ title: "Gain", detail: "dB", lines, x: frequency, y: { least: 6 } });
    const phase = plot({ title: "Phase", detail: "degrees", lines, x: frequency, y: { least: 20 } });
    function show(responses) {
      step.show({ x: responses.time, curves: [curve(responses.step, (at) => at[i][j])] });
      gain.show({ x: responses.frequency, curves: [curve(responses.magnitude, (at) => decibels(at[i][j]))] });
      phase.show({ x: responses.frequency, curves: [curve(responses.phase, (at) => at[i][j])] });
    }
    const plots = h("div.thirds", step.element, gain.element, phase.element);
    return { element: h("div", h("h3", `${inputs[j]} → ${outputs[i]}`), plots), show };
  }

  const pairs = inputs.flatMap((_, j) => outputs.map((_, i) => [i, j]));
  const { element, show } = paged("Pairs", pairs, 4, row);
  const note = banded && "Shaded: the 95% band. Where it is wide, the data has said little so far.";
  return { element: card({ title: "Step and frequency responses", note }, element), show };
}
