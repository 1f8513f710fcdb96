"""When each input first reaches the outputs, and whether the outputs reach the inputs.

Both come from tests on a long ARX model, which needs no order and holds under feedback.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.subspace import cholesky
from infoloop.batch.regression import Lags

MAX_FOUND_DELAY = 100
_LEADS = 3
_SIGNIFICANT = 1e-3
_CERTAIN = 1e-6
# Smaller residual variances than this are rounding, in which anything may look significant.
_FLOOR = 1e-9


@dataclass(frozen=True)
class Structure:
    """Each input's dead time, whether it passes straight through, and whether a loop was closed."""

    delay: Indices
    direct: Mask
    feedback: bool


def find_structure(record: Record, feedthrough: bool | None) -> Structure:
    """Test the lags of every input. A record too short for that gets no delay, feedthrough or feedback."""
    inputs, outputs = record.u.shape[1], record.x.shape[1]
    span = int(np.median(record.age)) * 2
    order = int(np.clip(min(len(record) // (8 * (inputs + outputs)), span // 4, 160 // (inputs + outputs)), 1, 10))
    longest = max(order + 1, min(MAX_FOUND_DELAY + order, span // 5, 1000 // inputs))
    rows = record.windows(longest + _LEADS + 1) + longest
    rows = rows[~np.isnan(record.x[rows]).all(axis=1)]
    if len(rows) < (order + _LEADS + 1) * (inputs + outputs) + 4:
        return Structure(np.zeros(inputs, dtype=np.int64), np.zeros(inputs, dtype=bool), False)
    tests = _LagTests.of(record, rows, order, longest)
    direct = np.zeros(inputs, dtype=bool)
    if feedthrough is not False:
        onsets, feedback = tests.onsets(nearest=1)
        direct = onsets == 0
        if feedthrough or not feedback:
            return Structure(np.maximum(onsets - 1, 0), direct, feedback)
    # Here the input of the same row counts as a later one, since a controller may have computed it from the output.
    onsets, strict_feedback = replace(tests, columns=tests.columns[:, 1:]).onsets(nearest=0)
    return Structure(onsets, direct, feedthrough is None or strict_feedback)


@dataclass(frozen=True)
class _LagTests:
    """The covariance of the inputs at each lag and of the outputs, given the outputs' own past."""

    covariance: Array
    columns: Indices
    """(inputs, leads + lags): where each input stands, from `_LEADS` rows ahead to the longest lag."""
    outputs: Indices
    order: int
    rows: int

    @classmethod
    def of(cls, record: Record, rows: Indices, order: int, longest: int) -> "_LagTests":
        inputs, outputs = record.u.shape[1], record.x.shape[1]
        lags = Lags(record.filled, np.roll(record.u, -_LEADS, axis=0), order, longest + _LEADS, feedthrough=True)
        table = lags.table(rows)
        gram = table.T @ table / len(rows)
        given, rest = np.flatnonzero(~lags.is_input), np.append(np.flatnonzero(lags.is_input), np.arange(-outputs, 0))
        covariance = _given(gram, given, rest)
        covariance[np.diag_indices(len(rest))] += _FLOOR
        columns = np.arange(len(rest) - outputs).reshape(-1, inputs).T
        return cls(covariance, columns, np.arange(len(rest) - outputs, len(rest)), order, len(rows) - len(given))

    def onsets(self, nearest: int) -> tuple[Indices, bool]:
        """The first lag at which each input matters, or `nearest` if it is unclear; and whether there is feedback."""
        windows = np.zeros(len(self.columns), dtype=np.int64)
        for _ in range(2):
            before = windows.copy()
            for index in range(len(windows)):
                windows[index] = self._best_window(index, windows)
            if len(windows) == 1 or np.array_equal(before, windows):
                break
        onsets = [self._onset(index, windows, nearest) for index in range(len(windows))]
        return np.array(onsets), self._feedback(windows)

    def _best_window(self, index: int, windows: Indices) -> int:
        """The first lag of the run of lags that explains most; 0 unless it is clearly better than the run from 0."""
        own, outputs = self.columns[index, _LEADS:], len(self.outputs)
        covariance = _given(self.covariance, self._others(index, windows), np.append(own, self.outputs))
        lags = np.add.outer(np.arange(len(own) - self.order), np.arange(self.order + 1))
        crossed = covariance[lags, -outputs:]
        explained = crossed.mT @ np.linalg.solve(covariance[lags[:, :, None], lags[:, None, :]], crossed)
        misfit = self._spare * np.linalg.slogdet(covariance[-outputs:, -outputs:] - explained)[1]
        best = int(misfit.argmin())
        return best if chdtrc(outputs * (self.order + 1), misfit[0] - misfit[best]) < _CERTAIN else 0

    def _onset(self, index: int, windows: Indices, nearest: int) -> int:
        """The first lag that matters beside the later ones, or an earlier one where the data cannot tell."""
        own = self.columns[index, _LEADS : _LEADS + windows[index] + self.order + 1]
        statistics, novelty = self._nested(self._others(index, windows), own[::-1])
        statistics, novelty = statistics[::-1], novelty[::-1]
        p_values = chdtrc(len(self.outputs), statistics)
        matters = np.flatnonzero(p_values * (1 + np.arange(len(own))) < _SIGNIFICANT)
        if not len(matters):
            return nearest
        first = int(matters[0])
        # The lags of a smooth input stand in for one another, so the earlier ones may only have had nothing to add.
        if first > nearest and novelty[first - 1] < max(novelty[first] / 2, novelty[-1] / 5):
            return max(min(first, int(windows[index]) - self.order // 2), nearest)
        # A response that sets in faintly may have begun unseen.
        return first if first <= nearest or p_values[first] < _CERTAIN**2 else max(first - 3, nearest)

    def _feedback(self, windows: Indices) -> bool:
        """Sims' test: only through feedback can later inputs explain an output."""
        leads = self.columns[:, :_LEADS].ravel()
        statistics, _ = self._nested(self._others(-1, windows), leads)
        return bool(chdtrc(len(leads) * len(self.outputs), statistics.sum()) < _CERTAIN)

    @property
    def _spare(self) -> int:
        return max(self.rows - len(self.columns) * (self.order + 1) - len(self.outputs), 1)

    def _others(self, index: int, windows: Indices) -> Indices:
        lags = _LEADS + windows[:, None] + np.arange(self.order + 1)
        return np.take_along_axis(self.columns, lags, axis=1)[np.arange(len(windows)) != index].ravel()

    def _nested(self, given: Indices, added: Indices) -> tuple[Array, Array]:
        """For each column added in turn: its likelihood-ratio statistic, and the deviation that is new in it."""
        root = cholesky(_given(self.covariance, given, np.append(added, self.outputs)))
        parts, rest = root[len(added) :, : len(added)].T, root[len(added) :, len(added) :]
        remaining = rest @ rest.T + np.cumsum((parts[:, :, None] * parts[:, None, :])[::-1], axis=0)[::-1]
        misfit = np.linalg.slogdet(np.concatenate([remaining, [rest @ rest.T]]))[1]
        spare = self._spare - np.maximum(np.arange(len(added)) - self.order, 0)
        return -np.diff(misfit) * np.maximum(spare, 1), root.diagonal()


def _given(covariance: Array, given: Indices, rest: Indices) -> Array:
    """The covariance of the columns `rest` that the columns `given` leave unexplained."""
    rows = covariance[given]
    explained = np.linalg.solve(cholesky(rows[:, given]), rows[:, rest]) if len(given) else rows[:, rest]
    return covariance[rest][:, rest] - explained.T @ explained
