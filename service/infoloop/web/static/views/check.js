// A finished model beside another log.

import { count, number } from "../lib/format.js";
import { card, table } from "../lib/widgets.js";
import { comparisonCard, fitFact, scoresTable } from "./fit.js";

export function checkFacts({ result }) {
  return [fitFact("Fit", result.scores, result.horizon), ["Rows", count(result.scores.rows)]];
}

export function checkCards({ result, output_names: outputs }, clock) {
  const note = "Only the model's initial state was fitted to this log. 100% is a perfect fit.";
  const bias = outputs.map((name, i) => [name, number(result.bias[i], 3)]);
  return [
    comparisonCard(result, outputs, clock),
    card(
      { title: "Fit on this log", note },
      scoresTable(result.scores, result.horizon, outputs),
      table(["Output", "Mean error"], bias),
    ),
  ];
}
