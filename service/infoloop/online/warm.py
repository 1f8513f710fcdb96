"""Compiling the kernels before a plant waits for them."""

import numpy as np

from infoloop.online.experiment import Experiment
from infoloop.online.spec import SessionSpec


def warm_up() -> None:
    """Run a small plant under each kind of design, so that every kernel is compiled, or loaded from the cache."""
    rng = np.random.default_rng(0)
    stepped = {"resolution": 1 / 64}
    for limit, design, actuator, steps in (
        (1.0, {}, {}, 160),
        (None, {}, stepped, 30),
        (None, {"objective": "paper"}, {}, 50),
    ):
        spec = {
            "inputs": [{"name": name, "min": -1, "max": 1} | actuator for name in "uv"],
            "outputs": [{"name": "x", "max": limit}],
            "model": {"max_delay": 0, "forgetting": 0.999},
            "design": design,
            "stop": {"max_steps": steps},
        }
        experiment, x = Experiment(SessionSpec.model_validate(spec)), 0.0
        for drive in rng.normal(0, 0.01, steps):
            x = 0.8 * x + sum(experiment.step([x]).u) + drive
