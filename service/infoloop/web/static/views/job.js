// A job's result, on its page and in its report.

import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { facts, heading, notices } from "../lib/widgets.js";
import { fitCards, fitFacts } from "./fit.js";
import { isaCards, isaFacts } from "./isa.js";
import { ltiCards, ltiFacts } from "./lti.js";

export const KINDS = {
  fit: { title: "State-space fit", figures: fitFacts, cards: fitCards },
  isa: { title: "Independent subspaces", figures: isaFacts, cards: isaCards },
  "lti-ica": { title: "Hidden controls", figures: ltiFacts, cards: ltiCards },
};

export function jobView(view, actions) {
  const { title, figures, cards } = KINDS[view.kind];
  const time = clock(view.sample_time);
  const pace = view.sample_time ? `, sampled every ${time.span(1)}` : "";
  const top = heading(title, `From ${view.source}${pace}`, actions);
  return h("div.stack", top, facts(figures(view, time)), notices(view.result.warnings), cards(view, time));
}
