"""An autoregressive model of what a plant's model leaves unexplained."""

from dataclasses import replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.running import innovations
from infoloop.batch.fit.sizes import SEARCH_ROWS
from infoloop.batch.regression import Lags
from infoloop.systems.state_space import StateSpace, from_arx


def noise_predictor(errors: Array, record: Record) -> StateSpace:
    """The autoregression that predicts these errors (T, Dx) along the record best, by Akaike's criterion."""
    x = np.insert(errors[:SEARCH_ROWS], record.bounds[record.bounds < SEARCH_ROWS], np.nan, axis=0)
    F = np.zeros((1, x.shape[1], x.shape[1]))
    for longest in (12, 3, 1):
        lags = Lags(x, x[:, :0].copy(), longest, 0)
        if lags.width < 60 + x.shape[1] and len(lags.rows) > 4 * lags.width:
            factor = lags.factor()
            sizes = np.searchsorted(lags.lag[factor.columns], np.arange(longest + 1), "right")
            order = int(np.argmin(factor.costs(sizes, "aic")))
            F = lags.model(factor.select(lags.columns(order, 0)).solve(lags.width)).F[: max(order, 1)]
            break
    return from_arx(F[:0], F)


def shocks(predictor: StateSpace, errors: Array, record: Record) -> Array:
    """The part of each error that the earlier ones do not foretell."""
    noise = replace(record, u=record.u[:, :0], x=errors)
    return innovations(predictor, noise, np.zeros((len(record.segments), predictor.order)))[0]


def colouring(predictor: StateSpace) -> StateSpace:
    """The filter from a predictor's one-step errors to the noise in the outputs. Its last inputs are the outputs."""
    gain = predictor.B[:, -len(predictor.C) :]
    return StateSpace.linear(predictor.A + gain @ predictor.C, gain, predictor.C, np.eye(len(predictor.C)))
