"""State-space fits beside SIPPY's N4SID with AIC, the coverage of the gain's interval, and the cost of long logs.

Each method fits the first half of a record with no options. The score is the simulation fit on the second half, whose
first 20 rows set the initial state. SIPPY gets centred data and is scored with and without feedthrough, whichever is
better, and timed without. The plants are random, mildly nonlinear, and disturbed by a drift; each row gives the mean
fit and the median time over its plants. Set DAISY to a folder that holds dryer.dat, CD_player_arm.dat and
glassfurnace.dat of the DaISy collection to add those measured records.
"""

import contextlib
import io
import os
import warnings
from pathlib import Path

import numpy as np
from scipy import signal

from infoloop.batch.fit import fit
from infoloop.systems.state_space import StateSpace, powers
from tests.batch.fit import plants
from tests.bench.harness import duration, in_fresh_process, interleaved, timed

MEASURED = {
    "dryer.dat": ([0], [1]),
    "CD_player_arm.dat": ([0, 1], [2, 3]),
    "glassfurnace.dat": ([1, 2, 3], [4, 5, 6, 7, 8, 9]),
}


def record(seed, length, inputs, outputs, order, bend=0.05):
    rng = np.random.default_rng(seed)
    poles = np.exp(-1 / np.geomspace(1.5, 25, order))
    B, C = (
        rng.standard_normal((order, inputs)) * np.sqrt(1 - poles[:, None] ** 2),
        rng.standard_normal((outputs, order)),
    )
    u = signal.lfilter([0.6], [1, -0.8], rng.standard_normal((length, inputs)), axis=0)
    x = StateSpace.linear(np.diag(poles), B, C).simulate(u)
    x /= x.std(axis=0)
    x += bend * x**2 + signal.lfilter([0.04], [1, -0.97], rng.standard_normal(x.shape), axis=0)
    return x + 0.05 * rng.standard_normal(x.shape) + 20, u + 3


def sippy(x, u, feedthrough=False):
    from sippy_unipi import system_identification

    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        centred = (x - x.mean(axis=0)).T.copy(), (u - u.mean(axis=0)).T.copy()
        model = system_identification(*centred, "N4SID", IC="AIC", SS_D_required=feedthrough)
    return StateSpace(model.A, model.B, model.C, model.D, u.mean(axis=0), x.mean(axis=0))


def score(system, x, u):
    left = (x - system.simulate(u)) / x[20:].std(axis=0)
    free = powers(system.A.T, system.C.T, len(x)).mT / x[20:].std(axis=0)[:, None]
    start = np.linalg.lstsq(np.vstack(free[:20]), left[:20].ravel())[0]
    return 100 * np.mean(1 - np.sqrt(np.mean((left - free @ start)[20:] ** 2, axis=0)))


def measure(x, u):
    half = len(x) // 2
    early, late = (x[:half], u[:half]), (x[half:], u[half:])
    times = interleaved({"peer": lambda: sippy(*early), "quick": lambda: fit(*early, polish=False)})
    full_time, full = timed(lambda: fit(*early))
    peer = max(score(sippy(*early, feedthrough), *late) for feedthrough in (False, True))
    fits = peer, score(fit(*early, polish=False).state_space, *late), score(full.state_space, *late)
    return *fits, times["peer"], times["quick"], full_time


def compare(name, records):
    results = np.array([measure(*pair) for pair in records])
    (peer, quick, full), (peer_time, quick_time, full_time) = results[:, :3].mean(0), np.median(results[:, 3:], 0)
    return {
        "record": name,
        "SIPPY fit, %": peer,
        "quick fit, %": quick,
        "polished fit, %": full,
        "SIPPY time": duration(peer_time),
        "quick / SIPPY": quick_time / peer_time,
        "polished / SIPPY": full_time / peer_time,
    }


def long_log(length, polish):
    fit(*record(0, 200, 1, 1, 1), polish=polish)
    x, u = record(0, length, 5, 5, 6)
    return timed(lambda: fit(x, u, polish=polish))[0]


def coverage(name, draw, count):
    """How often the gain's 95% interval holds the truth, and the gain's median error."""
    logs = [draw(np.random.default_rng([seed, 95])) for seed in range(count)]
    gains = [(fit(x, u).process[0][0].gain, truth) for x, u, truth in logs]
    held = [gain.lower is not None and gain.lower <= truth <= gain.upper for gain, truth in gains]
    errors = [abs(gain.value / truth - 1) for gain, truth in gains]
    return {"log": name, "logs": count, "held, %": 100 * np.mean(held), "median error, %": 100 * np.median(errors)}


def disturbed(rng, rows, disturbance):
    u = plants.binary(rng, rows)[:, 0]
    return plants.respond(u) + disturbance(rng.standard_normal(rows)) + 0.02 * rng.standard_normal(rows), u, 5


LOGS = {
    "one step": lambda rng: (*plants.step_test(rng)[:2], 0.6),
    "white noise": lambda rng: disturbed(rng, 300, lambda e: 0.3 * e),
    "coloured noise": lambda rng: disturbed(rng, 300, lambda e: 0.7 * plants.lag(e, 3)),
    "random walk": lambda rng: disturbed(rng, 800, lambda e: 0.05 * e.cumsum()),
    "closed loop": lambda rng: (*plants.closed_loop(rng.integers(10**6), 0.8, 0.9, 600), 2.5),
}


def rows(quick):
    fit(*record(0, 200, 1, 1, 1))
    shapes = [(1000, 1, 1, 3), (2000, 2, 2, 4), (1200, 3, 6, 6), (2500, 5, 2, 5), (10_000, 4, 4, 7)]
    for length, inputs, outputs, order in shapes[: 2 if quick else None]:
        records = [record(seed, length, inputs, outputs, order) for seed in range(1 if quick else 4)]
        yield compare(f"{length} rows, {inputs} in, {outputs} out", records)
    if "DAISY" in os.environ:
        for name, (inputs, outputs) in MEASURED.items():
            table = np.loadtxt(Path(os.environ["DAISY"]) / name)
            yield compare(name, [(table[:, outputs], table[:, inputs])])
    for name, draw in LOGS.items():
        yield coverage(name, draw, 5 if quick else 200)
    for polish in (False,) if quick else (False, True):
        for length in (100_000,) if quick else (100_000, 1_000_000):
            seconds, megabytes = in_fresh_process(long_log, length, polish)
            yield {"rows of 10 channels": length, "polish": polish, "time": duration(seconds), "peak MB": megabytes}
