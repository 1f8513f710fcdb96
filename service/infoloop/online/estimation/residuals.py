"""Whether a model's residuals are as patternless as noise."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infoloop.arrays import Array
from infoloop.online.estimation.arx import ArxSnapshot
from infoloop.online.estimation.history import RECENT_ROWS, History
from infoloop.online.estimation.posterior import Posterior

_OWN_LAGS = 8
# A correlation counts when it is this many standard errors from zero: rarely by chance, even among thousands.
_SIGNIFICANT = 5.0


def misfit(model: Posterior, snapshot: ArxSnapshot, history: History, max_delay: int) -> int | None:
    """The output, if any, whose recent residuals follow their own past, or an input up to `max_delay` earlier."""
    rows = history.complete(RECENT_ROWS, model.depth)
    if len(rows) < 40:
        return None
    regressors, targets = np.hsplit(history.table(rows, model.columns), [model.size])
    residuals = np.zeros((model.outputs, rows[-1] + 1 - rows[0]))
    residuals[:, rows - rows[0]] = targets.T - snapshot.mean @ regressors.T
    size = np.linalg.norm(residuals, axis=1)
    # What is left of an exact fit is rounding, which need not be white.
    residuals /= np.where(size > 1e-8 * np.linalg.norm(targets, axis=0), size, np.inf)[:, None]
    inputs = history.held(rows[0], rows[-1] + 1)
    past_inputs = _lagged((inputs - inputs.mean(axis=0)).T, max_delay).reshape(-1, len(inputs))
    own_past = _lagged(residuals, _OWN_LAGS)[:, :-1]
    scores = np.maximum(
        _scores(past_inputs, residuals.T).max(axis=0), _scores(own_past, residuals[..., None]).max(axis=(1, 2))
    )
    return int(scores.argmax()) if scores.max() > _SIGNIFICANT else None


def _lagged(signals: Array, lags: int) -> Array:
    """Each row delayed by `lags` steps down to 0, (signals, lags + 1, time)."""
    return sliding_window_view(np.hstack([np.zeros((len(signals), lags)), signals]), signals.shape[1], axis=1)


def _scores(early: Array, late: Array) -> Array:
    """Sums of products in their own standard errors, which hold where the noise's size changes too."""
    return np.abs(early @ late) / np.sqrt(early**2 @ late**2 + 1e-300)
