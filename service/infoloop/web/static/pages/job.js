// A job: its progress while it runs, then its result or its error.

import { deleteButton, downloads, errorPlace } from "../lib/controls.js";
import { fill, h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { mayControl, read, request } from "../lib/server.js";
import { badge, card, heading, notices } from "../lib/widgets.js";
import { checkCards } from "../views/check.js";
import { jobView, KINDS } from "../views/job.js";

const VIEW_SECONDS = 600;
const MODELS = { "Model (MATLAB)": "model?format=mat", "Model (NumPy)": "model?format=npz" };
const FILES = {
  fit: MODELS,
  isa: { "Sources (CSV)": "series/sources", "Hidden states (CSV)": "series/states" },
  "lti-ica": { "Controls (CSV)": "series/controls", ...MODELS },
};

/** The logs that a request names. */
export const partsOf = (request) => request.experiments ?? request.environments ?? [request];

export function jobBadge({ state, progress, error }) {
  if (state === "failed") return error.code === "cancelled" ? badge("Cancelled") : badge("Failed", "error");
  return state === "running"
    ? badge(`Running, ${Math.floor(100 * progress)}%`, "good")
    : badge(state === "done" ? "Done" : "Queued");
}

/** Check a fit's model against a file, which stays on the server only for that long. */
function checker(path) {
  const [errors, place] = [errorPlace(), h("div.stack")];
  async function check(file) {
    fill(place);
    const { id } = await request("POST", `/v1/uploads?name=${encodeURIComponent(file.name)}`, file);
    try {
      const result = await request("POST", `${path}/check`, { upload: id });
      fill(place, notices(result.warnings), checkCards({ result, ...result }, clock(result.sample_time)));
    } finally {
      await request("DELETE", `/v1/uploads/${id}`);
    }
  }
  const onchange = ({ target }) => target.files.length > 0 && errors.attempt(() => check(target.files[0]));
  const note = "Choose a file whose columns have the names of the model's inputs and outputs.";
  const chooser = h("input", { type: "file", "aria-label": "Another log", onchange });
  return [card({ title: "Check against another log", note }, chooser, errors.element), place];
}

export async function draw(main, id) {
  const path = `/v1/jobs/${id}`;
  let job = await read(`${path}?result=false`);
  const source = await read(`${path}/source`);

  const errors = errorPlace();
  const [bar, status] = [h("progress", { "aria-label": "Progress" }), h("span")];
  const cancel = h("button", { onclick: () => errors.attempt(() => request("POST", `${path}/cancel`)) }, "Cancel");
  const top = (actions) => heading(KINDS[job.kind].title, `From ${source}`, actions);
  const note = "You can leave this page. The result will be on the overview.";
  const progress = card({ title: "Working", note }, h("div.actions", bar, status, mayControl && cancel));
  main.replaceChildren(h("div.stack", top(), progress, errors.element));

  while (job.state === "queued" || job.state === "running") {
    fill(status, jobBadge(job));
    if (job.progress) bar.value = job.progress;
    job = await read(`${path}?result=false&wait=0.4`);
  }

  const reusable = partsOf(job.request).every((part) => !("x" in part));
  const again = mayControl && reusable && h("a.button", { href: `/analyse?job=${id}` }, "Change and run again");
  const actions = h("div.actions", deleteButton("this analysis", path, errors.attempt), again);
  if (job.state === "failed")
    return main.replaceChildren(h("div.stack", top(actions), notices([job.error], "error"), errors.element));

  bar.value = 1;
  cancel.hidden = true;
  fill(status, badge("Drawing"));
  const files = Object.entries({ "Report (HTML)": "report", "Whole result (JSON)": "result", ...FILES[job.kind] });
  actions.append(...downloads(Object.fromEntries(files.map(([label, file]) => [label, `${path}/${file}`]))));
  const view = jobView(await read(`${path}/view`, VIEW_SECONDS), actions);
  if (job.kind === "fit" && mayControl) view.append(...checker(path));
  main.replaceChildren(errors.element, view);
}
