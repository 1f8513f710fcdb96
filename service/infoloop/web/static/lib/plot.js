// Lines over a shared x, each with an optional band, among rules such as limits.

import uPlot from "../vendor/uplot/uPlot.esm.js";
import { axis, colour, extent, mount, padded, painter } from "./axes.js";
import { fill, h } from "./dom.js";
import { figuresFor, number } from "./format.js";

// A rule this many times the data's spread away would flatten the data, so it stays out of sight.
const FARTHEST_RULE = 20;

const PATHS = {
  held: uPlot.paths.stepped({ align: 1 }),
  bars: uPlot.paths.bars({ size: [0.5, 8] }),
  none: () => null,
};

/**
 * A view of `{x, curves}`, with a curve `{value, lower, upper}` for each of `lines`. Dragging zooms.
 * By keyboard, the arrows move the cursor, + and - zoom about it, and Escape resets.
 *
 * - `lines`: `{colour, label, width, shape}`; the shape is "held", "bars", "none" for a band alone, or left out for a line.
 * - `rules`: `{y or x, colour, label}`, drawn dashed.
 * - `x`, `y`: the options of `axis`; `y.least` is the smallest range to show, and `y.most` the top of a log scale.
 * - `group`: plots of one group share their cursor and their zoom.
 * - `latest`: whether the caption shows the last value while no other is pointed at.
 */
export function plot({ title, detail, lines, rules = [], x = {}, y = {}, height = 150, group, latest }) {
  const readout = h("span.readout");
  const reset = h("button.small", { hidden: true, onclick: () => zoom(data[0][0], data[0].at(-1)) }, "Reset zoom");
  let data = [[]];
  let range = [1, 10];
  let waiting = null;

  function zoom(min, max) {
    for (const each of group ? uPlot.sync(group).plots : [chart]) each.setScale("x", { min, max });
  }

  function onkeydown(event) {
    const [xs, { min, max }] = [data[0], chart.scales.x];
    if (!xs.length || event.ctrlKey || event.metaKey || event.altKey) return;
    const [first, last] = [min, max].map((value) => chart.valToIdx(value));
    const stride = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    const factor = { "+": 0.5, "=": 0.5, "-": 2, Escape: Infinity }[event.key];
    if (!stride && !factor) return;
    event.preventDefault();
    const from = chart.cursor.idx ?? (first + last) >> 1;
    const at = Math.min(Math.max(from + (stride ?? 0) * (event.shiftKey ? 10 : 1), first), last);
    if (factor) {
      const reach = Math.max(2, Math.ceil((factor * (last - first + 1)) / 2));
      zoom(xs[Math.max(at - reach, 0)], xs[Math.min(at + reach, xs.length - 1)]);
    }
    // uPlot takes a new scale in a microtask, and the cursor's place depends on it.
    queueMicrotask(() => chart.setCursor({ left: Math.max(chart.valToPos(xs[at], "x"), 0), top: 1 }));
  }

  function onScale({ scales }) {
    reset.hidden = !(scales.x.min > data[0][0] || scales.x.max < data[0].at(-1));
    if (reset.hidden && waiting) queueMicrotask(() => show(waiting));
  }

  function read({ cursor }) {
    const at = cursor.idx ?? (latest && data[0].length ? data[0].length - 1 : null);
    if (at == null) return fill(readout);
    const figures = figuresFor(Math.max(...range.map(Math.abs)), (range[1] - range[0]) / 100);
    const values = lines.map((_, k) => data[1 + 3 * k][at]).filter((value) => value != null);
    const place = cursor.idx == null || !values.length ? "" : ` at ${number(data[0][at], 6)}`;
    fill(readout, values.map((value) => y.format?.(value) ?? number(value, figures)).join(", "), place);
  }

  function show(next) {
    waiting = reset.hidden ? null : next;
    if (waiting) return;
    range = y.log ? logRange(next.curves, rules, y.most) : linearRange(next.curves, rules, y.least);
    const columns = next.curves.flatMap((curve) => [curve.value, curve.lower, curve.upper]);
    data = [next.x, ...columns.map((column) => (column ? near(column, range, y.log) : next.x.map(() => null)))];
    chart.setData(data);
  }

  const margin = lines[0].shape === "bars" ? 0.5 : 0;
  const xRange = (_, min, max) =>
    min < max ? [min - margin, max + margin] : min == null ? [1, 10] : padded([min, max]);
  const { element, chart } = mount(
    title,
    {
      scales: {
        x: { time: false, distr: x.log ? 3 : 1, range: xRange },
        y: { distr: y.log ? 3 : 1, range: () => range },
      },
      axes: [axis("x", x), axis("y", y)],
      series: [{}, ...lines.flatMap(series)],
      bands: lines.map((line, k) => ({ series: [3 + 3 * k, 2 + 3 * k], fill: `${colour(line.colour)}38` })),
      cursor: { y: false, points: { show: false }, sync: group && { key: group }, drag: { dist: 8 } },
      hooks: { draw: [drawRules(rules)], setScale: [onScale], setCursor: [read], setData: [read] },
    },
    () => height + (x.label ? 16 : x.bare ? -16 : 0),
  );
  Object.assign(element, { tabIndex: 0, onkeydown, onblur: () => chart.setCursor({ left: -10, top: -10 }) });
  const keys = lines.filter((line) => line.label).map(key);
  const caption = h("figcaption", h("b", title), detail && h("span.note", detail), keys, reset, readout);
  return { element: h("figure", caption, element), show };
}

