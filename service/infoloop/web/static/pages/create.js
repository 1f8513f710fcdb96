// The form for a new session.

import { countInput, errorPlace, field, form, menu, numberInput, values } from "../lib/controls.js";
import { h } from "../lib/dom.js";
import { request } from "../lib/server.js";
import { card, heading } from "../lib/widgets.js";

const OBJECTIVES = Object.entries({
  parameters: "Learn the model fastest",
  noise: "Reveal the hidden noise",
  paper: "First the model, then the noise",
  environments: "Environments, for LTI-ICA",
  random: "Random input",
  prbs: "Pseudo-random binary sequence",
  binary_noise: "Binary noise",
  multisine: "Multisine",
  chirp: "Chirp",
});

const nameInput = (placeholder) => h("input", { name: "name", required: true, maxlength: 200, placeholder });

const inputFields = () => [
  field("Name", nameInput("voltage (V)")),
  field("Min", numberInput({ name: "min", required: true })),
  field("Max", numberInput({ name: "max", required: true })),
  field("Rest", numberInput({ name: "rest", placeholder: "0" })),
  field("Largest change a step", numberInput({ name: "max_change", placeholder: "any" })),
];

const outputFields = () => [
  field("Name", nameInput("current (A)")),
  field("Min", numberInput({ name: "min", placeholder: "none" })),
  field("Max", numberInput({ name: "max", placeholder: "none" })),
];

/** A list of one or more channels. */
function channels(noun, fields) {
  const rows = h("div.channels");
  function add() {
    function remove() {
      row.remove();
      more.focus();
    }
    const button = h("button", { type: "button", onclick: remove, "aria-label": `Remove this ${noun}` }, "Remove");
    const row = h("div.channel", { role: "group", "aria-label": noun }, fields(), button);
    return rows.appendChild(row);
  }
  const more = h("button", { type: "button", onclick: () => add().querySelector("input").focus() }, `Add an ${noun}`);
  add();
  return { elements: [rows, h("div", more)], values: () => [...rows.children].map(values) };
}

export function draw(main) {
  const [inputs, outputs] = [channels("input", inputFields), channels("output", outputFields)];
  const automatic = (name) => countInput({ name, placeholder: "from the data" });
  const plant = h(
    "div.fields",
    field("Session name", h("input", { name: "name", maxlength: 200, placeholder: "optional", autofocus: true })),
    field("Sample time (s)", numberInput({ name: "sample_time", placeholder: "optional" })),
  );
  const stop = h(
    "div.fields",
    field("After this many steps", countInput({ name: "max_steps", placeholder: "no limit" })),
    field("At this model error (%)", numberInput({ name: "percent", placeholder: "no target" })),
  );
  const design = h("div.fields", field("Objective", menu({ name: "objective" }, OBJECTIVES)));
  const model = h(
    "div.fields",
    field("Output order", automatic("ar_order"), "Past measurements in the model"),
    field("Input order", automatic("input_order"), "Past inputs, dead time included"),
    field(
      "Longest dead time (samples)",
      countInput({ name: "max_delay", placeholder: "20" }),
      "To guard the limits against",
    ),
    field(
      "Forgetting factor",
      numberInput({ name: "forgetting", placeholder: "1" }),
      "Below 1 for a plant that drifts",
    ),
  );

  async function create() {
    const { max_steps, percent } = values(stop);
    const session = await request("POST", "/v1/sessions", {
      ...values(plant),
      inputs: inputs.values(),
      outputs: outputs.values(),
      stop: { max_steps, relative_error: percent && percent / 100 },
      design: values(design),
      model: values(model),
    });
    location.assign(`/sessions/${session.id}`);
  }

  const errors = errorPlace();
  const notes = {
    inputs: "What the experiment drives, anywhere from min to max. Rest is the safe value at which it starts and ends.",
    outputs: "What the plant measures. The experiment keeps each within the limits that you give.",
    stop: "Whichever comes first. With neither, the session runs until you stop it.",
  };
  const content = [
    heading("New session", "Nothing moves until a plant connects. The next page shows how."),
    card({ title: "Plant" }, plant),
    card({ title: "Inputs", note: notes.inputs }, inputs.elements),
    card({ title: "Outputs", note: notes.outputs }, outputs.elements),
    card({ title: "When to stop", note: notes.stop }, stop),
    h("details.card", h("summary", "Design and model"), h("div.stack", design, model)),
    errors.element,
    h("div", h("button.primary", "Create the session")),
  ];
  main.replaceChildren(form(() => errors.attempt(create), content));
}
