// A model's poles: in the z plane, and as time constants and resonances.

import { colour } from "../lib/axes.js";
import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { plane } from "../lib/plane.js";
import { card, rewritten, table } from "../lib/widgets.js";

const LISTED = 5;
const radius = (pole) => Math.hypot(...pole);

/** A view of a list of poles, each `[real, imaginary]`. */
export function polesCard(clock, caveat = "") {
  const map = plane({ title: "z plane", x: { label: "real" }, y: { label: "imaginary" } });
  const list = rewritten("div", (poles) => modes(poles, clock));
  function show(poles) {
    const reach = 1.15 * Math.min(3, Math.max(1, ...poles.map(radius)));
    map.show({ x: [-reach, reach], y: [-reach, reach], paint: (...tools) => paint(poles, ...tools) });
    list.show(poles);
  }
  const note = `Those inside the circle are stable. ${caveat}`;
  return { element: card({ title: "Poles", note }, h("div.beside", map.element, list.element)), show };
}

function paint(poles, context, toX, toY) {
  context.strokeStyle = colour("muted");
  context.beginPath();
  context.ellipse(toX(0), toY(0), Math.abs(toX(1) - toX(0)), Math.abs(toY(0) - toY(1)), 0, 0, 2 * Math.PI);
  context.stroke();
  context.lineWidth = 1.75;
  for (const pole of poles) {
    context.strokeStyle = colour(radius(pole) < 1 ? "model" : "limit");
    context.stroke(new Path2D(`M${toX(pole[0]) - 4} ${toY(pole[1]) - 4}l8 8m0 -8l-8 8`));
  }
}

/** With s = ln z, the time constant is -1 / Re s, the natural frequency |s| / 2π and the damping ratio -Re s / |s|. */
function modes(poles, clock) {
  const slowest = poles.filter((pole) => pole[1] >= 0 && radius(pole) > 1e-9).sort((a, b) => radius(b) - radius(a));
  if (!slowest.length) return h("p.note", "The model has no dynamics of its own.");
  const rows = slowest.slice(0, LISTED).map(([real, imaginary]) => {
    const [decay, turn] = [-Math.log(Math.hypot(real, imaginary)), Math.atan2(imaginary, real)];
    const natural = Math.hypot(decay, turn);
    const rings = number(natural / (2 * Math.PI * clock.period), 3);
    // A pair that turns more slowly than it decays has no peak of gain.
    return [
      number(real) + (imaginary ? ` ± ${number(imaginary, 3)}i` : ""),
      decay > 0 ? clock.span(1 / decay) : decay < 0 ? "grows" : "never decays",
      turn > Math.abs(decay) && imaginary ? `${rings}, ζ\u00a0${number(decay / natural, 2)}` : "–",
    ];
  });
  const rest = slowest.length - LISTED;
  return [
    table(["Pole", "Time constant", `Resonance (${clock.frequencyUnit})`], rows),
    rest > 0 && h("p.note", `And ${counted(rest, "faster mode")}.`),
  ];
}
