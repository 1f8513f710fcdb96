"""The same plant under each design: error against steps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from infoloop_client import Client
from infoloop_sim.arrays import Array
from infoloop_sim.loop import Run, open_session, play, progress_bar
from infoloop_sim.plant import Plant


@dataclass(frozen=True)
class Curve:
    """A design's runs on one plant."""

    steps: list[int]
    runs: list[Run]

    @property
    def errors(self) -> Array:
        """(runs, steps): the true impulse-response error."""
        return np.array([run.errors for run in self.runs])

    @property
    def violations(self) -> int:
        return sum(run.plant.violations(run.x) for run in self.runs)

    @property
    def median(self) -> Array:
        return np.median(self.errors, axis=0)

    def steps_to(self, error: float) -> int | None:
        """The checkpoint from which the median error stays at or below `error`."""
        holds = np.logical_and.accumulate(self.median[::-1] <= error)
        return self.steps[-holds.sum()] if holds.any() else None


def compare(
    client: Client, plant: Plant, designs: Iterable[str], *, steps: int, runs: int, limits: bool = True
) -> dict[str, Curve]:
    """Play `runs` sessions of each design, named as in `design_options`. Every design meets the same noise."""
    checkpoints = sorted({round(step) for step in np.geomspace(min(50, steps), steps, 25)})
    curves = {}
    for name in designs:
        curves[name] = Curve(checkpoints, [])
        with progress_bar(name, runs * steps) as bar:
            for seed in range(plant.seed, plant.seed + runs):
                fields = {"design": design_options(name, plant, steps), "stop": {"max_steps": steps}, "seed": seed}
                session = open_session(client, plant, limits=limits, name=f"{plant.name}, {name}", **fields)
                run = play(session, replace(plant, seed=seed), checkpoints=checkpoints, on_step=bar.update)
                curves[name].runs.append(run)
    return curves


def design_options(name: str, plant: Plant, steps: int) -> dict[str, Any]:
    """The `design` of a session. A name is an objective, or `greedy`: the paper's one-step rule."""
    if name == "greedy":
        return {"objective": "parameters", "horizon": 1}
    if name == "environments":
        return {"objective": name, "environment_steps": max(10, -(-steps // (len(plant.inputs) + 1)))}
    return {"objective": name}
