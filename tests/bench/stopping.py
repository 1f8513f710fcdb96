"""The true error of the impulse response when a run has stopped on a relative error of 3%.

The plants are random, with dead time, sensor noise and unknown order, and have no output limits.
"""

import numpy as np

from infoloop_sim.rigs import random_plant
from infoloop_sim.scores import impulse_error
from tests.online.rigs import start

TARGET, LONGEST = 0.03, 10_000


def error_at_the_end(plant):
    experiment = start(plant, limits=False, stop={"relative_error": TARGET, "max_steps": LONGEST})
    while (reply := experiment.step(plant.read())).status != "finished":
        plant.apply(reply.u)
    model = experiment.estimate().model()
    return impulse_error(plant, model.F, model.B) if reply.notice.code == "accurate" else np.nan


def rows(quick):
    errors = np.array([error_at_the_end(random_plant(seed)) for seed in range(2000, 2010 if quick else 2060)])
    stopped = errors[np.isfinite(errors)]
    yield {
        "plants": len(errors),
        "stopped": len(stopped),
        "within the target": int(np.sum(stopped <= TARGET)),
        "median error, %": 100 * np.median(stopped),
        "worst, %": 100 * stopped.max(),
    }
