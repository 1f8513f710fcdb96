"""The information that 1,000 steps bring, over that of random binary signals, with the true orders given.

D-efficiency is the information matrix's determinant for each parameter: 2 means that half the samples suffice. The
tuned signal has the best of six switching rates. Under output limits each signal is played at the largest amplitude
that keeps ten runs inside them, which only a knowledge of the true plant can give.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor
from tests.online.rigs import arx, information, orders, resonance, run

STEPS, RATES = 1000, (0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
TWO_MODES = resonance(0.97, 0.25) + resonance(0.98, 0.9)


def within(limit):
    return {"min": -limit, "max": limit}


PLANTS = {
    "motor": replace(dc_motor(process_noise=0.01, sensor_noise=0), outputs=[{"name": "current"}, {"name": "speed"}]),
    "two resonances": arx(TWO_MODES, [1, 0.3]),
    "two lags": arx([0.97, 0.9], [0.003, 0.001], noise=0.003),
    "a lag of 330 samples": arx([0.997], [0.003], noise=0.003),
    "a lag of 1.4 samples": arx([0.5], [1, 0.3]),
    "the paper's 18 x 18": arx_ipa(),
    "motor, limited": replace(
        dc_motor(process_noise=0.01, sensor_noise=0), outputs=[{"name": n, **within(2)} for n in "iw"]
    ),
    "two resonances, limited": arx(TWO_MODES, [1, 0.3], noise=0.02, limits=within(12)),
    "two lags, limited": arx([0.97, 0.9], [0.003, 0.001], noise=0.0003, limits=within(0.2)),
}


def open_loop(plant, rate, runs):
    shape, rng, bound = (len(plant.F), len(plant.B)), np.random.default_rng(0), plant.inputs[0]["max"]
    us = bound * np.cumprod(np.where(rng.random((runs, STEPS, len(plant.inputs))) < rate, -1, 1), axis=1)
    idle = np.array([replace(plant, seed=k).play(0 * u) for k, u in enumerate(us)])
    forced = np.array([replace(plant, seed=k).play(u) for k, u in enumerate(us)]) - idle
    room = plant.outputs[0].get("max", np.inf) - np.sign(forced) * idle
    size = min(1, (room / (np.abs(forced) + 1e-200)).min())
    logs = [SimpleNamespace(x=x, u=size * u) for x, u in zip(idle + size * forced, us, strict=True)]
    return np.mean([information(log, *shape) for log in logs])


def closed_loop(plant, runs, **design):
    shape = len(plant.F), len(plant.B)
    logs = [run(replace(plant, seed=k), STEPS, model=orders(*shape), design=design, seed=k) for k in range(runs)]
    return np.mean([information(log, *shape) for log in logs])


def rows(quick):
    for name, plant in PLANTS.items():
        signals = [open_loop(plant, rate, 2 if quick else 10 if plant.limited else 3) for rate in RATES]
        ours, greedy = (closed_loop(plant, 1 if quick else 3, horizon=horizon) for horizon in (None, 1))
        yield {
            "plant": name,
            "over white": np.exp(ours - signals[0]),
            "over tuned": np.exp(ours - max(signals)),
            "horizon 1, over white": np.exp(greedy - signals[0]),
        }
