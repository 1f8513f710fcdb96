"""Hidden controls from outputs alone: `lti_ica` beside the slides' SGD.

The systems are the slides' random ones, with d + 1 environments. `lti_ica` is told only the number of inputs. SGD is
told the means and variances, and is compiled, which flatters it; its authors run 4,000 epochs. The best MCC is that of
a smoother which knows the system. Times are medians, on one core, once the kernels are compiled.
"""

from functools import partial

import numpy as np

from infoloop.batch.lti_ica import Environment, lti_ica
from infoloop.systems.environments import plan_environments
from infoloop_sim.lti.scores import mcc
from infoloop_sim.lti.sgd import EPOCHS, sgd_controls
from infoloop_sim.lti.systems import ROWS, dc_motor, random_system
from tests.bench.harness import duration, interleaved, timed


def rows(quick):
    yield from speed(quick)
    yield from growth(quick)
    yield from accuracy(quick)


def speed(quick):
    for noise in (0, 0.1):
        recording, rng = _record(0, 10, noise), np.random.default_rng(1)
        ours = interleaved({"ours": partial(_controls, recording)}, rounds=1 if quick else 5)["ours"]
        sgd_controls(recording, rng, 1)
        methods = {"lti_ica": (ours, _controls(recording))}
        for epochs in (100,) if quick else (100, EPOCHS):
            methods[f"SGD, {epochs:,} epochs"] = timed(partial(sgd_controls, recording, rng, epochs))
        for method, (seconds, controls) in methods.items():
            yield {
                "d = 10, 11 x 12,000 rows": method,
                "noise variance": noise,
                "time": duration(seconds),
                "times ours": seconds / ours,
                "MCC": f"{mcc(recording.controls, controls):.4f}",
                "best MCC": f"{mcc(recording.controls, recording.best_controls()):.4f}",
            }


def growth(quick):
    for size, length in [(3, ROWS), (3, 10 * ROWS)] + ([] if quick else [(10, 10 * ROWS), (20, ROWS)]):
        times = [timed(partial(_controls, _record(0, size, noise, length)))[0] for noise in (0, 0.1)]
        yield {"d": size, "rows an environment": length, "no noise": duration(times[0]), "noise": duration(times[1])}


def accuracy(quick):
    seeds = range(2 if quick else 30)
    cases = {"DC motor, no noise": [dc_motor().record(np.random.default_rng(seed)) for seed in seeds]}
    for size, noise in ((2, 0), (8, 0), (2, 0.01), (3, 0.1), (3, 1)):
        cases[f"d = {size}, noise variance {noise}"] = [_record(seed, size, noise) for seed in seeds]
    planned = plan_environments([0.05] * 3, [1] * 3)
    cases["d = 3, noise variance 0.1, planned"] = [_record(seed, 3, 0.1, variances=planned) for seed in seeds]
    for name, recordings in cases.items():
        ours = np.array([mcc(each.controls, _controls(each)) for each in recordings])
        best = np.array([mcc(each.controls, each.best_controls()) for each in recordings])
        yield {
            f"{len(seeds)} draws": name,
            "median MCC": f"{np.median(ours):.4f}",
            "median gap to the best": f"{np.median(best - ours):.4f}",
            "largest gap": f"{np.max(best - ours):.4f}",
        }


def _record(seed, size, noise, length=ROWS, variances=None):
    rng = np.random.default_rng(seed)
    return random_system(rng, size, sensor_variance=noise).record(rng, variances, rows=length)


def _controls(recording):
    return lti_ica([Environment(x) for x in recording.outputs], recording.system.n_inputs).controls
