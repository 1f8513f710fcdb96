"""The papers' figures and tables, regenerated into one folder."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from infoloop_client import Client
from infoloop_sim import papers
from infoloop_sim.figures import draw_panel, draw_separation, page
from infoloop_sim.loop import percent
from infoloop_sim.lti import tables
from infoloop_sim.server import local_server
from infoloop_sim.sweep import Map, Scores, sweep


def reproduce(part: str, folder: Path, spread: Map, *, quick: bool, runs: int) -> Path:
    """Write `figure-2`, `figure-3`, `figure-4` or `mcc`, and return the file. A curve's numbers go beside it."""
    journal, picture, numbers = folder / "runs.jsonl", folder / f"{part}.png", folder / f"{part}.md"
    batch = 4 if quick else 1
    if part == "mcc":
        numbers.write_text(tables.markdown(sweep(tables.trials(quick), runs, journal, spread, batch)), "utf-8")
        return numbers
    if part == "figure-3":
        _illustrate(papers.Point(steps=10_000) if quick else papers.Point(), picture)
        return picture
    panels = papers.panels(quick)[part]
    results = sweep([point for panel in panels for point in panel.points], runs, journal, spread, batch)
    figure = page(11, 3.8)
    for axes, panel in zip(figure.subplots(1, len(panels)), panels, strict=True):
        draw_panel(axes, panel, results)
    figure.supxlabel(f"Runs behind each point: {runs}", fontsize="small")
    figure.savefig(picture)
    numbers.write_text("\n".join(line for panel in panels for line in _table(panel, results)), "utf-8")
    return picture


def _illustrate(point: papers.Point, picture: Path) -> None:
    figure = page(11, 6.6)
    with local_server() as server, Client(server.url) as client:
        for area, method in zip(
            figure.subfigures(len(papers.METHODS), squeeze=False).flat, papers.METHODS, strict=True
        ):
            area.supylabel(f"{method}, T = {point.steps:,}", fontweight="bold")
            draw_separation(area, *point.identify(client, 0, method))
    figure.savefig(picture)


def _table(panel: papers.Panel, results: Mapping[papers.Point, Sequence[Scores]]) -> Iterator[str]:
    yield f"{panel.title}: mean Amari index (worst run)\n"
    yield f"| curve | {panel.axis} | {' | '.join(papers.METHODS)} |\n|---|---|{'---|' * len(papers.METHODS)}"
    for label, points in panel.curves.items():
        for point in points:
            indices = [[scores[method] for scores in results[point]] for method in papers.METHODS]
            cells = [f"{percent(float(np.mean(runs)))} ({percent(max(runs))})" for runs in indices]
            yield f"| {label} | {getattr(point, panel.axis):,g} | {' | '.join(cells)} |"
    yield ""
