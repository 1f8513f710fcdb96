"""Close the loop between a simulated plant and a session, and score what the service found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from infoloop_client import Client, InfoloopError, Job, Model, Reply, Session
from infoloop_sim.arrays import Array
from infoloop_sim.arx_ipa import ArxIpaPlant
from infoloop_sim.plant import Plant
from infoloop_sim.scores import amari_index, impulse_error, parameter_error


@dataclass(frozen=True)
class Run:
    """What happened in one session."""

    plant: Plant
    session: Session
    x: Array
    model: Model
    errors: Array
    """The true impulse-response error at each checkpoint; NaN where there was no model."""

    def scores(self) -> dict[str, str]:
        F, B = self.model.F, self.model.B
        scores = {
            "steps": f"{len(self.x):,}",
            "orders (AR, input)": f"{len(F)}, {len(B)}",
            "impulse-response error": percent(impulse_error(self.plant, F, B)),
        }
        if (error := parameter_error(self.plant, F, B)) is not None:
            scores["parameter error"] = percent(error)
        if self.plant.limited:
            scores["steps outside a limit"] = f"{self.plant.violations(self.x):,}"
        return scores


@dataclass(frozen=True)
class Separation:
    """What an ISA job found."""

    job: Job
    groups: list[list[int]]
    product: Array
    """Its demixing times the true mixing: a block permutation when all is well."""
    amari_index: float
    parameter_error: float | None
    """Of the F and B that the job refined along with the sources."""

    def scores(self) -> dict[str, str]:
        sizes = ", ".join(str(len(group)) for group in self.groups)
        scores = {"subspace sizes": sizes, "Amari index": percent(self.amari_index)}
        if self.parameter_error is not None:
            scores["parameter error after ISA"] = percent(self.parameter_error)
        return scores


def open_session(client: Client, plant: Plant, **fields: Any) -> Session:
    """A new session with the plant's channels and limits; `fields` go to `Plant.spec`."""
    return client.create_session(plant.spec(**fields))


def play(
    session: Session,
    plant: Plant,
    *,
    real_time: bool = False,
    checkpoints: Sequence[int] = (),
    on_step: Callable[[], object] = lambda: None,
) -> Run:
    """Run until the session finishes, scoring its model after each of `checkpoints` steps."""
    x: list[list[float]] = []
    errors = dict.fromkeys(checkpoints, np.nan)

    def read() -> list[float]:
        x.append(plant.read())
        return x[-1]

    def watch(reply: Reply) -> None:
        on_step()
        if reply.t in errors:
            try:
                model = session.model()
            except InfoloopError as error:
                if error.code != "too_few_samples":
                    raise
            else:
                errors[reply.t] = impulse_error(plant, model.F, model.B)

    model = session.run(read, plant.apply, realtime=real_time, on_step=watch)
    return Run(plant, session, np.array(x), model, np.array(list(errors.values())))


def separate(client: Client, session: Session, plant: ArxIpaPlant, **options: Any) -> Separation:
    """Run ISA on the session's log."""
    job = client.isa(session, **options)
    result = job.result()
    groups, product = [list(group) for group in result.groups], result.demixing @ plant.C
    error = parameter_error(plant, result.observed.F, result.observed.B)
    return Separation(job, groups, product, amari_index(product, groups, plant.groups), error)


def progress_bar(label: str, steps: int | None) -> "tqdm[Any]":
    """Shown only on a terminal."""
    return tqdm(desc=label, total=steps, unit="step", leave=False, disable=None)


def percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"
