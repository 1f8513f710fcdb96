// What only the dashboard has: forms, commands to copy, downloads, and errors.

import { fill, h } from "./dom.js";
import { mayControl, needsToken, Refusal, request } from "./server.js";
import { heading, notices } from "./widgets.js";

/** In place of a page that cannot be shown. Anything but a refusal is a fault, which belongs in the console. */
export function failure(error) {
  if (!(error instanceof Refusal)) throw error;
  const back = h("p", h("a", { href: "/" }, "Back to the overview"));
  return h("div.stack", heading("Nothing to show"), notices([error], "error"), back);
}

/** A place for errors, and `attempt(work)`, which runs one piece of work at a time and shows its refusal there. */
export function errorPlace() {
  const element = h("div", { role: "alert" });
  let busy = false;
  async function attempt(work) {
    if (busy) return;
    busy = true;
    fill(element);
    try {
      await work();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      fill(element, notices([error], "error")).scrollIntoView({ block: "nearest" });
    } finally {
      busy = false;
    }
  }
  return { element, attempt };
}

export function form(submit, ...content) {
  function onsubmit(event) {
    event.preventDefault();
    submit();
  }
  return h("form.stack", { onsubmit }, content);
}

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("span.note", hint));

export const menu = (attributes, options) =>
  h(
    "select",
    attributes,
    [...options].map(([value, label]) => h("option", { value: String(value) }, label)),
  );

// A number field would take "1,5" for 15 where the browser's language has no decimal comma.
const NUMBER = String.raw`\s*[\-+]?(\d+\.?\d*|\.\d+)([eE][\-+]?\d{1,2})?\s*`;

export const numberInput = (attributes) =>
  h("input", {
    pattern: NUMBER,
    title: "A number with a decimal point, such as -1.5",
    "data-number": true,
    ...attributes,
  });

export const countInput = (attributes) =>
  numberInput({ pattern: String.raw`\s*\d+\s*`, title: "A whole number", inputmode: "numeric", ...attributes });

/** The named controls inside `element` that are filled in, as an object. */
export function values(element) {
  const filled = [...element.querySelectorAll("[name]")].filter((control) => control.value.trim());
  const value = ({ dataset, value }) =>
    "number" in dataset ? Number(value) : "flag" in dataset ? value === "true" : value.trim();
  return Object.fromEntries(filled.map((control) => [control.name, value(control)]));
}

/** Code with a button that copies it. Browsers give the clipboard only to https and localhost; elsewhere it selects. */
export function copyable(label, code) {
  const text = h("pre", { tabindex: 0, role: "group", "aria-label": label }, code);
  async function copy() {
    getSelection().selectAllChildren(text);
    const copied = await navigator.clipboard?.writeText(code).then(
      () => true,
      () => false,
    );
    fill(button, copied ? "Copied" : "Press Ctrl+C");
  }
  const button = h("button.small", { type: "button", onclick: copy, "aria-label": `Copy the ${label}` }, "Copy");
  return h("div.copyable", text, button);
}

export function simulatorCommand(words) {
  const token = needsToken ? " --token-file TOKEN_FILE" : "";
  return copyable("command", `infoloop-sim run ${words} --real-time --url ${location.origin}${token}`);
}

export const tokenNote = () =>
  needsToken && h("p.note", "Replace TOKEN_FILE with the path of a file that holds the server's token.");

/** A menu of files to save: labels, and their addresses. */
export function downloads(files) {
  const link = ([label, href]) => h("a", { href, download: true, onclick: () => list.hidePopover() }, label);
  const list = h("div.menu", { id: "downloads", popover: true }, Object.entries(files).map(link));
  function place({ target }) {
    const { bottom, right } = target.getBoundingClientRect();
    Object.assign(list.style, { top: `${bottom + 4}px`, left: `${right}px` });
  }
  return [h("button", { popovertarget: "downloads", onclick: place }, "Export"), list];
}

/** A button that removes what is at `path`, if the reader is sure, and then leaves for `next`. */
export function deleteButton(what, path, attempt, next = "/") {
  async function remove() {
    if (!confirm(`Delete ${what}? This cannot be undone.`)) return;
    await request("DELETE", path);
    location.assign(next);
  }
  return mayControl && h("button", { type: "button", onclick: () => attempt(remove) }, "Delete");
}
