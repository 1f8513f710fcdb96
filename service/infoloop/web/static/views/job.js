// A job's result, on its page and in its report.

import { h } from "../lib/dom.js";
import { clock, count, duration, names, sentence } from "../lib/format.js";
import { card, facts, heading, notices, table } from "../lib/widgets.js";
import { checkCards, checkFacts } from "./check.js";
import { fitCards, fitFacts } from "./fit.js";
import { isaCards, isaFacts } from "./isa.js";
import { ltiCards, ltiFacts } from "./lti.js";

export const KINDS = {
  fit: { title: "State-space fit", figures: fitFacts, cards: fitCards },
  isa: { title: "Independent subspaces", figures: isaFacts, cards: isaCards },
  "lti-ica": { title: "Hidden controls", figures: ltiFacts, cards: ltiCards },
};

const CHECK = { title: "Check of a model", figures: checkFacts, cards: checkCards };

export function jobView(view, actions) {
  const { title, figures, cards } = KINDS[view.kind] ?? CHECK;
  const time = clock(view.sample_time);
  const pace = view.sample_time ? `, sampled every ${time.span(1)}` : "";
  const top = heading(title, `From ${view.source}${pace}`, actions);
  const warnings = notices(view.result.warnings);
  return h("div.stack", top, facts(figures(view, time)), warnings, cards(view, time), readings(view.readings));
}

/** What was read from each log. Results stored without that have no such card. */
function readings(all = []) {
  const text = (words) => h("span.wraps", words);
  const row = ({ name, rows, inputs, outputs, sample_time: period, sample_time_source: source, notes }, k) => [
    name || `Log ${k + 1}`,
    count(rows),
    text(names(inputs, 8) || "None"),
    text(names(outputs, 8)),
    text(period ? `${duration(period)}, from ${source}` : "Unknown"),
    text(notes.map(sentence).join(" ")),
  ];
  const columns = ["Data", "Rows", "Inputs", "Outputs", "Sample time", "Notes"];
  return all.length > 0 && card({ title: "What was read" }, table(columns, all.map(row)));
}
