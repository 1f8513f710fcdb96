"""Kernels on the upper triangular factor U of the Gram matrix of rows [r, x].

With k regressors, U = [[U11, U12], [0, U22]] holds the whole posterior: K = U11' U11, M' = U11^-1 U12, Q = U22' U22.
`energy` is each column's sum of squares. A column whose pivot is lost in the rounding of that sum depends on the
columns before it. It is called dead, and is left out of every solve, so no prior or jitter has to suit the units.
"""

import numpy as np

from infoloop.arrays import Array, Indices, kernel

DEAD = 1e-22
# No residual is believed to be smaller than this share of a column's energy.
RESOLUTION = 1e-20
TINY = 1e-280


@kernel
def gather(rows: Array, at: int, columns: Indices) -> Array:
    flat, start = rows.ravel(), at * rows.shape[1]
    picked = np.empty(len(columns))
    for i in range(len(columns)):
        picked[i] = flat[start + columns[i]]
    return picked


@kernel
def rotate_in(U: Array, energy: Array, row: Array) -> None:
    """Add row' row to U' U by Givens rotations, destroying `row`."""
    for i in range(len(row)):
        square = U[i, i] * U[i, i] + row[i] * row[i]
        if row[i] == 0 or square <= DEAD * energy[i]:
            continue
        inverse = 1 / np.sqrt(square)
        cosine, sine = U[i, i] * inverse, row[i] * inverse
        upper, lower = U[i, i:], row[i:]
        for j in range(len(upper)):
            upper[j], lower[j] = cosine * upper[j] + sine * lower[j], cosine * lower[j] - sine * upper[j]


@kernel
def absorb(U: Array, energy: Array, rows: Array, at: int, columns: Indices, size: int) -> float:
    """Update the posterior with the regressor that ends in row `at` of the history, and the measurement after it.

    Returns log(1 + r' K^-1 r) / 2, over the regressors that were live.
    """
    row, pivots, growth = gather(rows, at, columns), np.empty(size), 1.0
    for i in range(len(row)):
        energy[i] += row[i] * row[i]
    for i in range(size):
        pivots[i] = U[i, i]
    rotate_in(U, energy, row)
    for i in range(size):
        if pivots[i] * pivots[i] > DEAD * energy[i]:
            growth *= U[i, i] / pivots[i]
    return np.log(growth)


@kernel
def fade(U: Array, energy: Array, peak: Array, first_input: int, size: int, forgetting: float) -> bool:
    """Forget, but only as far as the inputs renew what is lost. Returns whether anything faded.

    Scaling a row of U leaves the mean where it is. An input's row stops fading at a twentieth of its highest pivot, and
    when all of those have stopped, so has the rest: an idle plant cannot wind the posterior up.
    """
    excited = False
    for i in range(len(U)):
        peak[i] = max(peak[i], U[i, i])
        excited |= first_input <= i < size and U[i, i] > 0.05 * peak[i]
    if excited:
        root = np.sqrt(forgetting)
        for i in range(len(U)):
            if not first_input <= i < size or U[i, i] > 0.05 * peak[i]:
                energy[i] *= forgetting
                for j in range(i, len(U)):
                    U[i, j] *= root
    return excited


@kernel
def all_live(U: Array, energy: Array, start: int, stop: int) -> bool:
    live = True
    for i in range(start, stop):
        live &= U[i, i] * U[i, i] > DEAD * energy[i]
    return live


@kernel
def eliminate(U: Array, energy: Array, row: Array, count: int) -> float:
    """Take from `row` what its first `count` entries explain. Returns their leverage, r' K^-1 r."""
    total = 0.0
    for i in range(count):
        if U[i, i] * U[i, i] > DEAD * energy[i]:
            weight = row[i] / U[i, i]
            total += weight * weight
            upper, lower = U[i, i + 1 : len(row)], row[i + 1 :]
            for j in range(len(upper)):
                lower[j] -= weight * upper[j]
    return total


