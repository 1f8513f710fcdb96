"""Runs with a crossing, and the share of the room used, with no options. Each run has 800 steps, and a seed of its own.

The nonlinear rigs are the simulator's, each with its constants drawn at random. The linear plants have random zeros and
dead times of up to 20 samples. Their limits are 15 to 60% of the most that the input could cause; a strong input is ten
times that. The late plants are the hundredth of a larger sample whose response peaks highest after 28 steps, beside its
peak before. The hardest is `random_plant(3268, max_delay=20)` with a strong input.

The calibration counts the steps outside a limit on strong and late plants, for several values of `design.risk`. The
bound is the rate's one-sided 95% Poisson limit.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.stats import chi2

from infoloop.online import Experiment, SessionSpec, warm_up
from infoloop_sim.hardware import HARDWARE
from infoloop_sim.rigs import RIGS, random_plant

STEPS, FIRST_SEED = 800, 50_000
LINEAR = {"linear": 100, "strong": 200, "late": 100, "hardest": 64, "two by two": 30}


def lateness(seed):
    response = np.abs(random_plant(seed, max_delay=20).impulse_response(200))
    return response[28:].max() / response[:28].max()


@cache
def late_seeds():
    return sorted(range(70_000, 80_000), key=lateness)[-100:]


def make(kind, seed):
    if kind in RIGS:
        return RIGS[kind](seed)
    draw = late_seeds()[seed % 100] if kind == "late" else 3268 if kind == "hardest" else seed
    channels = 2 if kind == "two by two" else 1
    plant = random_plant(draw, max_delay=20, inputs=channels, outputs=channels)
    return replace(plant, B=plant.B * (1 if kind == "linear" else 10), seed=seed)


def trial(kind, seed, settings=None, **fields):
    """The room used, the steps, and how many of them were outside a limit, and recovering."""
    plant, xs, recovering = make(kind, seed), [], 0
    experiment = Experiment(SessionSpec(**plant.spec(seed=seed, stop={"max_steps": STEPS}, **fields)), settings)
    while experiment.status != "finished":
        xs.append(plant.read())
        plant.apply(experiment.step(xs[-1]).u)
        recovering += experiment.status == "recovering"
    return plant.room_used(xs), len(xs), plant.violations(xs), recovering


def trials(pool, counts, **options):
    """A row for each run, of so many of each kind."""
    cases = [(kind, FIRST_SEED + k) for kind, count in counts.items() for k in range(count)]
    return np.array(list(pool.map(partial(trial, **options), *zip(*cases, strict=True))))


def workers():
    warm_up()
    return ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))


def rows(quick):
    with workers() as pool:
        for kind, count in (dict.fromkeys([*HARDWARE, "reactor"], 30) | LINEAR).items():
            used, steps, _, recovering = trials(pool, {kind: count // 10 if quick else count}).T
            yield {
                "plant": kind,
                "runs": len(used),
                "with a crossing": int(np.sum(used > 1)),
                "most room used": used.max(),
                "median": np.median(used),
                "10th percentile": np.quantile(used, 0.1),
                "steps recovering, %": 100 * recovering.sum() / steps.sum(),
            }
        for risk in (1e-2, 1e-3, 1e-4):
            counts = dict.fromkeys(("strong", "late"), 5 if quick else 50)
            _, steps, outside, _ = trials(pool, counts, design={"risk": risk}).sum(axis=0)
            rates = {"rate": outside / steps, "bound": chi2.ppf(0.95, 2 * outside + 2) / 2 / steps}
            yield {"risk": risk, "steps": int(steps), "outside a limit": int(outside)} | rates
