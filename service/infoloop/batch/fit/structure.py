"""When each input first reaches the outputs, and whether the outputs reach the inputs.

Both come from tests on a long ARX model, which needs no order and holds under feedback. The search may still move the
dead times that are found here.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from infoloop.arrays import Array, Indices
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.subspace import cholesky
from infoloop.systems.state_space import states

MAX_DELAY = 500
MOST_DELAY_STATES = 1000
_LEADS = 3
_SIGNIFICANT, _CERTAIN = 1e-3, 1e-6
_FRESH = 0.3
# Without this much noise on it, the two ends of a smooth input would act as pulses, and could match any outlier.
_BLUR = 0.01
# Smaller residual variances than this are rounding, in which anything may look significant.
_FLOOR = 1e-9


@dataclass(frozen=True)
class Structure:
    """Each input's dead time, whether the inputs act within a row, and whether a loop was closed."""

    delay: Indices
    direct: bool
    feedback: bool


def longest_delay(record: Record) -> int:
    """The longest dead time that is looked for."""
    return min(MAX_DELAY, MOST_DELAY_STATES // record.u.shape[1], int(np.median(record.age)))


def find_structure(record: Record, feedthrough: bool | None) -> Structure:
    """Test the lags of every input. A record too short for that gets no delay, feedthrough or feedback."""
    inputs, outputs = record.u.shape[1], record.x.shape[1]
    channels = inputs + outputs
    order = int(np.clip(min(len(record) // (8 * channels), np.median(record.age) // 2, 100 // channels), 1, 10))
    windows = _windows(record, order)
    rows = record.windows(windows.max() + order + _LEADS + 2) + windows.max() + order + 1
    rows = rows[~np.isnan(record.x[rows]).all(axis=1)]
    if len(rows) < (order + _LEADS + 2) * channels + 4:
        return Structure(np.zeros(inputs, dtype=np.int64), False, False)
    lags = np.hstack([np.tile(np.arange(-_LEADS, 1), (inputs, 1)), windows[:, None] + np.arange(1, order + 2)])
    parts = [column[rows[:, None] - own] for column, own in zip(record.u.T, lags, strict=True)]
    table = np.hstack([*parts, *(record.filled[rows - lag] for lag in range(order, -1, -1))])
    table -= table.mean(axis=0)
    covariance = table.T @ table / len(rows) + _FLOOR * np.eye(table.shape[1])
    columns, spare = np.arange(lags.size).reshape(lags.shape), len(rows) - table.shape[1] + outputs
    leads, now, past = columns[:, :_LEADS].ravel(), columns[:, _LEADS], columns[:, _LEADS + 1 :]

    def added(given: Indices, new: Indices) -> tuple[Array, Array]:
        """For each column added in turn: its likelihood-ratio statistic, and the deviation that is new in it."""
        chosen = np.r_[lags.size : len(covariance) - outputs, given.ravel(), new, -outputs:0]
        root = cholesky(covariance[chosen][:, chosen])[-len(new) - outputs :, -len(new) - outputs :]
        parts = root[len(new) :].T
        remaining = np.cumsum((parts[:, :, None] * parts[:, None, :])[::-1], axis=0)[::-1][: len(new) + 1]
        return -np.diff(np.linalg.slogdet(remaining)[1]) * max(spare, 1), root.diagonal()

    def matter(given: Indices, new: Indices, level: float) -> bool:
        return bool(chdtrc(len(new) * outputs, added(given, new)[0].sum()) < level)

    # Sims' test: only through feedback can later inputs explain an output. Without feedthrough, so is the same row's.
    if feedthrough is False:
        direct, feedback = False, matter(past, np.append(now, leads), _CERTAIN)
    else:
        # A tie with what is new in a row's input is as often a controller's, so then less proof is needed.
        direct = matter(past, now, _CERTAIN if record.calm else _SIGNIFICANT)  # A few steps give it only a few rows.
        suspect = direct and added(past, now)[1][:inputs].max() > _FRESH
        feedback = matter(np.append(past, now), leads, 10 * _SIGNIFICANT if suspect else _CERTAIN)
    delay, within = np.zeros(inputs, dtype=np.int64), now[: inputs * (direct and not feedback)]
    for index, own in enumerate(past):
        others = np.append(np.delete(past, index, axis=0), within[within != now[index]])
        if len(within) and not windows[index] and matter(np.append(others, own), now[index : index + 1], _SIGNIFICANT):
            continue
        statistics, novelty = (each[: len(own)][::-1] for each in added(others, own[::-1]))
        first = int(np.argmax(chdtrc(outputs, statistics) * np.arange(1, len(own) + 1) < _SIGNIFICANT))
        # The lags of a smooth input stand in for one another, so the earlier ones may only have had nothing to add.
        delay[index] = windows[index] + (0 if novelty[0] < novelty[-1] / 10 else first)
    return Structure(delay, direct, feedback)


def simulated_delay(record: Record) -> Indices:
    """For each input, the dead time after which one lag simulates the outputs best.

    A few noisy steps show a dead time in the shape of their whole response, which the ARX model does not see.
    """
    x = np.vstack([record.filled[segment] - record.filled[segment].mean(axis=0) for segment in record.segments])
    rows, shifts = len(record), longest_delay(record) + 1
    size, delay = 1 << (rows + shifts).bit_length(), []
    poles, outputs = np.exp(-1 / np.geomspace(2, rows / 2, 8)), np.fft.rfft(x.T, size)
    for column in (record.u - np.repeat(record.before, np.diff(record.bounds), axis=0)).T:
        lagged = states(np.diag(poles), np.outer(column, 1 - poles)).T
        products = np.fft.irfft(np.fft.rfft(lagged, size).conj()[:, None] * outputs, size)[:, :, :shifts]
        sums, squares = (np.cumsum(each, axis=1)[:, : -shifts - 1 : -1] for each in (lagged, lagged**2))
        explained = np.sum(products**2, axis=1) / (squares - sums**2 / rows + _FLOOR * rows)
        delay.append(explained.max(axis=0).argmax())
    return np.array(delay)


def _windows(record: Record, order: int) -> Indices:
    """For each input, the shift of the `order + 1` lags that explain most; 0 unless that is clearly better than 0.

    The covariances at every lag come from one Fourier transform of the signals' differences.
    """
    inputs, outputs, shifts = record.u.shape[1], record.x.shape[1], longest_delay(record) + 1
    changes = np.diff(np.hstack([record.u, record.filled]), axis=0, prepend=0.0) * (record.age > 0)[:, None]
    size = 1 << (len(changes) + 2 * (shifts + order)).bit_length()
    spectra = np.fft.rfft(changes.T / (np.linalg.norm(changes, axis=0)[:, None] + 1e-100), size)
    products = np.fft.irfft(spectra[:, None] * spectra.conj(), size)

    def covariance(left: Indices, right: Indices) -> Array:
        """Between columns given as (channel, lag)."""
        return products[left[0][:, None], right[0], right[1] - left[1][:, None]]

    def block(channels: Indices, lags: Indices) -> Indices:
        return np.array(np.broadcast_arrays(channels[:, None], lags)).reshape(2, -1)

    windows, span, targets = np.zeros(inputs, dtype=np.int64), np.arange(1, order + 2), inputs + np.arange(outputs)
    spans = np.arange(shifts)[:, None] + span - 1
    for turn in range(2 * inputs - 1):  # An input may show only once the others have their dead times.
        if turn >= inputs and not windows.any():
            break
        index = turn % inputs
        others = np.delete(np.arange(inputs), index)
        given = np.hstack([block(targets, span[:-1]), block(others, windows[others, None] + span)])
        known = np.hstack([given, block(targets, np.zeros(1, dtype=np.int64))])
        own = block(np.array([index]), np.arange(1, shifts + order + 1))
        root = cholesky(covariance(known, known) + _FLOOR * np.eye(known.shape[1]))
        parts = np.linalg.solve(root, covariance(known, own)).T
        explained, crossed = parts[:, :-outputs][spans], parts[:, -outputs:][spans]
        left = covariance(own[:, : order + 1], own[:, : order + 1]) - explained @ explained.mT
        gained = crossed.mT @ np.linalg.solve(left + _BLUR * np.eye(order + 1), crossed)
        misfit = (len(record) - known.shape[1]) * np.linalg.slogdet(np.eye(outputs) - gained)[1]
        best = int(misfit.argmin())
        if chdtrc(outputs * (order + 1), misfit[0] - misfit[best]) < _SIGNIFICANT / shifts:
            windows[index] = max(best - order // 4, 0)
    return windows
