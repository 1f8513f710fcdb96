"""Running a model along a record: freely, from the inputs alone, or corrected by each measurement."""

from dataclasses import dataclass, replace

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.batch.fit.record import Record
from infoloop.systems.state_space import StateSpace, powers

START_ROWS = 20
"""A run on rows that a model has not seen reads its initial state from this many."""

_LONGEST_TRANSIENT = 20_000


@dataclass(frozen=True)
class FreeRun:
    """A model, its initial state in each segment, and the outputs (T, Dx) that follow."""

    system: StateSpace
    starts: Array
    outputs: Array


def free_run(system: StateSpace, record: Record, refit_offset: bool = False) -> FreeRun:
    """Simulate from the initial states that fit the record best; `refit_offset` frees the output offset as well."""
    outputs = np.vstack([system.simulate(record.u[segment]) for segment in record.segments])
    known = ~np.isnan(record.x)
    left = np.where(known, record.x - outputs, 0.0)
    order, n_outputs = system.order, len(system.C)
    free = observability(system, min(int(np.diff(record.bounds).max()), _LONGEST_TRANSIENT))
    # Each segment's state is eliminated in turn, which leaves the equations of the offset that they share.
    shared, solutions = np.column_stack([np.diag(record.counts * (1 + 1e-9) + 1e-9), np.ones(len(left)) @ left]), []
    for segment in record.segments:
        rows = slice(segment.start, min(segment.stop, segment.start + len(free)))
        seen = (
            free[: rows.stop - rows.start]
            if known[rows].all()
            else free[: rows.stop - rows.start] * known[rows, :, None]
        )
        flat = seen.reshape(len(seen) * n_outputs, order)
        sums = (np.ones(len(seen)) @ seen.reshape(len(seen), n_outputs * order)).reshape(n_outputs, order)
        gram = flat.T @ flat
        gram.flat[:: order + 1] += 1e-12 * gram.diagonal() + 1e-12 * np.vdot(system.C, system.C) + 1e-100
        solutions.append(np.linalg.solve(gram, np.column_stack([sums.T, left[rows].ravel() @ flat])))
        shared -= sums @ solutions[-1]
    shift = np.linalg.solve(shared[:, :-1], shared[:, -1]) if refit_offset else np.zeros(n_outputs)
    starts = np.array(solutions) @ np.append(-shift, 1.0)
    for segment, start in zip(record.segments, starts, strict=True):
        length = segment.stop - segment.start
        if length <= len(free):
            outputs[segment] += (free[:length].reshape(length * n_outputs, order) @ start).reshape(length, n_outputs)
        else:
            outputs[segment] = system.simulate(record.u[segment], start)
    return FreeRun(replace(system, output_offset=system.output_offset + shift), starts, outputs + shift)


def restart_misfit(system: StateSpace, record: Record) -> float:
    """The misfit of runs that start at several rows, each from the state that its first few rows suggest.

    Every use of a model begins so. States that are hard to tell apart turn a little noise into a long false transient.
    """
    window = max(START_ROWS, system.order // len(system.C) + START_ROWS // 4)
    free, errors = observability(system, min(int(np.diff(record.bounds).max()), _LONGEST_TRANSIENT)), []
    reader = np.linalg.pinv(np.concatenate(free[:window]), 1e-13)
    for segment in (segment for segment in record.segments if segment.stop - segment.start > 2 * window):
        left = record.filled[segment] - system.simulate(record.u[segment])
        for first in np.linspace(0, len(left) // 2, max(8 // len(record.segments), 2)).astype(np.int64):
            part = left[first : first + len(free)]
            errors.append((part - free[: len(part)] @ (reader @ part[:window].ravel()))[window:])
    return misfit(np.vstack(errors) if errors else record.x - free_run(system, record).outputs)


def observability(system: StateSpace, count: int) -> Array:
    """`C, CA, CA^2, ...` as (count, Dx, n): the outputs that follow from each initial state."""
    return powers(system.A.T, system.C.T, count).mT


def innovations(predictor: StateSpace, record: Record, starts: Array) -> tuple[Array, Array]:
    """The one-step errors (T, Dx) of a predictor with inputs `[u, x]`, and the outputs that it used.

    Where an output is missing, the error is NaN and the prediction stands in.
    """
    inputs = record.u.shape[1]
    expected = record.u @ predictor.D[:, :inputs].T + predictor.output_offset
    forcing, filled = record.u @ predictor.B[:, :inputs].T, record.x.copy()
    A, gain, C = (np.array(matrix, order="C") for matrix in (predictor.A, predictor.B[:, inputs:], predictor.C))
    for segment, start in zip(record.segments, starts, strict=True):
        _predict(A, gain, C, forcing[segment], start[: len(A)].copy(), expected[segment], filled[segment])
    return record.x - expected, filled


def mean_square(errors: Array) -> Array:
    """The mean square of each column, over the values that are not missing."""
    known = ~np.isnan(errors)
    errors = np.where(known, errors, 0.0)
    return np.einsum("to,to->o", errors, errors) / np.maximum(np.ones(len(known)) @ known, 1)


def misfit(errors: Array) -> float:
    """The root mean square error, averaged over the outputs. For standardised outputs it is 1 less the fit."""
    return float(np.sqrt(mean_square(errors)).mean())


@kernel
def _predict(A: Array, gain: Array, C: Array, forcing: Array, state: Array, expected: Array, x: Array) -> None:
    """Add the state's part to `expected`, and fill the missing values of x with the result."""
    following = np.empty(len(state))
    for t in range(len(x)):
        for o in range(len(C)):
            for i in range(len(A)):
                expected[t, o] += C[o, i] * state[i]
            if np.isnan(x[t, o]):
                x[t, o] = expected[t, o]
        for i in range(len(A)):
            total = forcing[t, i]
            for j in range(len(A)):
                total += A[i, j] * state[j]
            for o in range(len(C)):
                total += gain[i, o] * x[t, o]
            following[i] = total
        state, following = following, state
