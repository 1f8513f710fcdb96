// The result of a separation: how the sources depend on each other, and each subspace by itself.

import { colour, extent, padded } from "../lib/axes.js";
import { h } from "../lib/dom.js";
import { count, counted, names, number, orders, percent } from "../lib/format.js";
import { plane } from "../lib/plane.js";
import { plot } from "../lib/plot.js";
import { card, paged, shown, table, toggle } from "../lib/widgets.js";

const TRACES = 4;

export function isaFacts({ result }) {
  return [
    [
      "Subspaces",
      result.groups.length,
      `of sizes ${names(
        result.groups.map((group) => group.length),
        12,
      )}`,
    ],
    ["Sources", result.demixing.length],
    ["Model orders", orders(result), "output, input"],
    ["Rows used", count(result.samples)],
    ["Method", { likelihood: "Likelihood", ica: "ICA", jfd: "JFD" }[result.method]],
  ];
}

export function isaCards({ result }, clock) {
  const summary = h("div.halves", dependence(result), overview(result));
  if (!result.excerpt) return [summary, card({ title: "Each subspace", note: "The data has been deleted." })];
  const makeView = (rows, group) => subspace(result, rows, group, clock);
  const subspaces = paged("Subspaces", result.groups, 6, makeView, { countFrom: 0 });
  const series = { sources: "Sources", states: "Hidden states" };
  const tools = toggle("Signals", series, "sources", subspaces.show);
  const note = "Each source has unit variance. The hidden states are the sources after the plant's dynamics.";
  return [summary, card({ title: "Each subspace", note, tools }, shown(subspaces, "sources"))];
}

function dependence({ dependence: matrix, groups }) {
  const order = groups.flat();
  const darkest = Math.max(extent(...matrix)[1], 0.05);
  const starts = groups.map((_, k) => groups.slice(0, k).flat().length);
  const ticks = groups.map((rows, k) => starts[k] + rows.length / 2);
  const labels = { label: "subspace", ticks, format: (tick) => String(ticks.indexOf(tick)) };

  function paint(context, toX, toY) {
    const box = (i, j, size) => [toX(j), toY(i), toX(j + size) - toX(j), toY(i + size) - toY(i)];
    context.clearRect(...box(0, 0, order.length));
    for (const [i, row] of order.entries()) {
      for (const [j, column] of order.entries()) {
        context.fillStyle = colour(i === j ? "line" : "output");
        context.globalAlpha = i === j ? 1 : Math.sqrt(matrix[row][column] / darkest);
        context.fillRect(...box(i, j, 1));
      }
    }
    Object.assign(context, { globalAlpha: 1, lineWidth: 2, strokeStyle: colour("model") });
    groups.forEach((rows, k) => context.strokeRect(...box(starts[k], starts[k], rows.length)));
  }

  const view = plane({ title: "Source against source", x: labels, y: { ...labels, downwards: true } });
  const range = padded([0, order.length], 0.005);
  const note = `White is independent, and the darkest is ${number(darkest, 2)}.
    In a clean separation, all the colour lies inside the outlined blocks.`;
  return card({ title: "Dependence", note }, h("div.large", shown(view, { x: range, y: range, paint })));
}

function overview({ groups, shares, stability }) {
  const rows = groups.map((members, k) => [String(k), members.length, percent(shares[k], 2), percent(stability[k], 2)]);
  const note = `A share is of the noise that reaches the outputs.
    Found again: in how many random halves of the data.`;
  return card({ title: "Subspaces", note }, table(["Subspace", "Size", "Share", "Found again"], rows));
}

function subspace({ source_sample: sample, excerpt }, rows, group, clock) {
  const traced = rows.slice(0, TRACES);
  const traces = traced.map((_, k) => {
    const x = k === traced.length - 1 ? { label: `time (${clock.unit})` } : { bare: true };
    const height = Math.max(78, 210 / traced.length - 8);
    return plot({
      title: `Coordinate ${group}.${k}`,
      lines: [{ colour: "output", width: 1 }],
      x,
      height,
      group: "subspaces",
    });
  });
  function show(series) {
    const x = excerpt.sources[0].map((_, t) => (excerpt.first + t) * clock.period);
    traces.forEach((trace, k) => trace.show({ x, curves: [{ value: excerpt[series][rows[k]] }] }));
  }
  const columns = rows.map((row) => sample.map((sources) => sources[row]));
  const cloud = rows.length > 1 ? scatter(columns, group) : histogram(columns[0], group);
  const title = `Subspace ${group}: ${counted(rows.length, "dimension")}`;
  const more = traced.length < rows.length && `, of which the first ${TRACES} are drawn`;
  const overTime = h(
    "div",
    traces.map((trace) => trace.element),
  );
  return { element: h("div.subspace", h("h3", title, more), h("div.beside", cloud, overTime)), show };
}

/** The range that holds all but the wildest of heavy-tailed values. */
function bulk(values) {
  const sizes = values.map(Math.abs).sort((a, b) => a - b);
  const reach = 1.2 * sizes[Math.floor(0.995 * (sizes.length - 1))] || 1;
  return [-reach, reach];
}

/** Two of a subspace's sources against each other; the reader picks the pair. */
function scatter(columns, group) {
  const range = bulk(columns.flat());
  const view = plane({ title: "Scatter" });
  function draw(i, j) {
    function paint(context, toX, toY) {
      context.fillStyle = `${colour("output")}70`;
      columns[i].forEach((x, n) => context.fillRect(toX(x) - 1, toY(columns[j][n]) - 1, 2, 2));
    }
    view.show({ x: range, y: range, paint });
  }
  const pairs = columns.flatMap((_, j) => columns.slice(0, j).map((_, i) => [i, j]));
  const label = ([i, j]) => `source ${group}.${j} against ${group}.${i}`;
  const attributes = { "aria-label": `Pair of subspace ${group}`, onchange: () => draw(...pairs[menu.selectedIndex]) };
  const menu = h(
    "select.small",
    attributes,
    pairs.map((pair) => h("option", label(pair))),
  );
  view.element.querySelector("figcaption").append(pairs.length > 1 ? menu : h("span.note", label(pairs[0])));
  draw(0, 1);
  return view.element;
}

function histogram(values, group, bins = 41) {
  const [low, high] = bulk(values);
  const width = (high - low) / bins;
  const density = Array(bins).fill(0);
  for (const bin of values.map((value) => Math.floor((value - low) / width))) {
    if (bin in density) density[bin] += 1 / (width * values.length);
  }
  function paint(context, toX, toY) {
    context.fillStyle = colour("output");
    const span = toX(low + width) - toX(low) - 0.5;
    density.forEach((value, k) => context.fillRect(toX(low + k * width), toY(value), span, toY(0) - toY(value)));
  }
  return shown(plane({ title: `Density of source ${group}.0` }), {
    x: [low, high],
    y: [0, 1.1 * Math.max(...density)],
    paint,
  });
}