@kernel
def leverage(U: Array, energy: Array, rows: Array, now: int, columns: Indices, inputs: int) -> tuple[Array, Array]:
    """G and g such that r' K^-1 r = u' G u + 2 g' u + a constant.

    The new input u ends the regressor, so it meets only the last block of the factor.
    """
    row, past = gather(rows, now, columns), len(columns) - inputs
    eliminate(U, energy, row, past)
    inverse = invert(U, energy, past, len(columns))
    G, g = np.empty((inputs, inputs)), np.zeros(inputs)
    for i in range(inputs):
        for j in range(inputs):
            product = 0.0
            for k in range(inputs):
                product += inverse[i, k] * inverse[j, k]
            G[i, j] = product
            g[i] += product * row[past + j]
    return G, g


@kernel
def forecast(
    U: Array,
    energy: Array,
    rows: Array,
    at: int,
    columns: Indices,
    first_input: int,
    freedom: float,
    resolution: Array,
    out: Array,
) -> float:
    """Predict the measurement after row `at`: out[0] is the mean and out[1] the scale of its Student t. out[2]
    is the innovation, over the share of that scale which is due to the coefficients.

    The noise is at least that of rounding to the sensor's `resolution`, which a steady reading hides. Nothing can
    be expected of an input that moves for the first time.
    Returns the largest error of the real measurement in those scales, or NaN if a value is missing.
    """
    row, k = gather(rows, at, columns), len(U) - out.shape[1]
    measured = row[k:].copy()
    row[k:] = 0
    doubt, surprise = eliminate(U, energy, row, k), 0.0
    for i in range(first_input, k):
        if U[i, i] * U[i, i] <= DEAD * energy[i] < 1e-4 * row[i] * row[i]:
            doubt = 1 / DEAD
    for i in range(len(measured)):
        squares = RESOLUTION * energy[k + i] + TINY
        for j in range(k, k + i + 1):
            squares += U[j, k + i] * U[j, k + i]
        out[0, i], out[1, i] = -row[k + i], np.sqrt(max(squares / freedom, resolution[i] ** 2 / 12) * (1 + doubt))
        out[2, i] = (measured[i] - out[0, i]) / np.sqrt(1 + doubt)
        error = abs(measured[i] - out[0, i]) / out[1, i]
        if error > surprise or np.isnan(error):
            surprise = error
    return surprise


@kernel
def select(U: Array, energy: Array, chosen: Indices) -> Array:
    """The factor of some of the columns, in a new order."""
    result, kept, row = np.zeros((len(chosen), len(chosen))), np.empty(len(chosen)), np.empty(len(chosen))
    last = 0
    for j in range(len(chosen)):
        kept[j], last = energy[chosen[j]], max(last, chosen[j])
    for i in range(last + 1):
        for j in range(len(chosen)):
            row[j] = U[i, chosen[j]]
        rotate_in(result, kept, row)
    return result


@kernel
def residual_volumes(U: Array, energy: Array, outputs: int) -> Array:
    """log det Q of the models that use only the first 0, 1, .. k regressors."""
    k = len(U) - outputs
    residual, volumes = np.zeros((outputs, outputs)), np.zeros(len(U))
    for j in range(outputs):
        residual[j, j] = np.sqrt(RESOLUTION * energy[k + j] + TINY)
    for i in range(len(U) - 1, -1, -1):
        rotate_in(residual, energy[k:], U[i, k:].copy())
        for j in range(outputs):
            volumes[i] += 2 * np.log(residual[j, j])
    return volumes[: k + 1]


@kernel
def invert(U: Array, energy: Array, start: int, stop: int) -> Array:
    """The inverse of the block U[start:stop, start:stop], with zeros for dead columns."""
    size = stop - start
    inverse = np.zeros((size, size))
    for i in range(size - 1, -1, -1):
        pivot, row = U[start + i, start + i], inverse[i]
        if pivot * pivot > DEAD * energy[start + i]:
            row[i] = 1 / pivot
            for j in range(i + 1, size):
                weight, source, target = U[start + i, start + j] / pivot, inverse[j, j:], row[j:]
                for column in range(len(source)):
                    target[column] -= weight * source[column]
    return inverse
