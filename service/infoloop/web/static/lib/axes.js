// What all plots share: colours, axes, and a uPlot that keeps to the width of its place.

import uPlot from "../vendor/uplot/uPlot.esm.js";
import { h } from "./dom.js";
import { figuresFor, number } from "./format.js";

const style = getComputedStyle(document.documentElement);

/** A colour of the style sheet: "output", "input", "model", "limit", "muted" or "line". */
export const colour = (name) => style.getPropertyValue(`--${name}`).trim();

/** Ticks at powers of ten, and between them where those are few. */
function decades(_plot, _axis, min, max) {
  const [low, high] = [Math.floor(Math.log10(min)), Math.ceil(Math.log10(max))];
  const multiples = max / min < 50 ? [1, 2, 5] : [1];
  const stride = Math.ceil((high - low) / 7);
  const powers = Array.from({ length: high - low + 1 }, (_, k) => low + k).filter((power) => power % stride === 0);
  return powers.flatMap((power) => multiples.map((m) => Number(`${m}e${power}`))).filter((v) => v >= min && v <= max);
}

function tickLabels(_plot, ticks) {
  const figures = figuresFor(Math.max(...ticks.map(Math.abs)), ticks[1] - ticks[0]);
  return ticks.map((tick) => number(tick, figures));
}

/** A uPlot axis. `format` writes a tick, and `ticks` places them, where the usual ways will not do; `bare` has no text. */
export function axis(side, { label, log, format, ticks, bare } = {}) {
  const font = `11px ${style.fontFamily}`;
  const widest = (_plot, labels) => Math.max(54, 10 + 7 * Math.max(0, ...(labels ?? []).map((text) => text.length)));
  return {
    label,
    font,
    labelFont: font,
    labelSize: 16,
    stroke: colour("muted"),
    grid: { stroke: colour("line"), width: 1 },
    ticks: { show: false },
    size: side === "x" ? 22 : widest,
    space: side === "x" ? 64 : 24,
    values: format ? (_plot, all) => all.map((tick) => format(tick)) : tickLabels,
    ...(log && { splits: decades, filter: (_plot, all) => all }),
    ...(bare && { size: 6, values: () => [] }),
    ...(ticks && { splits: () => ticks }),
  };
}

/** The least and the greatest of the finite values. */
export function extent(...lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const list of lists) {
    for (const value of list ?? []) {
      if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  return [low, high];
}

/** A range with a margin, never empty. */
export function padded([low, high], margin = 0.08) {
  if (low > high) return [0, 1];
  const size = Math.max(Math.abs(low), Math.abs(high));
  const pad = high - low > 1e-12 * size ? margin * (high - low) : size / 10 || 1;
  return [low - pad, high + pad];
}

/** A uPlot and its element. `height` gives its height from its width. */
export function mount(label, options, height) {
  const element = h("div.canvas", { role: "img", "aria-label": label });
  const size = (width) => ({ width, height: height(width) });
  const chart = new uPlot({ ...options, ...size(300), legend: { show: false }, padding: [8, 14, 0, 0] }, null, element);
  const observer = new ResizeObserver(([{ contentRect }]) =>
    requestAnimationFrame(() => {
      if (contentRect.width && contentRect.width !== chart.width) chart.setSize(size(contentRect.width));
      if (element.isConnected) return;
      observer.disconnect();
      chart.destroy();
    }),
  );
  observer.observe(element);
  return { element, chart };
}

/** A draw hook. `paint(context, toX, toY)` works in CSS pixels, and cannot reach outside the axes. */
export function painter(paint) {
  return (chart) => {
    const { ctx, bbox } = chart;
    ctx.save();
    ctx.translate(bbox.left, bbox.top);
    ctx.clip(new Path2D(`M0 0h${bbox.width}v${bbox.height}H0z`));
    ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
    Object.assign(ctx, { lineWidth: 1, font: `11px ${style.fontFamily}`, textAlign: "left", textBaseline: "top" });
    ctx.setLineDash([]);
    paint(
      ctx,
      (x) => chart.valToPos(x, "x"),
      (y) => chart.valToPos(y, "y"),
    );
    ctx.restore();
  };
}
