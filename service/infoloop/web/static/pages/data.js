// The data of an analysis: dropping files, and choosing what each column is.

import { field, menu, values } from "../lib/controls.js";
import { h } from "../lib/dom.js";
import { counted, duration, sentence } from "../lib/format.js";
import { read, request } from "../lib/server.js";
import { notices, table } from "../lib/widgets.js";
import { sessionName } from "../views/session.js";

const ROLES = { outputs: "Output", inputs: "Input", neither: "Neither" };
const CONTENTS = { number: "number", timestamp: "time" };
const FORMATS = "CSV and other text, Excel, MATLAB, NumPy, Parquet, TDMS, EDF or SysId";
const UNITS = { s: "Seconds", ms: "Milliseconds", us: "Microseconds", min: "Minutes", h: "Hours", d: "Days" };
// A request gives the unit after the time column's name, or alone.
const WITH_UNIT = new RegExp(String.raw`^(.*?) ?\((${Object.keys(UNITS).join("|")})\)$`);

/** A session or an upload, described as an upload is. `part` names it in a request. */
export async function describe({ session, upload, mean, variance }) {
  const part = { session, upload, mean, variance };
  if (upload) return { ...(await read(`/v1/uploads/${encodeURIComponent(upload)}`)), part };
  const status = await read(`/v1/sessions/${encodeURIComponent(session)}`);
  const [outputs, inputs] = [status.spec.outputs, status.spec.inputs].map((all) => all.map(({ name }) => name));
  const columns = [...outputs, ...inputs].map((name) => ({ name, kind: "number", filled: status.t }));
  return { name: sessionName(status), rows: status.t, columns, outputs, inputs, warnings: [], part };
}

/** Takes files from a drop anywhere on the page or from the file dialog. `receive` gets a function that uploads them. */
export function dropZone(receive) {
  const prompt = h("span");
  const ready = () => prompt.replaceChildren(h("b", "Drop a file here"), ", or choose one");
  const input = h("input", { type: "file", multiple: true, "aria-label": "Files", onchange: () => take(input.files) });
  const formats = h("span.note", `${FORMATS}. Several files are experiments on one plant.`);
  const zone = h("label.drop", input, prompt, formats);
  const reading = h(
    "div.fields",
    field(
      "Decimal mark",
      menu({ name: "decimal" }, [
        ["", "From the file"],
        [".", "Point"],
        [",", "Comma"],
      ]),
    ),
    field("Sheet of a workbook", h("input", { name: "sheet", placeholder: "from the file" })),
  );

  async function upload(file) {
    prompt.replaceChildren(`Reading ${file.name}…`);
    const query = new URLSearchParams({ name: file.name, ...values(reading) });
    return { upload: (await request("POST", `/v1/uploads?${query}`, file).finally(ready)).id };
  }

  function take([...files]) {
    input.value = "";
    if (!files.length) return;
    receive(async () => {
      const parts = [];
      for (const file of files) parts.push(await upload(file));
      return parts;
    });
  }

  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop") take(event.dataTransfer.files);
    });
  }
  ready();
  return [zone, h("details", h("summary", "If a file is read wrongly"), reading)];
}

function contents({ kind, filled, fault }) {
  if (kind === "text") return "text";
  return fault ?? (filled ? counted(filled, CONTENTS[kind]) : "nothing");
}

/** The roles of a source's columns, set at first as in `chosen`. `choice(kind)` gives them as fields of a request. */
export function columnChooser({ columns, sample_time: sampleTime, warnings, notes = [], part }, chosen) {
  const named = (reference) => (Number.isInteger(reference) ? columns[reference - 1]?.name : reference);

  const radios = columns.map(({ name }, k) => {
    const first = Object.keys(ROLES).find((role) => chosen[role]?.map(named).includes(name)) ?? "neither";
    const radio = ([role, label]) =>
      h("input", {
        type: "radio",
        name: `column ${k}`,
        value: role,
        checked: role === first,
        "aria-label": `${name}: ${label}`,
      });
    return Object.entries(ROLES).map(radio);
  });
  const rows = columns.map((column, k) => [column.name, h("span.wraps.note", contents(column)), ...radios[k]]);

  function columnMenu(name, ...others) {
    const select = menu({ name }, [...others, ...columns.map((column) => [column.name, column.name])]);
    select.value = named(chosen[name]) ?? "";
    return select;
  }
  const found = sampleTime ? `Automatic: a row every ${duration(sampleTime)}` : "Automatic";
  const time = columnMenu("time", ["", found], ["none", "None"]);
  const unit = menu({ name: "time_unit" }, [["", "From the file"], ...Object.entries(UNITS)]);
  const given = !time.value && WITH_UNIT.exec(chosen.time);
  if (given) [time.value, unit.value] = given.slice(1);
  const environment = columnMenu("environment", ["", "None: a file for each"]);
  const labels = field("Environment column", environment);
  labels.dataset.kind = "lti-ica";

  function choice(kind) {
    const having = (role) => columns.filter((_, k) => radios[k].find((radio) => radio.checked).value === role);
    const [outputs, inputs] = ["outputs", "inputs"].map((role) => having(role).map(({ name }) => name));
    const label = (kind === "lti-ica" && environment.value) || undefined;
    return {
      outputs: outputs.filter((name) => name !== label),
      inputs,
      time: (unit.value && time.value !== "none" ? `${time.value} (${unit.value})`.trim() : time.value) || undefined,
      environment: label,
    };
  }

  const elements = [
    notices(warnings),
    notes.length > 0 && h("p.note", notes.map(sentence).join(" ")),
    h("div.roles", table(["Column", "Holds", ...Object.values(ROLES)], rows)),
    part.upload && h("div.fields", field("Time column", time), field("Unit of time", unit), labels),
  ];
  return { elements, choice };
}
