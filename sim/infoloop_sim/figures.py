"""Drawing. Figures are made without pyplot, so they need no display."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from infoloop_sim.arrays import Array
from infoloop_sim.compare import Curve
from infoloop_sim.loop import Run, Separation, percent
from infoloop_sim.papers import METHODS, Panel, Point

_COLOURS = [f"C{index}" for index in range(10)]
_STYLES: dict[str, dict[str, Any]] = {"paper": {"linestyle": "--", "markerfacecolor": "white"}, "infoloop": {}}
_AXES = {"steps": "steps, T", "input_order": "input order, J", "radius": "radius of the poles, λ"}
_SCATTER_POINTS = 4000


def page(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def draw_convergence(axes: Axes, curves: Mapping[str, Curve]) -> None:
    """The median error of each design, with the range of its runs."""
    for (name, curve), colour in zip(curves.items(), _COLOURS, strict=False):
        axes.plot(curve.steps, curve.median, color=colour, label=name)
        axes.fill_between(
            curve.steps,
            curve.errors.min(0),
            curve.errors.max(0),
            color=colour,
            alpha=0.15 if len(curves) <= 3 else 0,
            linewidth=0,
        )
    _log_axes(axes, "steps", "impulse-response error")
    medians = np.concatenate([curve.median for curve in curves.values()])
    axes.set_ylim(0.7 * np.nanmin(medians, initial=0.5), 1.5)
    axes.legend(frameon=False, fontsize="small")


def draw_trace(axes: Axes, run: Run) -> None:
    """The first output over time, with its limits."""
    channel = run.plant.outputs[0]
    axes.plot((run.plant.sample_time or 1) * np.arange(len(run.x)), run.x[:, 0], color=_COLOURS[0], linewidth=0.9)
    for limit in (channel[side] for side in ("min", "max") if side in channel):
        axes.axhline(limit, color=_COLOURS[1], linestyle="--", linewidth=1)
        axes.annotate("limit", (0.01, limit), xycoords=("axes fraction", "data"), color=_COLOURS[1], va="bottom")
    axes.set(xlabel="seconds", ylabel=channel["name"], xmargin=0, ymargin=0.1)
    axes.spines[["top", "right"]].set_visible(False)


def draw_separation(area: FigureBase, run: Run, separation: Separation) -> None:
    """What was measured, the Hinton diagram, and the recovered subspaces: figure 3 of the paper."""
    measured, hinton, recovered = area.subfigures(1, 3, squeeze=False, width_ratios=[1, 1, 1.5]).flat
    measured.suptitle(f"Measured: 3 of {run.x.shape[1]} outputs")
    _scatter(measured, (1, 1, 1), run.x[:, :3], "#777777")
    hinton.suptitle(f"Hinton diagram: Amari index {percent(separation.amari_index)}")
    _hinton(hinton.subplots(), separation)
    recovered.suptitle("Recovered sources")
    sources, columns = separation.job.series("sources"), -(-len(separation.groups) // 2)
    for index, group in enumerate(separation.groups):
        _scatter(recovered, (2, columns, index + 1), sources[:, group], _COLOURS[index % len(_COLOURS)])


def draw_panel(axes: Axes, panel: Panel, results: Mapping[Point, Sequence[Mapping[str, float]]]) -> None:
    """The mean Amari index of both methods."""
    for (label, points), colour in zip(panel.curves.items(), _COLOURS, strict=False):
        places = [getattr(point, panel.axis) for point in points]
        for method, style in _STYLES.items():
            means = [np.mean([scores[method] for scores in results[point]]) for point in points]
            axes.plot(places, means, color=colour, marker="o", markersize=4, **style)
        axes.plot([], [], color=colour, label=label)
    _log_axes(axes, _AXES[panel.axis], "Amari index")
    if panel.axis == "radius":
        axes.set_xscale("linear")
    keys = [Line2D([], [], color="black", marker="o", markersize=4, label=name, **_STYLES[name]) for name in METHODS]
    handles = [*axes.get_legend_handles_labels()[0], *keys]
    axes.legend(handles=handles, frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    axes.set_title(panel.title)


def _log_axes(axes: Axes, across: str, up: str) -> None:
    axes.set(xscale="log", yscale="log", xlabel=across, ylabel=up)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: percent(value)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _scatter(area: FigureBase, place: tuple[int, int, int], points: Array, colour: str) -> None:
    shown = points[-_SCATTER_POINTS:, :3].T
    axes: Any = area.add_subplot(*place, projection="3d" if len(shown) == 3 else None)
    axes.plot(*shown, ".", color=colour, markersize=2, markeredgewidth=0, clip_on=False, in_layout=False)
    if len(shown) == 3:
        axes.set_box_aspect((1, 1, 1), zoom=1.1)
    axes.set_axis_off()


def _hinton(axes: Axes, separation: Separation) -> None:
    """Each square's area is an entry's magnitude."""
    product = separation.product[np.concatenate(separation.groups)]
    sides = 0.95 * np.sqrt(np.abs(product) / np.abs(product).max())
    squares = [Rectangle((j - side / 2, i - side / 2), side, side) for (i, j), side in np.ndenumerate(sides)]
    colours = [_COLOURS[int(entry < 0)] for entry in product.flat]
    axes.add_collection(PatchCollection(squares, facecolors=colours, linewidths=0))
    rows, columns = product.shape
    axes.set(xlim=(-1, columns), ylim=(rows, -1), aspect="equal", xticks=[], yticks=[], facecolor="#f4f4f4")
    axes.spines[:].set_visible(False)
