"""How well the impulse response is known."""

import numpy as np

from infoloop.online.belief import Belief
from infoloop.online.findings import misfit
from infoloop.online.learner import RECENT_ROWS, Learner

_WORK = 4e6


def relative_error(learner: Learner, seed: int) -> float | None:
    """A bound on |h - true h| / |h| for the impulse response h that holds nine times in ten, from posterior draws.

    Inputs count in their range and outputs in their standard deviation, so units do not matter. There is no bound
    while an input is unexcited, or while the residuals show that the model's form is wrong.
    """
    model = learner.model
    if not model or model.freedom < 10 or not model.excited:
        return None
    belief = Belief(model)
    if misfit(learner, belief):
        return None
    steps = min(3 * belief.memory + belief.input_order, max(learner.history.length, 50))
    count = int(np.clip(_WORK / (steps * belief.mean.size * belief.outputs), 2, 48))
    draws = belief.draws(np.random.default_rng([seed, model.samples]), count)
    spread = learner.history.x(RECENT_ROWS).std(axis=0)
    weight = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)[:, None]
    with np.errstate(all="ignore"):
        response = weight * belief.impulse_response(belief.mean, steps)
        errors = [np.linalg.norm(weight * belief.impulse_response(theta, steps) - response) for theta in draws]
        bound = (np.mean(errors) + 1.5 * np.std(errors, ddof=1)) / np.linalg.norm(response)
    return float(bound) if np.isfinite(bound) else None
