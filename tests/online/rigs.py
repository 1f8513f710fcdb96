"""Small plants for the online tests, and a loop to run them in."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from infoloop.online import Experiment, SessionSpec
from infoloop_sim.plant import Plant, gaussian

BAND = {"min": -1, "max": 1}


def arx(poles, b, *, noise=0.1, sensor_noise=0.0, limits=None, seed=0, **channel):
    """One input within ±1 and one output, with these poles and input coefficients."""
    return Plant(
        name="arx",
        inputs=[{"name": "u", "min": -1.0, "max": 1.0} | channel],
        outputs=[{"name": "x"} | (limits or {})],
        F=-np.poly(poles).real[1:, None, None],
        B=np.array(b, float)[:, None, None],
        C=np.eye(1),
        process_noise=gaussian([noise]),
        sensor_noise=sensor_noise,
        seed=seed,
    )


def resonance(radius, angle):
    return [radius * np.exp(1j * angle), radius * np.exp(-1j * angle)]


def orders(ar_order, input_order, **more):
    return {"ar_order": ar_order, "input_order": input_order} | more


def start(plant, **fields):
    return Experiment(SessionSpec(**plant.spec(**fields)))


def run(plant, steps, experiment=None, sensor=lambda t, x: x, **fields):
    """Close the loop on a fresh copy of the plant, or go on with both. `sensor` may spoil the readings."""
    if experiment is None:
        plant, experiment = replace(plant), start(plant, **fields)
    xs, replies = [], []
    for _ in range(steps):
        xs.append(plant.read())
        replies.append(experiment.step(sensor(experiment.t, xs[-1])))
        plant.apply(replies[-1].u)
    return SimpleNamespace(
        experiment=experiment,
        plant=plant,
        x=np.array(xs),
        u=np.array([reply.u for reply in replies]),
        replies=replies,
        model=lambda: experiment.estimate().model(),
    )


def regression(x, u, ar_order, input_order):
    """Rows [x_t .., u_{t+1} .., 1] and their targets, written out plainly."""
    times = range(max(ar_order, input_order) - 1, len(x) - 1)
    rows = [
        np.concatenate([*(x[t - i] for i in range(ar_order)), *(u[t - j] for j in range(input_order)), [1]])
        for t in times
    ]
    return np.array(rows), x[times.start + 1 :]


def coefficients(model):
    return np.hstack([*model.F, *model.B, model.offset[:, None]])


def codes(model):
    return {warning.code for warning in model.warnings}


def information(log, ar_order, input_order):
    """log det of the information matrix, for each parameter."""
    rows, _ = regression(log.x, log.u, ar_order, input_order)
    return np.linalg.slogdet(rows.T @ rows)[1] / rows.shape[1]
