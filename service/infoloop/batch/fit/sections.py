"""A stable model as a sum of second-order sections, and the signals from which all its derivatives follow.

For a section with the 2 x 2 block A, `(zI - A)^-1 = (I q^-1 + (A - tr(A) I) q^-2) / det(I - A q^-1)`. So the derivative
of the output by any entry of A, B or the initial state is two fixed vectors times two delays of one filtered scalar.
The Gauss-Newton matrix then needs only the Gram matrix of those scalars, whose number does not grow with the outputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from infoloop.arrays import Array, Indices, kernel
from infoloop.batch.fit.record import Record
from infoloop.systems.state_space import StateSpace

CHUNK_ROWS = 2048
_LARGEST_RADIUS = 1 - 1e-7


@dataclass(frozen=True)
class Sections:
    """`s' = A s + B u`, `x = C s + D [u, 1]`, with A block diagonal and an initial state for each segment.

    Row i of `drive` is `[B[i], the two entries of A's block in row i]`. An odd order leaves the last state idle.
    """

    drive: Array
    C: Array
    D: Array
    starts: Array
    order: int

    @classmethod
    def of(cls, system: StateSpace, record: Record) -> "Sections":
        """Split a model, of which only the matrices count. Unstable poles are reflected into the unit circle."""
        A, basis = _separated(system.A)
        size, inputs = system.order + system.order % 2, system.B.shape[1]
        drive, C = np.zeros((size, inputs + 2)), np.zeros((len(system.C), size))
        moved = np.linalg.solve(basis, np.hstack([system.B, A @ basis]))
        drive[: system.order, :inputs], C[:, : system.order] = moved[:, :inputs], system.C @ basis
        for first in range(0, system.order, 2):
            block = moved[first : first + 2, inputs + first : inputs + first + 2]
            drive[first : first + len(block), inputs : inputs + len(block)] = block
        stabilise(drive)
        D = np.column_stack([system.D * record.direct, np.zeros(len(C))])
        return cls(drive, C, D, np.zeros((len(record.segments), size)), system.order)

    def system(self) -> StateSpace:
        """The same model as plain matrices."""
        size, order, inputs = len(self.drive), self.order, self.D.shape[1] - 1
        A, rows = np.zeros((size, size)), np.arange(size)[:, None]
        A[rows, rows - rows % 2 + np.arange(2)] = self.drive[:, inputs:]
        B, C = self.drive[:order, :inputs], self.C[:, :order]
        return StateSpace(A[:order, :order], B, C, self.D[:, :-1], np.zeros(inputs), self.D[:, -1])

    def simulate(self, record: Record) -> Array:
        """The outputs (T, Dx) for the record's inputs, each segment from its own initial state."""
        system = self.system()
        parts = zip(record.segments, self.starts[:, : self.order], strict=True)
        return np.vstack([system.simulate(record.u[segment], start) for segment, start in parts])

    def signals(self, record: Record) -> Iterator[tuple[int, slice, Array]]:
        """Yield (segment, rows, table) in chunks; rows without a measurement are zero.

        The table's columns are: for each section `[u, its two states, an impulse at the start]` through its filter,
        delayed once; the same delayed twice; the states; u; 1; and the residuals.
        """
        width = 2 * self.filters + len(self.drive) + self.D.shape[1] + len(self.C)
        for index, segment in enumerate(record.segments):
            row = np.zeros(width)
            row[self.drive.shape[1] : self.filters : self.drive.shape[1] + 1] = 1.0
            row[2 * self.filters : 2 * self.filters + len(self.drive)] = self.starts[index]
            for first in range(segment.start, segment.stop, CHUNK_ROWS):
                rows = slice(first, min(first + CHUNK_ROWS, segment.stop))
                table = np.empty((rows.stop - first, width))
                _fill(self.drive, self.C, self.D, record.u[rows], record.x[rows], row, table)
                yield index, rows, table

    @property
    def filters(self) -> int:
        """The number of filtered scalars."""
        return len(self.drive) // 2 * (self.drive.shape[1] + 1)

    def directions(self) -> Array:
        """The vectors that multiply the signals, as columns: C, `C (A - tr(A) I)`, the identity, and zero."""
        outputs, blocks = len(self.C), self.drive[:, -2:].reshape(-1, 2, 2)
        shifted = blocks - np.trace(blocks, axis1=1, axis2=2)[:, None, None] * np.eye(2)
        second = np.einsum("oki,kij->okj", self.C.reshape(outputs, -1, 2), shifted).reshape(outputs, -1)
        return np.hstack([self.C, second, np.eye(outputs, outputs + 1)])

    def moved(self, step: Array, start_steps: Array) -> "Sections":
        """Add a step, ordered as `drive`, C and D, each flattened."""
        first, second = self.drive.size, self.drive.size + self.C.size
        drive, C = (
            self.drive + step[:first].reshape(self.drive.shape),
            self.C + step[first:second].reshape(self.C.shape),
        )
        return Sections(drive, C, self.D + step[second:].reshape(self.D.shape), self.starts + start_steps, self.order)


