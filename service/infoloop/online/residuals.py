"""Whether a model's residuals are as patternless as noise."""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.belief import Belief
from infoloop.online.learner import RECENT_ROWS, Learner

_OWN_LAGS = 8
# A correlation counts when it is this many standard errors from zero: rarely by chance, even among thousands.
_SIGNIFICANT = 5.0


def misfit(learner: Learner, belief: Belief) -> int | None:
    """The output, if any, whose recent residuals follow their own past, or an input up to `max_delay` earlier."""
    history, model = learner.history, learner.model
    assert model is not None
    rows = history.complete(RECENT_ROWS, model.depth)
    if len(rows) < 40:
        return None
    regressors, targets = np.hsplit(history.table(rows, model.columns), [model.size])
    residuals = np.zeros((model.outputs, rows[-1] + 1 - rows[0]))
    residuals[:, rows - rows[0]] = targets.T - belief.mean @ regressors.T
    size = np.linalg.norm(residuals, axis=1)
    # What is left of an exact fit is rounding, which need not be white.
    residuals /= np.where(size > 1e-8 * np.linalg.norm(targets, axis=0), size, np.inf)[:, None]
    inputs = history.rows[rows[0] : rows[-1] + 1, model.outputs : -1]
    scores = _scores(residuals, (inputs - inputs.mean(axis=0)).T.copy(), learner.spec.model.max_delay)
    return int(scores.argmax()) if scores.max() > _SIGNIFICANT else None


@kernel
def _scores(residuals: Array, inputs: Array, max_delay: int) -> Array:
    scores = np.zeros(len(residuals))
    for i, residual in enumerate(residuals):
        for lag in range(1, _OWN_LAGS + 1):
            scores[i] = max(scores[i], _score(residual[lag:], residual))
        for signal in inputs:
            for lag in range(max_delay + 1):
                scores[i] = max(scores[i], _score(residual[lag:], signal))
    return scores


@kernel
def _score(late: Array, early: Array) -> float:
    """A sum of products in its own standard errors, which holds where the noise's size changes too."""
    total = squares = 0.0
    for t in range(len(late)):
        total += late[t] * early[t]
        squares += (late[t] * early[t]) ** 2
    return abs(total) / np.sqrt(squares + 1e-300)
