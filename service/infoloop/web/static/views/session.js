// A session, drawn from the frames of its live view or from the one frame in its report.

import { h } from "../lib/dom.js";
import { capital, clock, count, counted, duration, moment, number, orders, percent } from "../lib/format.js";
import { plot } from "../lib/plot.js";
import { badge, card, facts, heading, notices, rewritten, table } from "../lib/widgets.js";
import { polesCard } from "./poles.js";
import { responsesCard } from "./responses.js";
import { forecastCard, signalsCard } from "./signals.js";

const TONES = { running: "good", recovering: "warning", stopping: "warning", finished: "plain" };

const ENDINGS = {
  stop_requested: "stopped on request",
  max_steps: "reached its last step",
  accurate: "reached its target",
  environments_played: "played every environment",
};

export const sessionName = ({ name, id }) => name ?? `Session ${id.slice(0, 8)}`;

export const modelError = ({ relative_error: error }) => (error > 1 ? "over 100%" : percent(error));

/** Whether the plant has missed enough steps that it cannot be called connected. */
export const isSilent = ({ t, updated, spec }, now) => t === 0 || now - updated > 3 + 3 * (spec.sample_time ?? 2);

export function statusBadge(session, now) {
  if (session.status === "running" && isSilent(session, now)) return badge("Waiting");
  return badge(capital(session.status), TONES[session.status]);
}

/** A view of frames. `actions` go beside the title, and `lead` above the plots; `span` is the steps shown first. */
export function sessionView(session, { actions, lead, span = "recent" } = {}) {
  const { spec } = session;
  const time = clock(spec.sample_time);
  const [outputs, inputs] = [spec.outputs, spec.inputs].map((channels) => channels.map(({ name }) => name));
  const state = {};

  const summary = rewritten("div", (state) => facts(figures(state, time)));
  const warnings = rewritten("div", (state) => notices(warningsOf(state)));
  const signals = signalsCard(spec, time, span);
  const error = errorCard(spec);
  const poles = polesCard(time, "Some may describe only the noise.");
  const responses = responsesCard(outputs, inputs, time);
  const forecast = forecastCard(spec, time);
  const model = h("div.stack", h("div.halves", error.element, poles.element), responses.element, forecast.element);
  warnings.element.role = "status";

  function show(frame) {
    Object.assign(state, frame);
    summary.show(state);
    warnings.show(state);
    signals.element.hidden = !state.status.t;
    model.hidden = !state.model?.responses;
    if (frame.recent || frame.history) signals.show(state);
    if (frame.history) error.show(frame.history);
    if (frame.model?.responses) {
      poles.show(frame.model.responses.poles);
      responses.show(frame.model.responses);
      if (frame.model.forecast) forecast.show(frame.model.forecast);
    }
    forecast.element.hidden = !state.model?.forecast || state.status.status === "finished";
  }

  const top = heading(sessionName(session), `Session ${session.id}, created ${moment(session.created)}`, actions);
  top.classList.toggle("sticky", Boolean(actions));
  const parts = [summary.element, warnings.element, lead, signals.element, model, settings(session)];
  return { element: h("div.stack", top, parts), show };
}

function figures({ status, model, crossings, now }, time) {
  const { max_steps: most, relative_error: target } = status.spec.stop;
  const limited = status.spec.outputs.some(({ min, max }) => min != null || max != null);
  const silent = status.status !== "finished" && isSilent(status, now);
  const silence = status.t ? `no step for ${duration(Math.round(now - status.updated), 2)}` : "no plant yet";
  const ran = status.t && status.spec.sample_time && time.span(status.t);
  return [
    ["Status", statusBadge(status, now), silent ? silence : ENDINGS[status.notice?.code]],
    ["Steps", count(status.t), [most && `of ${count(most)}`, ran].filter(Boolean).join(" · ")],
    ["Model error", modelError(status), target ? `stops at ${percent(target)}` : "no target set"],
    [
      "Outside a limit",
      limited && crossings != null ? counted(crossings, "step") : "–",
      !limited && "no output has limits",
    ],
    model?.responses
      ? ["Model orders", orders(model), `output, input; as of step ${count(model.t)}`]
      : ["Model orders", "–", model ? "no model yet" : "working out the model"],
  ];
}

function warningsOf({ status, model, now }) {
  const stranded = status.status === "stopping" && status.t > 0 && isSilent(status, now);
  const message = "the stop has not reached the plant, which has sent no step lately; check that it is at rest";
  const ordinary = status.notice?.code in ENDINGS;
  return [stranded && { message }, !ordinary && status.notice, ...(model?.warnings ?? [])].filter(Boolean);
}

function errorCard({ stop }) {
  const target = stop.relative_error;
  const { element, show } = plot({
    title: "Relative error",
    lines: [{ colour: "model" }],
    rules: target ? [{ y: target, colour: "good", label: `target ${percent(target)}` }] : [],
    x: { label: "step" },
    y: { log: true, most: 1, format: percent },
    height: 210,
  });
  const note = "A bound on the error of the impulse response that holds nine times in ten.";
  return {
    element: card({ title: "Model error", note }, element),
    show: (history) => show({ x: history.t, curves: [{ value: history.relative_error }] }),
  };
}

function settings({ spec, prior_rows: earlier }) {
  const chosen = (value) => value ?? "chosen from the data";
  const rows = [
    ["Sample time", spec.sample_time ? duration(spec.sample_time, 6) : "not given"],
    ["Objective", spec.design.objective.replace("_", " ")],
    ["Output order", chosen(spec.model.ar_order)],
    ["Input order", chosen(spec.model.input_order)],
    ["Longest dead time guarded against", counted(spec.model.max_delay, "sample")],
    ["Forgetting factor", spec.model.forgetting],
    ["Rows of earlier data", count(earlier)],
    ["Seed", spec.seed],
  ];
  const inputs = spec.inputs.map(({ name, min, max, rest, max_change, resolution, max_travel }) => [
    name,
    ...[min, max, rest, max_change, resolution, max_travel].map((value) => (value == null ? "any" : number(value, 8))),
  ]);
  const columns = ["Input", "Min", "Max", "Rest", "Largest change", "Resolution", "Mean travel"];
  const tables = [table(["Setting", "Value"], rows), table(columns, inputs)];
  return h("details.card", h("summary", "Settings"), h("div.halves", tables));
}
