"""Discrete-time state-space models, and the routes to them from ARX coefficients and Markov parameters."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from infoloop.arrays import Array, Indices, kernel
from infoloop.notices import DataError

# Poles closer than this to 0 or to 1 are taken to lie there.
_POLE_TOLERANCE = 1e-9
_CHUNK_ROWS = 16_384


@dataclass(frozen=True)
class ContinuousSystem:
    """`ds/dt = A s + B (u - input_offset)`, with the output equation and offsets of the sampled model."""

    A: Array
    B: Array
    C: Array
    D: Array


@dataclass(frozen=True)
class StateSpace:
    """`s' = A s + B (u - input_offset)`, `x = C s + D (u - input_offset) + output_offset`."""

    A: Array
    B: Array
    C: Array
    D: Array
    input_offset: Array
    output_offset: Array

    @classmethod
    def linear(cls, A: Array, B: Array, C: Array, D: Array | None = None) -> "StateSpace":
        """Build a model without offsets, and by default without feedthrough."""
        outputs, inputs = C.shape[0], B.shape[1]
        return cls(A, B, C, np.zeros((outputs, inputs)) if D is None else D, np.zeros(inputs), np.zeros(outputs))

    @property
    def order(self) -> int:
        """The number of states."""
        return len(self.A)

    def simulate(self, u: Array, initial_state: Array | None = None) -> Array:
        """Return the outputs (T, Dx) for inputs (T, Du). Row t holds x_t and the input held from then on."""
        u = np.reshape(u, (len(u), len(self.input_offset)))
        outputs, state = np.empty((len(u), len(self.C))), initial_state
        for start in range(0, len(u), _CHUNK_ROWS):  # so that the states of a long run are never all in memory
            inputs = u[start : start + _CHUNK_ROWS] - self.input_offset
            forcing = inputs @ self.B.T
            path = states(self.A, forcing, state)
            outputs[start : start + _CHUNK_ROWS] = path @ self.C.T + inputs @ self.D.T + self.output_offset
            state = self.A @ path[-1] + forcing[-1]
        return outputs

    def markov(self, count: int) -> Array:
        """Return the impulse response `D, CB, CAB, ...`, as (count, Dx, Du)."""
        parameters = np.empty((count, *self.D.shape))
        parameters[:1] = self.D
        parameters[1:] = self.C @ powers(self.A, self.B, max(count - 1, 0))
        return parameters

    def frequency_response(self, angles: Array) -> np.ndarray:
        """Return `C (zI - A)^-1 B + D` at `z = exp(i angle)`, complex (len(angles), Dx, Du)."""
        triangle, basis = linalg.schur(self.A, output="complex", check_finite=False)
        driven = np.ascontiguousarray((basis.conj().T @ self.B).T)
        solved = _resolvent(np.ascontiguousarray(triangle), driven, np.exp(1j * angles))
        return np.tensordot(solved, self.C @ basis, axes=(2, 1)).transpose(0, 2, 1) + self.D

    def delayed(self, delay: Indices) -> "StateSpace":
        """Return the model in which input j first waits `delay[j]` samples, each of which adds a state."""
        order, extra = self.order, int(delay.sum())
        A, B = np.pad(self.A, (0, extra)), np.pad(self.B * (delay == 0), ((0, extra), (0, 0)))
        C, ends = np.pad(self.C, ((0, 0), (0, extra))), order + np.cumsum(delay)
        for j in np.flatnonzero(delay):
            line = np.arange(ends[j] - delay[j], ends[j])
            B[line[0], j] = A[line[1:], line[:-1]] = 1.0
            A[:order, line[-1]], C[:, line[-1]] = self.B[:, j], self.D[:, j]
        return StateSpace(A, B, C, self.D * (delay == 0), self.input_offset, self.output_offset)

    def poles(self) -> Array:
        """Return the eigenvalues of A as rows of [real, imaginary], largest first."""
        return _pairs(np.linalg.eigvals(self.A))

    def spectral_radius(self) -> float:
        """Return the largest modulus of a pole: below 1, the model is stable."""
        return float(np.abs(np.linalg.eigvals(self.A)).max(initial=0.0))

    def zeros(self) -> Array:
        """Return the finite invariant zeros as rows of [real, imaginary] (Emami-Naeini and Van Dooren, 1982).

        A model with unequal numbers of inputs and outputs usually has none.
        """
        output_size = np.linalg.norm(np.hstack([self.C, self.D]), axis=1, keepdims=True)
        C, D = (matrix / np.where(output_size > 0, output_size, 1.0) for matrix in (self.C, self.D))
        input_size = np.linalg.norm(np.vstack([self.B, D]), axis=0)
        B, D = (matrix / np.where(input_size > 0, input_size, 1.0) for matrix in (self.B, D))
        A, B, C, D = _deflate(self.A, B, C, D)
        A, B, C, D = _deflate(A.T, C.T, B.T, D.T)
        return _pairs(np.linalg.eigvals(A - B @ np.linalg.pinv(D) @ C))

    def gain(self) -> Array | None:
        """Return the static gain `C (I - A)^-1 B + D`, (Dx, Du), or None if the model integrates."""
        if np.any(np.abs(np.linalg.eigvals(self.A) - 1) < _POLE_TOLERANCE):
            return None
        return self.C @ np.linalg.solve(np.eye(self.order) - self.A, self.B) + self.D

    def continuous(self, sample_time: float) -> ContinuousSystem:
        """Return the system that gives this model under a zero-order hold: `log [[A, B], [0, I]] / sample_time`.

        A negative real pole has no real logarithm, so it becomes a pair at the Nyquist frequency and adds a state.
        Raises `DataError` for a pole at 0: a dead time has no finite continuous form.
        """
        if np.any(np.abs(np.linalg.eigvals(self.A)) < _POLE_TOLERANCE):
            raise DataError("no_continuous_model", "the model has a pole at 0, which is a dead time")
        if self.order == 0:
            return ContinuousSystem(self.A, self.B, self.C, self.D)
        form, basis, kept = linalg.schur(self.A, sort=lambda real, imaginary: imaginary != 0 or real > 0)
        A, C = _logarithm(form[:kept, :kept]), self.C @ basis
        B = basis.T @ self.B
        if flipped := self.order - kept:
            coupling = linalg.solve_sylvester(form[:kept, :kept], -form[kept:, kept:], -form[:kept, kept:])
            decay, turn = _logarithm(-form[kept:, kept:]), np.pi * np.eye(flipped)
            A = linalg.block_diag(A, np.block([[decay, -turn], [turn, decay]]))
            B = np.vstack([B[:kept] - coupling @ B[kept:], B[kept:], np.zeros_like(B[kept:])])
            C = np.hstack([C[:, :kept], C[:, :kept] @ coupling + C[:, kept:], np.zeros_like(C[:, kept:])])
        size = len(A)
        hold = linalg.expm(np.block([[A, np.eye(size)], [np.zeros((size, 2 * size))]]))[:size, size:]
        return ContinuousSystem(A / sample_time, np.linalg.solve(hold, B) / sample_time, C, self.D)


def states(A: Array, forcing: Array, initial_state: Array | None = None) -> Array:
    """Return `s_0 .. s_{T-1}` of `s_{t+1} = A s_t + forcing_t`, (T, n), from rest by default."""
    path = np.empty((len(forcing), len(A)))
    path[:1] = 0.0 if initial_state is None else initial_state
    path[1:] = forcing[:-1]
    _advance(np.array(A, dtype=np.float64, order="C"), path)
    return path


def powers(A: Array, B: Array, count: int) -> Array:
    """Return `B, AB, A^2 B, ...` as (count, n, m), doubling the number known with each product."""
    order, width = B.shape
    rows, known, power = np.empty((count * width, order)), width, A.T
    rows[:width] = B.T[: len(rows)]
    while known < len(rows):
        np.matmul(rows[: min(known, len(rows) - known)], power, out=rows[known : 2 * known])
        known *= 2
        if known < len(rows):
            power = power @ power
            power[np.abs(power) < 1e-100] = 0.0  # subnormal products are many times slower
    return rows.reshape(count, width, order).mT


def from_arx(F: Array, B: Array, offset: Array | None = None, input_offset: Array | None = None) -> StateSpace:
    """Return the observer form of `x_{t+1} = sum F_i x_{t-i} + sum B_j u_{t+1-j} + offset`.

    F is (I, Dx, Dx) and B is (J, Dx, Du); there are `max(I, J) Dx` states, of which the first Dx are the outputs. The
    offsets are an equilibrium: the one at `input_offset` (0 by default) or, if the model integrates, the nearest.
    """
    _, outputs, inputs = B.shape
    order = max(len(F), len(B)) * outputs
    A, driven = np.eye(order, k=outputs), np.zeros((order, inputs))
    A[: len(F) * outputs, :outputs] = F.reshape(len(F) * outputs, outputs)
    driven[: len(B) * outputs] = B.reshape(len(B) * outputs, inputs)
    rest = np.zeros(inputs) if input_offset is None else np.array(input_offset, dtype=np.float64)
    leak, push = np.eye(outputs) - F.sum(axis=0), B.sum(axis=0)
    load = push @ rest + (0.0 if offset is None else offset)
    if np.abs(np.linalg.eigvals(leak)).min() > _POLE_TOLERANCE:
        level = np.linalg.solve(leak, load)
    else:
        level, shift = np.split(np.linalg.lstsq(np.hstack([leak, -push]), load)[0], [outputs])
        rest = rest + shift
    return StateSpace(A, driven, np.eye(outputs, order), np.zeros((outputs, inputs)), rest, level)


def ho_kalman(markov: Array, order: int | None = None, tolerance: float = 1e-9) -> StateSpace:
    """Realise Markov parameters `D, CB, CAB, ...`, (count, Dx, Du), in balanced form.

    The Hankel matrix `H[i, j] = markov[1 + i + j]` is factored by its singular values. Without `order`, those above
    `tolerance` times the largest are kept. Raises `DataError` if the parameters cannot show `order` states.
    """
    count, outputs, inputs = markov.shape
    rows = int(np.clip(round((count - 1) * inputs / (inputs + outputs)), 1, max(count - 2, 1)))
    columns = count - 1 - rows
    if columns < 1:
        raise DataError("too_few_samples", "a realisation needs at least 3 Markov parameters")
    lags = 1 + np.add.outer(np.arange(rows), np.arange(columns))
    hankel, shifted = (markov[lags + k].transpose(0, 2, 1, 3).reshape(rows * outputs, -1) for k in (0, 1))
    left, values, right = np.linalg.svd(hankel, full_matrices=False)
    if order is None:
        order = int(np.sum(values > tolerance * values[0]))
    elif order > (rank := int(np.sum(values > np.finfo(np.float64).eps * values[0]))):
        raise DataError("rank_deficient", f"these Markov parameters show at most {rank} states, not {order}")
    left, root, right = left[:, :order], np.sqrt(values[:order]), right[:order]
    A = (left / root).T @ shifted @ (right.T / root)
    return StateSpace.linear(A, root[:, None] * right[:, :inputs], left[:outputs] * root, markov[0].copy())


def _logarithm(matrix: Array) -> Array:
    """The real logarithm. It is lost in rounding where several poles lie close to 0."""
    if not len(matrix):
        return matrix
    with warnings.catch_warnings(action="ignore"):
        logarithm = linalg.logm(matrix).real
    if not np.abs(linalg.expm(logarithm) - matrix).max() < 1e-7 * np.abs(matrix).max():
        raise DataError("no_continuous_model", "the model has poles near 0, which are a dead time")
    return logarithm


def _pairs(values: np.ndarray) -> Array:
    values = values[np.lexsort((-values.imag, -np.abs(values)))]
    return np.column_stack([values.real, values.imag])


def _deflate(A: Array, B: Array, C: Array, D: Array) -> tuple[Array, Array, Array, Array]:
    """Return a smaller system with the same finite zeros, whose D has full row rank."""
    tolerance = 1e-11 * max(1.0, float(np.abs(A).max(initial=0.0)))
    while True:
        rotation, values, _ = np.linalg.svd(D)
        direct = int(np.sum(values > tolerance))
        C, D = rotation.T @ C, (rotation.T @ D)[:direct]
        _, values, basis = np.linalg.svd(C[direct:])
        pinned = int(np.sum(values > tolerance))
        if pinned == 0:
            return A, B, C[:direct], D
        seen, free = basis[:pinned], basis[pinned:]
        A, B, C, D = free @ A @ free.T, free @ B, np.vstack([seen @ A, C[:direct]]) @ free.T, np.vstack([seen @ B, D])


@kernel
def _advance(A: Array, path: Array) -> None:
    """Turn forcing into states, in place: `path[t] += A path[t - 1]`."""
    for t in range(1, len(path)):
        for i in range(len(A)):
            total = path[t, i]
            for j in range(len(A)):
                total += A[i, j] * path[t - 1, j]
            # A decaying state would end in subnormal numbers, on which arithmetic is many times slower.
            path[t, i] = 0.0 if abs(total) < 1e-280 else total


@kernel
def _resolvent(triangle: np.ndarray, driven: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Solve `(z I - triangle) s = b` for each point z and each row b of `driven`."""
    inputs, order = driven.shape
    solved = np.empty((len(points), inputs, order), dtype=np.complex128)
    for f in range(len(points)):
        for i in range(order - 1, -1, -1):
            pivot = points[f] - triangle[i, i]
            inverse = pivot.conjugate() * (1.0 / (pivot.real**2 + pivot.imag**2))
            for k in range(inputs):
                total = driven[k, i]
                for j in range(i + 1, order):
                    total += triangle[i, j] * solved[f, k, j]
                solved[f, k, i] = total * inverse
    return solved
