"""The default design on random stable plants with dead time, sensor noise and unknown order.

Each plant runs under its output limits until the true error of the impulse response, checked every 4% of the steps,
has been below the target three times in a row, and for at least 500 steps. The PRBS is played in open loop, at the
largest amplitude that keeps that very run inside the limits, which only a knowledge of the true plant can give. The
same estimator learns from both. A run that is not there after 20,000 steps counts as 20,000.

Loose limits are 15 to 60% of the most that the input could cause, so that a PRBS is often safe at full size. Under
tight ones the input is ten times as strong.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.signal import max_len_seq

from infoloop.notices import DataError
from infoloop.online import Experiment, SessionSpec, warm_up
from infoloop_sim.rigs import random_plant
from infoloop_sim.scores import impulse_error

SHORTEST, LONGEST = 500, 20_000
# The limits, the strength of the input, the number of plants, and the target.
CASES = [
    ("tight", 10, 100, 0.02),
    ("tight", 10, 30, 0.005),
    ("loose", 1, 50, 0.02),
    ("none", 1, 50, 0.02),
]
CHECKS = np.unique(np.geomspace(20, LONGEST, 180).round().astype(int))


def accurate(plant, experiment, target):
    try:
        model = experiment.estimate().model()
    except DataError:
        return False
    return impulse_error(plant, model.F, model.B) < target


def steps_needed(plant, experiment, step, target):
    good = []
    for check in CHECKS:
        while experiment.t < check:
            step()
        good = [*good, check] if accurate(plant, experiment, target) else []
        if len(good) == 3:
            return good[0]
    return LONGEST


def closed_loop(plant, limits, target):
    """The steps needed, and the largest output as a share of its limit."""
    experiment, xs = Experiment(SessionSpec(**plant.spec(limits=limits))), []

    def step():
        xs.append(plant.read())
        plant.apply(experiment.step(xs[-1]).u)

    needed = steps_needed(plant, experiment, step, target)
    while limits and experiment.t < SHORTEST:
        step()
    return needed, np.abs(np.subtract(xs, plant.offset)).max() / (plant.outputs[0]["max"] - plant.offset[0])


def open_loop(plant, limits, target, safe_for):
    u = 2.0 * np.roll(max_len_seq(15)[0], -1000 - 37 * plant.seed)[:LONGEST, None] - 1
    if limits:
        idle = replace(plant).play(0 * u[:safe_for]) - plant.offset
        forced = replace(plant).play(u[:safe_for]) - plant.offset - idle
        room = plant.outputs[0]["max"] - plant.offset[0] - np.sign(forced) * idle
        u *= min(1, (room / (np.abs(forced) + 1e-300)).min())
    experiment = Experiment(SessionSpec(**plant.spec(limits=False, design={"objective": "random"})))

    def step():
        t = experiment.t
        experiment.step(plant.read(), applied=u[t - 1] if t else None)
        plant.apply(u[t])

    return steps_needed(plant, experiment, step, target)


def trial(seed, limits, strength, target):
    plant = random_plant(seed, max_delay=20)
    plant = replace(plant, B=strength * plant.B)
    ours, peak = closed_loop(replace(plant), limits, target)
    return ours, open_loop(plant, limits, target, max(ours, SHORTEST)), peak


def rows(quick):
    warm_up()
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for name, strength, count, target in CASES:
            seeds, limits = range(1000, 1000 + (count // 25 if quick else count)), name != "none"
            trials = pool.map(partial(trial, limits=limits, strength=strength, target=target), seeds)
            ours, prbs, peaks = np.transpose(list(trials))
            low, median, high = np.quantile(prbs / ours, [0.1, 0.5, 0.9])
            yield {
                "output limits": name,
                "target, %": 100 * target,
                "plants": len(seeds),
                "runs with a violation": int(np.sum(peaks > 1)) if limits else None,
                "highest peak": peaks.max() if limits else None,
                "median steps": np.median(ours),
                "with PRBS": np.median(prbs),
                "fewer by, median": median,
                "10th percentile": low,
                "90th percentile": high,
            }
