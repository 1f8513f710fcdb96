// The pieces that pages are laid out from. A "view" is `{element, show(data)}`.

import { fill, h } from "./dom.js";
import { sentence } from "./format.js";

export function heading(title, subtitle, ...beside) {
  document.title = `${title} · infoloop`;
  return h("div.heading", h("div", h("h1", title), subtitle && h("p.note", subtitle)), beside);
}

/** A titled card. `note` says in a sentence how to read it. */
export function card({ title, note, tools }, ...content) {
  return h("section.card", h("header", h("div", h("h2", title), note && h("p.note", note)), tools), content);
}

export const badge = (label, tone = "plain") => h(`span.badge.${tone}`, label);

/** Headline figures, each `[label, value, detail]`. */
export function facts(entries) {
  const entry = ([label, value, detail]) => h("div", h("dt", label), h("dd", value), detail && h("dd.note", detail));
  return h("dl.facts", entries.filter(Boolean).map(entry));
}

/** A table whose first column names the rows. */
export function table(columns, rows) {
  const head = h(
    "tr",
    columns.map((column) => h("th", { scope: "col" }, column)),
  );
  const row = ([name, ...cells]) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      cells.map((cell) => h("td", cell)),
    );
  return h("div.table", h("table", h("thead", head), h("tbody", rows.map(row))));
}

/** Warnings or errors, each `{code, message}`. */
export function notices(all, tone = "warning") {
  const notice = ({ code, message }) => h(`li.${tone}`, h("span", sentence(message)), code && h("code", code));
  return all.length > 0 && h("ul.notices", all.map(notice));
}

let switches = 0;

/** Radio buttons in a row. `options` maps values to labels. */
export function toggle(label, options, first, choose) {
  const name = `switch-${switches++}`;
  const option = ([value, text]) =>
    h(
      "label",
      h("input", { type: "radio", name, value, checked: value === first, onchange: () => choose(value) }),
      text,
    );
  return h("div.toggle", { role: "radiogroup", "aria-label": label }, Object.entries(options).map(option));
}

/** One view of `items`, `size` at a time, so that a plant with many channels costs no more to draw than a small one. */
export function paged(label, items, size, makeView, { layout = "stack", countFrom = 1 } = {}) {
  const body = h(`div.${layout}`);
  let views, latest;
  function turn(first) {
    views = items.slice(first, first + size).map((item, k) => makeView(item, first + k));
    body.replaceChildren(...views.map((view) => view.element));
    if (latest) show(latest);
  }
  function show(data) {
    latest = data;
    for (const view of views) view.show(data);
  }
  const firsts = Array.from({ length: Math.ceil(items.length / size) }, (_, page) => page * size);
  const last = (first) => Math.min(first + size, items.length) - 1;
  const option = (first) =>
    h("option", { value: first }, `${first + countFrom} to ${last(first) + countFrom} of ${items.length}`);
  const menu = h("select", { onchange: () => turn(Number(menu.value)) }, firsts.map(option));
  turn(0);
  return { element: h("div", firsts.length > 1 && h("label.pager", label, menu), body), show };
}

/** A view whose content is written afresh from each piece of data. */
export function rewritten(selector, write) {
  const element = h(selector);
  return { element, show: (data) => fill(element, write(data)) };
}

/** The element of a view that shows one piece of data, once. */
export function shown(view, data) {
  view.show(data);
  return view.element;
}
