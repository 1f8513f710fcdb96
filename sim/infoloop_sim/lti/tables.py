"""The slides' tables of MCC, with their method and ours on the same recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from infoloop_client import Client, Environment, Result
from infoloop_sim.lti.scores import mcc
from infoloop_sim.lti.sgd import EPOCHS, sgd_controls
from infoloop_sim.lti.systems import ROWS, Recording, dc_motor, random_system

NOISES = (0.0, 1e-4, 1e-2, 1e-1, 1.0)
_PUBLISHED = {2: (0.627, 0.679, 0.643, 0.590, 0.625), 3: (0.886, 0.823, 0.718, 0.637, 0.796)}
_PUBLISHED_MOTOR = 0.99
# The bounds of a planned design, which are about the range of the random variances.
_QUIET, _LOUD = 0.05, 1.0


@dataclass(frozen=True)
class Trial:
    """One cell of a table: a kind of system, and how it is recorded."""

    system: int | Literal["motor"]
    """The motor, or the number of inputs of a random system."""
    sensor_variance: float = 0.0
    zero_means: bool = False
    planned: bool = False
    rows: int = ROWS
    epochs: int = EPOCHS

    def record(self, client: Client, seed: int) -> Recording:
        rng = np.random.default_rng(seed)
        if self.system == "motor":
            system = dc_motor(self.sensor_variance)
        else:
            system = random_system(rng, self.system, sensor_variance=self.sensor_variance)
        bounds = ([bound] * system.n_inputs for bound in (_QUIET, _LOUD))
        variances = client.plan_environments(*bounds).variances if self.planned else None
        return system.record(rng, variances, 0 if self.zero_means else None, self.rows)

    def run(self, client: Client, seed: int) -> dict[str, float]:
        recording = self.record(client, seed)
        estimates = {
            "SGD": sgd_controls(recording, np.random.default_rng([seed, 1]), self.epochs),
            "infoloop, told the same": identify(client, recording, told=True).controls,
            "infoloop, told nothing": identify(client, recording, told=False).controls,
            "true system": recording.best_controls(),
        }
        return {method: mcc(recording.controls, controls) for method, controls in estimates.items()}

    @property
    def published(self) -> float | None:
        """The figure on the slides, whose sigma^2 is the square of the variance that their generator adds."""
        if self.zero_means or self.planned:
            return None
        if self.system == "motor":
            return None if self.sensor_variance else _PUBLISHED_MOTOR
        figures = dict(zip(np.sqrt(NOISES), _PUBLISHED.get(self.system, ()), strict=False))
        return figures.get(self.sensor_variance)


def identify(client: Client, recording: Recording, *, told: bool) -> Result:
    """Run the job on a recording, with or without its means and variances, and leave nothing on the server."""
    known = zip(recording.outputs, recording.means, recording.variances, strict=True)
    job = client.lti_ica([Environment(*each) if told else each[0] for each in known], recording.system.n_inputs)
    try:
        return job.result()
    finally:
        job.delete()


def trials(quick: bool) -> list[Trial]:
    """The table of noise, the motor, and then the figure of size, means and design."""
    epochs = 100 if quick else EPOCHS
    return [
        *(Trial(size, float(np.sqrt(noise)), epochs=epochs) for size in _PUBLISHED for noise in NOISES),
        Trial("motor", epochs=epochs),
        *(
            Trial(size, zero_means=zero_means, planned=planned, epochs=epochs)
            for size in ((5,) if quick else (2, 3, 5, 8, 10))
            for zero_means in (False, True)
            for planned in (False, True)
            if zero_means or planned or size not in _PUBLISHED
        ),
    ]


def markdown(results: Mapping[Trial, Sequence[Mapping[str, float]]]) -> str:
    """A table of the mean MCC and its standard deviation over the runs."""
    first, runs = next(iter(results.items()))
    header = ["system", "slides' sigma^2", "means", "variances", "slides", *runs[0]]
    rows = [header, ["---"] * len(header)]
    for trial, scores in results.items():
        rows.append(
            [
                "DC motor" if trial.system == "motor" else f"d = {trial.system}",
                f"{trial.sensor_variance**2:g}",
                "zero" if trial.zero_means else "random",
                "planned" if trial.planned else "random",
                f"{trial.published:.3f}" if trial.published else "",
                *(_spread([run[method] for run in scores]) for method in runs[0]),
            ]
        )
    title = f"MCC of the recovered controls. Runs behind each figure: {len(runs)}. Epochs of SGD: {first.epochs:,}."
    return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in rows), ""])


def _spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.4f}" + (f" ± {np.std(values, ddof=1):.4f}" if len(values) > 1 else "")
