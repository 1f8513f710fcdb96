"""The search for nonlinear elements: its error on fresh input, its cost on a linear plant, and its growth with rows."""

import time

import numpy as np

from infoloop.batch.fit import fit
from tests import nonlinear_plants as plants
from tests.bench.harness import duration, in_fresh_process, interleaved
from tests.nonlinear_plants import lag, levels, noisy

KINDS = ("dead_band", "saturation", "backlash", "state_limit", "friction", "input_curve", "sensor_curve", "inner_curve")


def rows(quick):
    seeds = range(100, 102 if quick else 110)
    for kind in KINDS:
        plant, named, errors = getattr(plants, kind), 0, []
        for seed in seeds:
            u, new = levels(seed), np.append(np.zeros(100), 0.9 * levels(seed + 1000))
            result, x = fit(noisy(plant(u), seed), u), plant(new)[90:]
            named += [element.kind for element in result.nonlinear] == [kind]
            errors.append(100 * np.std(result.simulate(new[90:], x[:5]).x[:, 0] - x) / x.std())
        yield {"Plant": kind, "Named alone": f"{named} of {len(seeds)}", "Worst error, %": float(max(errors))}
    u = levels(0)
    x = noisy(lag(lag(u), 2))
    times = interleaved({"on": lambda: fit(x, u), "off": lambda: fit(x, u, nonlinear=False)})
    yield {"Linear plant, time with the test over time without": times["on"] / times["off"]}
    for count in (100_000,) if quick else (100_000, 1_000_000):
        seconds, megabytes = in_fresh_process(long_log, count)
        yield {"Rows": count, "Processor time": duration(seconds), "Peak MB": megabytes}


def long_log(count):
    fit(noisy(plants.dead_band(levels(0))), levels(0))
    u = levels(0, count)
    x, start = noisy(plants.dead_band(u)), time.process_time()
    assert fit(x, u).nonlinear
    return time.process_time() - start