def _separated(A: Array) -> tuple[Array, Array]:
    """A matrix at or near A, and a well-conditioned basis in which it has 2 x 2 blocks.

    Three or more equal poles, as in any ARX predictor, have no such basis until they are jostled apart.
    """
    order = len(A)
    for jostle in (0.0, 1e-4, 1e-3, 1e-2):
        near = A + jostle * np.cos(np.arange(order * order) ** 2).reshape(order, order)
        poles, vectors = np.linalg.eig(near)
        upper, real = np.flatnonzero(poles.imag > 0), np.flatnonzero(poles.imag == 0)
        real = real[np.argsort(-poles.real[real])]  # neighbours share a section, where they may turn complex
        paired = np.stack([vectors[:, upper].real, vectors[:, upper].imag], axis=2).reshape(order, 2 * len(upper))
        basis = np.hstack([paired, vectors[:, real].real])
        first, second = basis[:, ::2], basis[:, 1::2]
        first /= np.linalg.norm(first, axis=0)
        second -= first[:, : order // 2] * np.einsum("ij,ij->j", first[:, : order // 2], second)
        second /= np.linalg.norm(second, axis=0) + 1e-100
        if order == 0 or np.linalg.svdvals(basis)[-1] > 1e-4:
            break
    return near, basis


def terms(size: int, inputs: int, outputs: int) -> tuple[Indices, Indices]:
    """For each parameter, and then for each initial state, the two terms of the output's derivative.

    A term is (column of `Sections.directions`, column of the signals), so each array is (parameters, 2, 2).
    """
    filters = size // 2 * (inputs + 3)
    state, source = np.indices((size, inputs + 3))
    column = state // 2 * (inputs + 3) + source
    filtered = np.stack([state, column, size + state, filters + column], axis=-1)
    output, signal = np.indices((outputs, size + inputs + 1))
    nothing = np.full_like(output, 2 * size + outputs)
    plain = np.stack([2 * size + output, 2 * filters + signal, nothing, 0 * signal], axis=-1)
    parts = filtered[:, :-1], plain[:, :size], plain[:, size:]
    return np.concatenate([part.reshape(-1, 2, 2) for part in parts]), filtered[:, -1].reshape(-1, 2, 2)


@kernel
def stabilise(drive: Array) -> None:
    """Shrink, in place, each block that has a pole outside the unit circle, until that pole is reflected."""
    for i in range(0, len(drive), 2):
        half = (drive[i, -2] + drive[i + 1, -1]) / 2
        determinant = drive[i, -2] * drive[i + 1, -1] - drive[i, -1] * drive[i + 1, -2]
        excess = half * half - determinant
        radius = abs(half) + np.sqrt(excess) if excess > 0 else np.sqrt(determinant)
        if radius > _LARGEST_RADIUS:
            for j in range(4):
                drive[i + j // 2, j % 2 - 2] *= min(1 / radius, _LARGEST_RADIUS) / radius


@kernel
def _fill(drive: Array, C: Array, D: Array, u: Array, x: Array, row: Array, table: Array) -> None:
    """Write a row of signals for each row of u and x. `row` carries the filters and states from call to call."""
    size, inputs, outputs = len(drive), u.shape[1], x.shape[1]
    filters = size // 2 * (inputs + 3)
    once, twice, state = row[:filters], row[filters : 2 * filters], row[2 * filters : 2 * filters + size]
    given, residual = row[2 * filters + size : len(row) - outputs], row[len(row) - outputs :]
    source, trace, determinant = np.zeros(filters), np.zeros(filters), np.zeros(filters)
    for j in range(filters):
        i = 2 * (j // (inputs + 3))
        trace[j] = drive[i, inputs] + drive[i + 1, inputs + 1]
        determinant[j] = drive[i, inputs] * drive[i + 1, inputs + 1] - drive[i, inputs + 1] * drive[i + 1, inputs]
    given[inputs] = 1.0
    for t in range(len(u)):
        for j in range(inputs):
            given[j] = u[t, j]
        measured = 0.0
        for o in range(outputs):
            error = x[t, o]
            for i in range(size):
                error -= C[o, i] * state[i]
            for j in range(inputs + 1):
                error -= D[o, j] * given[j]
            residual[o], measured = (0.0, measured) if np.isnan(x[t, o]) else (error, 1.0)
        for j in range(len(row)):
            table[t, j] = measured * row[j]
        for i in range(0, size, 2):
            at = i // 2 * (inputs + 3)
            first = drive[i, inputs] * state[i] + drive[i, inputs + 1] * state[i + 1]
            second = drive[i + 1, inputs] * state[i] + drive[i + 1, inputs + 1] * state[i + 1]
            for j in range(inputs):
                first += drive[i, j] * given[j]
                second += drive[i + 1, j] * given[j]
                source[at + j] = given[j]
            source[at + inputs], source[at + inputs + 1] = state[i], state[i + 1]
            state[i], state[i + 1] = first, second
        for j in range(filters):
            value = source[j] + trace[j] * once[j] - determinant[j] * twice[j]
            twice[j] = once[j]
            once[j] = 0.0 if abs(value) < 1e-100 else value  # subnormal products are many times slower
