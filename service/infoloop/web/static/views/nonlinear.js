// The nonlinear elements of a fit: each with its parameters and its curve.

import { h } from "../lib/dom.js";
import { capital, interval } from "../lib/format.js";
import { plot } from "../lib/plot.js";
import { card, paged, shown, table } from "../lib/widgets.js";

export const words = (name) => capital(name.replaceAll("_", " "));

/** Backlash goes up one side of a loop and down the other, so it has two curves over one axis. */
function graph({ kind, curve: { x, y, lower, upper, x_label: xLabel, y_label: title } }) {
  const count = kind === "backlash" ? x.length / 2 : x.length;
  const side = (first, backwards) => {
    const part = (list) => list.slice(first, first + count)[backwards ? "reverse" : "slice"]();
    return { x: part(x), value: part(y), lower: part(lower), upper: part(upper) };
  };
  const curves = kind === "backlash" ? [side(0, false), side(count, true)] : [side(0, x[0] > x.at(-1))];
  const lines = curves.map(() => ({ colour: "model" }));
  return shown(plot({ title, lines, x: { label: xLabel }, height: 180 }), { x: curves[0].x, curves });
}

export function elementsCard(elements, outputs, inputs, scores) {
  function view(each) {
    const place = each.input == null ? outputs[each.output] : `${inputs[each.input]} → ${outputs[each.output]}`;
    const rows = each.parameters.map(({ name, value, lower, upper }) => [words(name), interval(value, lower, upper)]);
    const parts = h("div.grid", graph(each), table(["Parameter", "Estimate (95% interval)"], rows));
    return { element: h("div", h("h3", `${words(each.kind)}: ${place}`), parts), show() {} };
  }
  const note = `In the order in which a signal meets them, over the range of the log. Shaded: the 95% band.
    The process model, poles and responses on this page are those of the best linear model.`;
  return card({ title: "Nonlinear elements", note }, scores, paged("Elements", elements, 6, view).element);
}
