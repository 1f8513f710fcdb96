"""Finding, with hindsight, a wild reading among those that came before there was a model to judge them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infoloop.arrays import Array
from infoloop.online.monitoring.innovations import gate
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful

_AUDITS = (20, 32, 64, 128, 256)
# The newest readings may be the start of a real response.
_TOO_NEW = 3


class Opening(Stateful):
    """The first rows of a log, as they came. They are audited each time that their number has about doubled."""

    def __init__(self, settings: Settings, outputs: int, inputs: int) -> None:
        self.settings = settings
        self.x, self.u = np.full((_AUDITS[-1], outputs), np.nan), np.zeros((_AUDITS[-1], inputs))
        self.length = 0

    @property
    def full(self) -> bool:
        return self.length == len(self.x)

    def append(self, x: Array, gap: bool, last_was_wild: bool) -> None:
        if self.length and gap:
            self.u[self.length - 1] = np.nan
        if self.length and last_was_wild:
            self.x[self.length - 1] = np.nan
        self.x[self.length] = x
        self.length += 1

    def hold(self, u: Array) -> None:
        self.u[self.length - 1] = u

    def cleaned(self, ar_order: int, input_order: int, resolution: Array) -> tuple[Array, Array] | None:
        """The log without its wildest reading, if an audit is due and finds one."""
        x, u = self.x[: self.length], self.u[: self.length]
        if (
            self.length not in _AUDITS
            or (row := _wild_row(self.settings, x, u, max(ar_order, 2), max(input_order, 2), resolution)) is None
        ):
            return None
        x[row] = np.nan
        return x, u


def _wild_row(settings: Settings, x: Array, u: Array, ar_order: int, input_order: int, resolution: Array) -> int | None:
    """The row of a log, if any, that lies far from all others, or without which an ARX model fits far better."""
    measured = np.flatnonzero(np.isfinite(x).all(axis=1))
    if len(measured) < 12:
        return None
    x = x - np.median(x[measured], axis=0)
    distance = np.abs(x[measured])
    second, first = np.sort(distance, axis=0)[-2:]
    apart = (first > settings.absurd * second) & (second > 0)
    row = (
        measured[distance[:, np.argmax(apart)].argmax()]
        if apart.any()
        else _misfit(settings, x, u, ar_order, input_order, resolution)
    )
    return int(row) if row is not None and row < len(x) - _TOO_NEW else None


def _misfit(settings: Settings, x: Array, u: Array, ar_order: int, input_order: int, resolution: Array) -> int | None:
    """The row of the largest externally studentised residual, if that is wild."""
    depth = max(ar_order, input_order)
    if len(x) <= depth:
        return None
    xs, us = (sliding_window_view(signal, depth + 1, axis=0) for signal in (x, u))
    lags = [xs[:, :, depth - ar_order : depth], us[:, :, depth - input_order : depth]]
    table = np.hstack([np.ones((len(xs), 1)), *(lag.reshape(len(xs), -1) for lag in lags), xs[:, :, depth]])
    rows = np.flatnonzero(np.isfinite(table).all(axis=1))
    regressors, targets = np.hsplit(table[rows], [-x.shape[1]])
    if (freedom := len(rows) - regressors.shape[1] - 1) < 10:
        return None
    basis = np.linalg.qr(regressors)[0]
    residuals = targets - basis @ (basis.T @ targets)
    relief = residuals**2 / np.maximum(1 - (basis**2).sum(axis=1, keepdims=True), 1e-12)
    floor = 1e-12 * (targets**2).sum(axis=0) + freedom * resolution**2 / 12
    left = np.maximum((residuals**2).sum(axis=0) - relief, floor + 1e-280)
    scores = (relief / left).max(axis=1) * freedom
    return depth + int(rows[scores.argmax()]) if scores.max() > gate(settings, freedom) ** 2 else None