function key({ label, colour: name, shape }) {
  return h(`span.key.${name}${shape === "none" ? ".band" : ""}`, label);
}

/** uPlot's three series for a line: its value, and the two edges of its band. */
function series({ colour: name, shape, width = 1.25 }) {
  const stroke = colour(name);
  const edge = { stroke, width: 0, points: { show: false } };
  return [{ ...edge, width, paths: PATHS[shape], fill: shape === "bars" ? stroke : null }, { ...edge }, { ...edge }];
}

/** The values, the rules that are near them, and as much of the bands as leaves the values legible. */
function linearRange(curves, rules, least = 0) {
  const [low, high] = extent(...curves.map((curve) => curve.value));
  const levels = rules.map((rule) => rule.y);
  if (low > high) return padded(extent(levels));
  const [bandLow, bandHigh] = extent([low, high], ...curves.flatMap((curve) => [curve.lower, curve.upper]));
  const spread = Math.max(high - low, least, ...curves.map(typicalWidth)) || Infinity;
  const close = levels.filter((level) => Math.abs(level - (low + high) / 2) < FARTHEST_RULE * spread);
  const centred = [(low + high - least) / 2, (low + high + least) / 2];
  return padded(extent([Math.max(bandLow, low - spread), Math.min(bandHigh, high + spread)], close, centred));
}

/** The width that a quarter of a band stays within: unlike its greatest, it is not set by where the band explodes. */
function typicalWidth({ lower, upper }) {
  const widths = lower?.map((value, k) => upper[k] - value).filter((width) => width > 0 && width < 1e100);
  return widths?.sort((a, b) => a - b)[widths.length >> 2] ?? 0;
}

function logRange(curves, rules, most) {
  const positive = [...curves.flatMap((curve) => curve.value), ...rules.map((rule) => rule.y)].filter((v) => v > 0);
  const [low, high] = extent(positive.map((value) => Math.max(Math.log10(Math.min(value, most)), -15)));
  return padded(low > high ? [-2, 0] : [low - 0.15, high + 0.15], 0.02).map((power) => 10 ** power);
}

/** A canvas draws nothing of a path that has a point absurdly far outside it. */
function near(column, [low, high], log) {
  const [least, most] = log ? [low / 1e3, high * 1e3] : [low - 100 * (high - low), high + 100 * (high - low)];
  return column.map((value) => (Number.isFinite(value) ? Math.min(Math.max(value, least), most) : null));
}

function drawRules(rules) {
  return painter((context, toX, toY) => {
    context.setLineDash([5, 4]);
    for (const rule of rules) {
      const [x, y] = rule.y == null ? [Math.round(toX(rule.x)) + 0.5, 0] : [0, Math.round(toY(rule.y)) + 0.5];
      context.strokeStyle = context.fillStyle = colour(rule.colour ?? "muted");
      context.stroke(new Path2D(`M${x} ${y}${rule.y == null ? "v" : "h"}9999`));
      context.fillText(rule.label ?? "", x + 4, rule.y == null ? 1 : y - 13);
    }
  });
}
