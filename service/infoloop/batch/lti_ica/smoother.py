"""The controls given all the outputs: a square-root Kalman filter and a disturbance smoother."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from infoloop.arrays import Array, Indices, kernel
from infoloop.batch.lti_ica.model import Model
from infoloop.batch.lti_ica.records import Records
from infoloop.systems.state_space import powers

# Priors so wide that they only settle what the data leave open: of the means, in deviations of the controls,
# and of the first state and the outputs' offset, in multiples of the outputs' size.
_MEAN_SPREAD = 10.0
_DIFFUSE = 1e3


@dataclass(frozen=True)
class Smoothed:
    """The controls are `means[e] + deviations[e]`, for `s' = A s + B u` and `x = C s + offset`."""

    deviations: tuple[Array, ...]
    means: Array
    offset: Array
    innovations: tuple[Array, ...]
    """The standardised prediction errors; 0 where the output is missing."""

    def relabelled(self, order: Indices, factors: Array) -> "Smoothed":
        """The controls in another order, and then multiplied by `factors`."""
        deviations = tuple(part[:, order] * factors for part in self.deviations)
        return replace(self, deviations=deviations, means=self.means[:, order] * factors)


def smooth(model: Model, records: Records, means: Array) -> Smoothed:
    """Estimate the offset and the `means` that are NaN by generalised least squares, and then the controls.

    The smoother gives the exact gradient of the likelihood by those constants, and the steady filter its curvature.
    """
    n_environments, n_inputs = means.shape
    complete = records.rows.sum() == sum(map(len, records.outputs))
    if complete and not model.noisy and model.order == n_inputs == records.n_outputs and np.isnan(means).all():
        return _inverted(model, records)
    filters = [_Filter.of(model, variances) for variances in model.variances]
    free = np.append(np.isnan(means), np.ones(records.n_outputs, bool))
    size = np.sqrt(1 + max(np.nanmean(x[:: len(x) // 100 + 1] ** 2) for x in records.outputs))
    spread = _MEAN_SPREAD * np.sqrt(model.variances.max(axis=0))
    prior = np.append(np.tile(spread, n_environments), np.full(records.n_outputs, _DIFFUSE * size)) ** -1.0

    places = [np.r_[e * n_inputs : (e + 1) * n_inputs, means.size : len(free)] for e in range(n_environments)]
    jacobian = np.zeros((n_environments, records.n_outputs, len(free)))
    for e, place in enumerate(places):
        jacobian[e][:, place] = np.sqrt(records.rows[e]) * filters[e].steady_bias()
    root = np.linalg.qr(np.vstack([*jacobian, np.diag(prior)])[:, free], mode="r")

    constants = np.append(np.nan_to_num(means), np.zeros(records.n_outputs))
    for _ in range(12):
        gradient, passes = -(prior**2) * constants, []
        for x, kalman, place in zip(records.outputs, filters, places, strict=True):
            passes.append(kalman.run(x, constants[place[:n_inputs]], constants[means.size :], size))
            gradient[place] += passes[-1][2]
        whitened = linalg.solve_triangular(root, gradient[free], trans="T")
        if np.abs(whitened).max() < 0.3:  # standard errors
            break
        constants[free] += linalg.solve_triangular(root, whitened)
    deviations, innovations, _ = zip(*passes, strict=True)
    return Smoothed(deviations, constants[: means.size].reshape(means.shape), constants[means.size :], innovations)


def _inverted(model: Model, records: Records) -> Smoothed:
    """With a noise-free sensor and a control for each state, `u_t = (C B)^-1 (x_{t+1} - C A C^-1 x_t)`."""
    demixing = np.linalg.inv(model.C @ model.B)
    lagged = demixing @ model.C @ model.A @ np.linalg.inv(model.C)
    controls = tuple(x[1:] @ demixing.T - x[:-1] @ lagged.T for x in records.outputs)
    means = np.array([np.einsum("ti->i", part) / len(part) for part in controls])
    for part, mean in zip(controls, means, strict=True):
        part -= mean
    innovations = tuple(part / np.sqrt(variances) for part, variances in zip(controls, model.variances, strict=True))
    return Smoothed(controls, means, np.zeros(records.n_outputs), innovations)


@dataclass(frozen=True)
class _Filter:
    """The Kalman filter of one environment."""

    model: Model
    variances: Array
    transition: Array
    """[C; A]."""
    noise_root: Array
    """A root of the covariance of [v; B u + w]."""
    reach: Array
    """How far each state must move to move the outputs by 1."""

    @classmethod
    def of(cls, model: Model, variances: Array) -> "_Filter":
        forcing = np.hstack([model.B * np.sqrt(variances), model.process_root])
        noise_root = linalg.block_diag(np.diag(np.sqrt(model.sensor_noise + model.floor)), forcing)
        visible = np.linalg.norm(powers(model.A.T, model.C.T, model.order), axis=(0, 2))
        reach = 1 / np.maximum(visible, 1e-6 * visible.max())
        return cls(model, variances, np.ascontiguousarray(np.vstack([model.C, model.A])), noise_root, reach)

    def run(self, x: Array, mean: Array, offset: Array, size: float) -> tuple[Array, Array, Array]:
        """The controls' deviations, the innovations, and the log-likelihood's gradient by [mean, offset]."""
        B, n_outputs = self.model.B, len(offset)
        constant = np.append(offset, B @ mean)
        first = np.diag(_DIFFUSE * size * self.reach)
        innovations, adjoints, _ = _smooth(self.transition, self.noise_root, first, constant, x)
        pulls = np.einsum("ti->i", adjoints)
        deviations = adjoints[:-1, n_outputs:] @ (B * self.variances)
        return deviations, innovations, np.append(pulls[n_outputs:] @ B, pulls[:n_outputs])

    def steady_bias(self) -> Array:
        """The change of the standardised innovations with [mean, offset], once the filter has settled."""
        model, n_outputs = self.model, len(self.model.C)
        quiet, first = np.zeros((2000, n_outputs)), np.diag(self.reach)
        gain = _smooth(self.transition, self.noise_root, first, np.zeros(len(self.transition)), quiet)[2]
        whitening = np.linalg.inv(gain[:, :n_outputs].T)
        feedback = gain[:, n_outputs:].T @ whitening
        settled = model.C @ np.linalg.pinv(np.eye(model.order) - model.A + feedback @ model.C, rtol=0)
        return whitening @ np.hstack([settled @ model.B, np.eye(n_outputs) - settled @ feedback])


@kernel
def _smooth(
    transition: Array, noise_root: Array, first: Array, constant: Array, x: Array
) -> tuple[Array, Array, Array]:
    """Filter forward and smooth backward, for `[x_t; s_{t+1}] = transition s_t + constant + noise_root white`.

    Returns the standardised innovations, the adjoints q_t with `E[noise_t | x] = noise_root noise_root' q_t`, and the
    last gain. A gain's row i is the covariance of `[x_t; s_{t+1}]` with innovation i. Once settled, it is reused until
    the set of missing outputs changes.
    """
    (steps, outputs), (size, order) = x.shape, transition.shape
    # Memory for gains is touched only as they are needed.
    gains, used = np.empty((steps, outputs, size)), np.empty(steps, np.int64)
    innovations, adjoints = np.zeros((steps, outputs)), np.zeros((steps, size))
    work, root = np.empty((size, order + noise_root.shape[1])), first.copy()
    state, joint, column = np.zeros(order), np.empty(size), np.empty(size)
    count, settled = 0, False
    for t in range(steps):
        for i in range(outputs):
            if t and np.isnan(x[t, i]) != np.isnan(x[t - 1, i]):
                settled = False
        if not settled:
            for i in range(size):
                for j in range(order):
                    work[i, j] = 0.0
                    for k in range(j, order):
                        work[i, j] += transition[i, k] * root[k, j]
                for j in range(noise_root.shape[1]):
                    work[i, order + j] = noise_root[i, j]
            settled = True
            for i in range(size):
                _eliminate(work, i, i < outputs and np.isnan(x[t, i]), column)
                for j in range(size):
                    if i < outputs:
                        gains[count, i, j] = column[j]
                    elif j >= outputs:
                        change = abs(column[j] - root[j - outputs, i - outputs])
                        settled &= change <= 1e-9 * (abs(column[j]) + column[i])
                        root[j - outputs, i - outputs] = column[j]
            count += 1
        used[t], gain = count - 1, gains[count - 1]
        for i in range(size):
            total = constant[i]
            for j in range(order):
                total += transition[i, j] * state[j]
            joint[i] = total
        for i in range(outputs):
            if gain[i, i] > 0:
                innovations[t, i] = surprise = (x[t, i] - joint[i]) / gain[i, i]
                for j in range(size):
                    joint[j] += gain[i, j] * surprise
        for j in range(order):
            state[j] = joint[outputs + j]
    for t in range(steps - 1, -1, -1):
        gain = gains[used[t]]
        for i in range(outputs - 1, -1, -1):
            if gain[i, i] > 0:
                total = innovations[t, i]
                for j in range(size):
                    total -= gain[i, j] * adjoints[t, j]
                adjoints[t, i] = total / gain[i, i]
        for j in range(order if t else 0):
            total = 0.0
            for i in range(size):
                total += transition[i, j] * adjoints[t, i]
            adjoints[t - 1, outputs + j] = total
    return innovations, adjoints, gains[count - 1].copy()


@kernel
def _eliminate(work: Array, pivot: int, missing: bool, column: Array) -> None:
    """One step of Gram-Schmidt: take row `pivot` out of the rows below it, and put their shares of it in `column`."""
    squares = 0.0
    for k in range(work.shape[1]):
        squares += work[pivot, k] ** 2
    for i in range(len(work)):
        column[i] = 0.0
    if missing or squares < 1e-280:
        return
    column[pivot] = np.sqrt(squares)
    for i in range(pivot + 1, len(work)):
        share = 0.0
        for k in range(work.shape[1]):
            share += work[i, k] * work[pivot, k]
        column[i], share = share / column[pivot], share / squares
        for k in range(work.shape[1]):
            work[i, k] -= share * work[pivot, k]
