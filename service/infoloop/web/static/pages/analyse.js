// Starting a fit, an ISA or an LTI-ICA on files or on a session.

import { countInput, deleteButton, errorPlace, field, form, menu, numberInput, values } from "../lib/controls.js";
import { h } from "../lib/dom.js";
import { counted, moment } from "../lib/format.js";
import { read, Refusal, request } from "../lib/server.js";
import { card, heading, table } from "../lib/widgets.js";
import { KINDS } from "../views/job.js";
import { columnChooser, describe, dropZone } from "./data.js";
import { partsOf } from "./job.js";

const automatic = (name) => countInput({ name, placeholder: "from the data" });
const flag = (name, options) => menu({ name, "data-flag": true }, options);
const sizes = {
  name: "dims",
  placeholder: "from the data",
  pattern: String.raw`[\d,\s]*`,
  title: "Sizes, as in 2, 2, 3",
};

const FEEDTHROUGH = [
  ["", "From the data"],
  [false, "None"],
  [true, "Allowed"],
];
const CONSTANTS = [
  [false, "None"],
  [true, "Of a DC motor"],
];

// `several` is the request's field for more than one log.
const METHODS = {
  fit: {
    purpose: "Fit: a model from inputs to outputs, tested on data that it has not seen.",
    several: "experiments",
    options: () => [
      field("Order", automatic("order")),
      field("Dead time (samples)", automatic("delay")),
      field("Sample time (s)", numberInput({ name: "sample_time", placeholder: "from the data" })),
      field("Feedthrough", flag("feedthrough", FEEDTHROUGH), "Choose None for a log of a closed loop"),
      field("Physical constants", flag("motor", CONSTANTS), "A motor's outputs are current, then speed"),
    ],
  },
  isa: {
    purpose: "ISA: the independent groups of hidden sources behind the outputs.",
    options: () => [
      field("Subspace sizes", h("input", sizes), "As in 2, 2, 3"),
      field("Output order", automatic("ar_order"), "0 for no dynamics"),
      field("Input order", automatic("input_order")),
      field(
        "Method",
        menu({ name: "method" }, [
          ["likelihood", "Likelihood"],
          ["ica", "ICA"],
          ["jfd", "JFD"],
        ]),
      ),
    ],
  },
  "lti-ica": {
    purpose: "LTI-ICA: inputs that nobody logged, from outputs in several environments.",
    several: "environments",
    options: () => [field("Number of controls", automatic("n_inputs")), field("Order", automatic("order"))],
  },
};

export async function draw(main) {
  const errors = errorPlace();
  const rest = h("div");

  async function use(parts, earlier) {
    const sources = await Promise.all(parts.map(describe));
    rest.replaceChildren(jobForm(sources, earlier));
  }
  async function receive(upload) {
    const parts = await upload();
    history.replaceState(null, "", `?${parts.map((part) => new URLSearchParams(part)).join("&")}`);
    await use(parts);
  }

  const zone = dropZone((upload) => errors.attempt(() => receive(upload)));
  main.replaceChildren(h("div.stack", heading("Analyse data"), card({ title: "File" }, zone), errors.element, rest));

  const query = new URLSearchParams(location.search);
  const parts = [...query].filter(([key]) => key === "upload" || key === "session").map(([key, id]) => ({ [key]: id }));
  if (query.has("job")) {
    const job = await read(`/v1/jobs/${encodeURIComponent(query.get("job"))}?result=false`);
    await errors.attempt(() => use(partsOf(job.request), job));
  } else if (parts.length) {
    await errors.attempt(() => use(parts));
  } else {
    const { uploads } = await read("/v1/uploads?limit=20");
    if (uploads.length && !rest.firstChild) rest.append(earlierFiles(uploads, errors.attempt));
  }
}

function earlierFiles(uploads, attempt) {
  const rows = uploads.map(({ id, name, rows, created }) => [
    h("a", { href: `?upload=${id}` }, name || "Unnamed"),
    counted(rows, "row"),
    moment(created),
    deleteButton("this file from the server", `/v1/uploads/${id}`, attempt, "/analyse"),
  ]);
  return card({ title: "Earlier files" }, table(["File", "Size", "Uploaded", ""], rows));
}

/** The form for these sources, filled in as the `earlier` job was if there is one. */
function jobForm(sources, earlier) {
  const errors = errorPlace();
  const columns = columnChooser(sources[0], { ...sources[0], ...earlier?.request });
  const options = {};
  let kind = earlier?.kind ?? (sources[0].environment ? "lti-ica" : "fit");

  const choices = Object.entries(METHODS).map(([value, method]) => {
    options[value] = h("div.fields", { "data-kind": value }, method.options());
    const radio = h("input", { type: "radio", name: "kind", checked: value === kind, onchange: () => choose(value) });
    return h("label.choice", radio, h("b", KINDS[value].title), h("span.note", method.purpose));
  });
  for (const control of options[kind].querySelectorAll("[name]")) {
    control.value = earlier?.request[control.name] ?? control.value;
  }

  function choose(chosen) {
    kind = chosen;
    for (const part of element.querySelectorAll("[data-kind]")) part.hidden = part.dataset.kind !== kind;
  }

  async function run() {
    const { several } = METHODS[kind];
    const parts = sources.map((source) => source.part);
    const choice = columns.choice(kind);
    if (!choice.outputs.length) throw new Refusal({ message: "mark at least one column as an output" });
    if (kind === "fit" && !choice.inputs.length) throw new Refusal({ message: "mark at least one column as an input" });
    if (parts.length > 1 && !several) throw new Refusal({ message: "this method takes one file at a time" });
    const { dims, ...given } = values(options[kind]);
    const data = parts.length > 1 ? { [several]: parts } : parts[0];
    const job = await request("POST", `/v1/${kind}`, {
      ...data,
      ...choice,
      ...given,
      dims: dims?.match(/\d+/g)?.map(Number),
    });
    location.assign(`/jobs/${job.id}`);
  }

  const summary = sources.map(({ name, rows }) => `${name} (${counted(rows, "row")})`).join(", ");
  const element = form(
    () => errors.attempt(run),
    card(
      { title: "Method" },
      h("div.thirds", { role: "radiogroup", "aria-label": "Method" }, choices),
      Object.values(options),
    ),
    card({ title: "Columns", note: summary }, columns.elements),
    errors.element,
    h("div", h("button.primary", "Run")),
  );
  choose(kind);
  return element;
}
