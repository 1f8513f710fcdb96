"""Score models from a kernel density on a grid, for images and other sources with edges."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from infoloop.arrays import Array, kernel
from infoloop.batch.isa.matching import Score

Grid = NDArray[np.float32]

_EXTENT = 4.0
_DOUBT = 4.0  # a gradient whose square is this many times its counting noise is halved


def kernel_density(y: Array, bandwidth: float) -> Score:
    """The score of a binned Gaussian kernel density, in one or two dimensions: it finds edges and fine detail.

    A gradient is kept in so far as it stands out of the counting noise, so flat regions get none.
    """
    size = len(y)
    low, high = np.maximum(y.min(1), -_EXTENT) - 2 * bandwidth, np.minimum(y.max(1), _EXTENT) + 2 * bandwidth
    cells = np.ones(2, np.int64)
    cells[:size] = np.clip((high - low) * 1.1 / bandwidth, 8, 384)
    step = (high - low) / cells[:size]
    counts = np.zeros(cells + 1, np.float32)
    _scatter(np.ascontiguousarray(y), low, 1 / step, counts)
    smooth, slope = [np.eye(2, dtype=np.float32)] * 2, []
    for axis in range(size):
        distance = np.arange(cells[axis], -cells[axis] - 1, -1) * (step[axis] / bandwidth)
        bell = np.exp(-0.5 * distance**2) * (np.abs(distance) < 5)
        profiles = np.array([bell, distance * bell], np.float32)
        toeplitz = sliding_window_view(profiles, cells[axis] + 1, axis=1)[:, ::-1].copy()
        smooth[axis] = toeplitz[0]
        slope.append(toeplitz[1])
    rows = smooth[0] @ counts
    density = rows @ smooth[1] + 1
    gradient = np.array([slope[0] @ counts @ smooth[1], *(rows @ matrix.T for matrix in slope[1:])])
    power = (gradient**2).sum(0)
    noise = size * 2 ** (-size / 2 - 1) * density
    field = gradient * (power / (power + _DOUBT * noise) / (density * bandwidth))

    def score(y: Array) -> Array:
        scores = np.empty(y.shape)
        _interpolate(np.ascontiguousarray(y), low, 1 / step, field, scores)
        return scores

    return score


_DOUBT = 4


@kernel
def _scatter(y: Array, low: Array, scale: Array, counts: Grid) -> None:
    for t in range(y.shape[1]):
        a = (y[0, t] - low[0]) * scale[0]
        b = (y[1, t] - low[1]) * scale[1] if len(y) == 2 else 0.0
        if 0 <= a < counts.shape[0] - 1 and 0 <= b < counts.shape[1] - 1:
            i, j = np.uint32(a), np.uint32(b)
            a, b = a - i, b - j
            counts[i, j] += (1 - a) * (1 - b)
            counts[i, j + 1] += (1 - a) * b
            counts[i + 1, j] += a * (1 - b)
            counts[i + 1, j + 1] += a * b


@kernel
def _interpolate(y: Array, low: Array, scale: Array, field: Grid, scores: Array) -> None:
    for t in range(y.shape[1]):
        a = min(max((y[0, t] - low[0]) * scale[0], 0.0), field.shape[1] - 1.000001)
        b = min(max((y[1, t] - low[1]) * scale[1], 0.0), field.shape[2] - 1.000001) if len(y) == 2 else 0.0
        i, j = np.uint32(a), np.uint32(b)
        a, b = a - i, b - j
        for axis in range(len(y)):
            near = field[axis, i, j] * (1 - b) + field[axis, i, j + 1] * b
            far = field[axis, i + 1, j] * (1 - b) + field[axis, i + 1, j + 1] * b
            scores[axis, t] = near + a * (far - near)
