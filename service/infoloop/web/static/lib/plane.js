// A square of two axes with anything drawn on it: poles, a cloud of points, a matrix.

import { axis, mount, painter } from "./axes.js";
import { h } from "./dom.js";

// The y axis and the margins take this much more width than the x axis takes height.
const AXES_DIFFER = 38;

/** A view of `{x: [min, max], y: [min, max], paint}`, where `paint(context, toX, toY)` draws. */
export function plane({ title, x = {}, y = {} }) {
  let scene = { x: [0, 1], y: [0, 1], paint() {} };
  const { element, chart } = mount(
    title,
    {
      scales: { x: { time: false, range: () => scene.x }, y: { range: () => scene.y, dir: y.downwards ? -1 : 1 } },
      axes: [
        { ...axis("x", x), space: 40 },
        { ...axis("y", y), space: 40 },
      ],
      series: [{}, { paths: () => null, points: { show: false } }],
      cursor: { show: false },
      hooks: { draw: [painter((...tools) => scene.paint(...tools))] },
    },
    (width) => width - AXES_DIFFER,
  );
  function show(next) {
    scene = next;
    chart.setData([scene.x, scene.y]);
  }
  return { element: h("figure.plane", h("figcaption", h("b", title)), element), show };
}
