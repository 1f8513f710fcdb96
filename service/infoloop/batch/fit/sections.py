"""A model as a sum of second-order sections, and the derivatives of its outputs by every parameter.

A section's 2 x 2 block is held as `N = A - I`, which keeps slow poles well conditioned (the delta form of Middleton and
Goodwin). With `d = z - 1`, `(zI - A)^-1 = (d I + N - tr(N) I) / (d^2 - tr(N) d + det(N))`. So the derivative of an
output by an entry of N, B or the initial state is a fixed mix of one filtered scalar and its difference.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices, Mask, kernel
from infoloop.systems.state_space import StateSpace


@dataclass(frozen=True)
class Layout:
    """Which parameters are free, and from which two signals each column of a table of derivatives is mixed.

    The columns are the initial state, the free entries of `drive`, and those of an output's own row of `readout`.
    """

    active: Mask
    """False for the second state of a section of first order."""
    pinned: Mask
    """The states that are integrators."""
    direct: Mask
    radius: float = 1.0
    """The largest modulus that a pole may have."""

    @cached_property
    def order(self) -> int:
        return int(self.active.sum())

    @cached_property
    def drive(self) -> Mask:
        """An integrator has a free bias in place of its pole."""
        inputs, states = len(self.direct), np.arange(len(self.active))
        free = np.ones((len(states), inputs + 3), dtype=bool)
        free[:, inputs] = self.pinned
        free[:, -2:] = (self.active & ~self.pinned).reshape(-1, 2)[states // 2]
        free[::2, -1] = self.active[1::2]
        return free & self.active[:, None]

    @cached_property
    def readout(self) -> Mask:
        return np.concatenate([self.active, self.direct, [True]])

    @cached_property
    def columns(self) -> tuple[Indices, Indices]:
        """For each column, its state (-1 for the readout's), and the places (2, columns) of its signals in `run`."""
        size, sources = len(self.active), len(self.direct) + 4
        states, source = np.nonzero(self.drive)
        states = np.concatenate([np.flatnonzero(self.active), states])
        source = np.concatenate([np.full(self.active.sum(), sources - 1), source])
        filtered, own = source * (size // 2) + states // 2, size * sources + np.flatnonzero(self.readout)
        places = [np.append(filtered, own), np.append(filtered + size // 2 * sources, own)]
        return np.append(states, np.full(len(own), -1)), np.array(places)


@dataclass(frozen=True)
class Sections:
    """`s' = s + N s + B u + bias`, `x = C s + D u + offset`, with N block diagonal.

    Row i of `drive` is `[B[i], bias[i], the two entries of N's block in row i]`, and `readout` is `[C, D, offset]`.
    """

    drive: Array
    readout: Array
    layout: Layout

    @classmethod
    def of(cls, system: StateSpace, direct: Mask) -> "Sections":
        """Split a model without offsets. Unstable poles are reflected into the unit circle."""
        A, basis = _separated(system.A)
        order, inputs = system.B.shape
        size = order + order % 2
        moved = np.zeros((size, inputs + size))
        moved[:order, : inputs + order] = np.linalg.solve(basis, np.hstack([system.B, A @ basis]))
        rows = np.arange(size)[:, None]
        blocks = (moved[:, inputs:] - np.eye(size))[rows, rows - rows % 2 + np.arange(2)]
        drive = np.hstack([moved[:, :inputs], np.zeros((size, 1)), blocks])
        _stabilise(drive, 1.0)
        readout = np.zeros((len(system.C), size + inputs + 1))
        readout[:, :order], readout[:, size:-1] = system.C @ basis, system.D * direct
        return cls(drive, readout, Layout(np.arange(size) < order, np.zeros(size, dtype=bool), direct))

    @property
    def order(self) -> int:
        return self.layout.order

    @property
    def blocks(self) -> Array:
        return self.drive[:, -2:].reshape(-1, 2, 2)

    def matrices(self, drive: Array, readout: Array) -> tuple[Array, Array, Array, Array]:
        """N, B, C and D of arrays laid out as this model's, which may be stacked along leading axes."""
        active = self.layout.active
        states = np.flatnonzero(active)
        N = drive[..., states[:, None], states % 2 - 2] * (states[:, None] // 2 == states // 2)
        return N, drive[..., active, :-3], readout[..., states], readout[..., len(active) : -1]

    @cached_property
    def system(self) -> StateSpace:
        """The same model as plain matrices."""
        N, B, C, D = self.matrices(self.drive, self.readout)
        return about_equilibrium(N + np.eye(len(N)), B, C, D, self.drive[self.layout.active, -3], self.readout[:, -1])

    def moved(self, drive_step: Array, readout_step: Array) -> "Sections":
        """Add a step to the free parameters, and keep the model stable."""
        drive, readout = self.drive.copy(), self.readout.copy()
        drive[self.layout.drive] += drive_step
        readout[:, self.layout.readout] += readout_step
        _stabilise(drive, self.layout.radius)
        return Sections(drive, readout, self.layout)

    def extended(self, pole: float, direction: Array) -> "Sections":
        """The same response with one more state, which the outputs see along `direction` and no input drives yet."""
        drive, readout, active, pinned = self.drive, self.readout, self.layout.active, self.layout.pinned
        if active.all():
            idle = np.hstack([np.zeros((2, drive.shape[1] - 2)), -np.eye(2)])
            drive, readout = np.vstack([drive, idle]), np.insert(readout, [len(active)] * 2, 0.0, axis=1)
            active, pinned = np.append(active, [False] * 2), np.append(pinned, [False] * 2)
        drive, readout, active, new = drive.copy(), readout.copy(), active.copy(), int(active.argmin())
        drive[new, new % 2 - 2], readout[:, new], active[new] = pole - 1, direction, True
        return Sections(drive, readout, replace(self.layout, active=active, pinned=pinned))

    def slowest(self) -> tuple[float, int]:
        """The least distance from 1 of a pole that is no integrator, and its section."""
        rates = np.sort(np.abs(np.linalg.eigvals(self.blocks)), axis=1)
        rates[self.layout.pinned.reshape(-1, 2)] = np.inf
        return (float(rates.min()), int(rates.argmin()) // 2) if rates.size else (np.inf, 0)

    def integrating(self) -> "Sections":
        """The model with its slowest pole moved to 1, and held there."""
        first = 2 * self.slowest()[1]
        pair = slice(first, first + 2)
        drive, readout, pinned = self.drive.copy(), self.readout.copy(), self.layout.pinned.copy()
        if pinned[first]:
            drive[first + 1, -1], pinned[first + 1] = 0.0, True
        else:
            turn = np.linalg.svd(drive[pair, -2:])[2][::-1] if self.layout.active[first + 1] else np.eye(2)
            drive[pair], readout[:, pair] = turn @ drive[pair], readout[:, pair] @ turn.T
            drive[pair, -2:] = drive[pair, -2:] @ turn.T * [0, 1]
            pinned[first] = True
        readout[:, -1] = 0.0  # It may have grown huge, to offset the state of a pole near 1.
        _stabilise(drive, 1.0)
        return Sections(drive, readout, replace(self.layout, pinned=pinned, radius=1.0))

    def within(self, radius: float) -> "Sections":
        """The model with its poles drawn inside this radius, and kept there."""
        _stabilise(drive := self.drive.copy(), radius)
        return Sections(drive, self.readout, replace(self.layout, radius=radius))

    @cached_property
    def mixes(self) -> Array:
        """The weights (2, Dx, columns) of each column's two signals."""
        C, blocks, states = self.readout[:, : len(self.drive)], self.blocks, self.layout.columns[0]
        mixes = np.zeros((2, len(C), len(self.drive) + 1))
        mixes[0, :, :-1:2] = C[:, 1::2] * blocks[:, 1, 0] - C[:, ::2] * blocks[:, 1, 1]
        mixes[0, :, 1:-1:2] = C[:, ::2] * blocks[:, 0, 1] - C[:, 1::2] * blocks[:, 0, 0]
        mixes[1, :, :-1], mixes[1, :, -1] = C, 1.0
        return np.ascontiguousarray(mixes[:, :, states])

    def signals(self, start: Array) -> Array:
        """What `run` carries from row to row, at the start of a segment."""
        size, inputs = len(self.drive), len(self.layout.direct)
        signals, state = np.zeros(size * (inputs + 5) + inputs + 1), size * (inputs + 4)
        signals[state - size // 2 : state], signals[state : state + len(start)], signals[-1] = 1.0, start, 1.0
        return signals

    def run(self, u: Array, x: Array, signals: Array, table: Array, columns: int) -> None:
        """Write to `table` (Dx, rows, width) the errors, and after them the first `columns` derivatives."""
        places = self.layout.columns[1]
        _run(self.drive, self.readout, self.mixes, places, columns, columns > self.order, u, x, signals, table)


def about_equilibrium(A: Array, B: Array, C: Array, D: Array, bias: Array, offset: Array) -> StateSpace:
    """`s' = A s + B u + bias`, `x = C s + D u + offset`, with offsets at which it stands still.

    The state takes up as much of the bias as it can, and the input the rest: that of the integrators.
    """
    state, level = np.zeros(len(A)), np.zeros(B.shape[1])
    if bias.any():
        balance = np.linalg.lstsq(np.hstack([1e4 * (np.eye(len(A)) - A), -B]), bias, rcond=1e-13)[0]
        state[:], level[:] = 1e4 * balance[: len(A)], balance[len(A) :]
    return StateSpace(A, B, C, D, level, offset + C @ state + D @ level)


def stabilised(system: StateSpace) -> StateSpace:
    """A model without offsets, with each pole outside the unit circle reflected into it."""
    return system if system.spectral_radius() < 1 else Sections.of(system, np.asarray(system.D.any(axis=0))).system


def without_weakest_mode(system: StateSpace, rows: int) -> StateSpace:
    """The model, without offsets, less the real pole or the pair that has the least energy in so many rows."""
    poles, modes = np.linalg.eig(system.A)
    inverse = np.linalg.pinv(modes)
    sizes = np.linalg.norm(system.C @ modes, axis=0) * np.linalg.norm(inverse @ system.B, axis=1)
    weakest = (sizes**2 / np.maximum(1 - np.abs(poles) ** 2, 1 / rows)).argmin()
    mode, dual = modes[:, weakest], inverse[weakest]
    count = 2 if poles[weakest].imag else 1
    keep = np.eye(len(poles)) - count * np.outer(mode, dual).real
    basis = np.linalg.svd(keep)[0][:, :-count]
    return StateSpace.linear(basis.T @ system.A @ basis, basis.T @ keep @ system.B, system.C @ basis, system.D)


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
        if not order or np.linalg.cond(basis) < 1e6:
            return near, basis
    return np.diag(np.linspace(0.9, 0.0, order)), np.eye(order)


@kernel
def _stabilise(drive: Array, radius: float) -> None:
    """Reflect each pole outside the unit circle into it, and then draw it within `radius`, in place."""
    for i in range(0, len(drive), 2):
        N = drive[i : i + 2, -2:]
        for sign in (1.0, -1.0):
            half, determinant = (N[0, 0] + N[1, 1]) / 2, N[0, 0] * N[1, 1] - N[0, 1] * N[1, 0]
            gap = sign * np.sqrt(abs(half**2 - determinant))
            pole = 1 + half + gap
            if half**2 <= determinant:
                size = np.sqrt(max(1 + 2 * half + determinant, radius**2))
                factor, shift = min(1 / size, radius) / size - 1, 1.0
            elif abs(pole) > radius:
                factor, shift = (np.sign(pole) * min(1 / abs(pole), radius) - pole) / (2 * gap), gap - half
            else:
                continue
            for row in range(2):
                for column in range(2):
                    N[row, column] += factor * (N[row, column] + shift * (row == column))


@kernel
def _run(
    drive: Array,
    readout: Array,
    mixes: Array,
    places: Indices,
    columns: int,
    everything: bool,
    u: Array,
    x: Array,
    signals: Array,
    table: Array,
) -> None:
    """`signals` is `[filtered, their differences, the state, u, 1]`.

    The filtered scalars are, for each section, u, 1, its own two states and an impulse at the start.
    """
    size, inputs = len(drive), u.shape[1]
    pairs = size // 2
    filters = pairs * (inputs + 4)
    level, change, seen = signals[:filters], signals[filters : 2 * filters], signals[2 * filters :]
    source, trace, determinant = np.zeros(filters), np.empty(filters), np.empty(filters)
    for f in range(filters):
        N = drive[2 * (f % pairs) :, -2:]
        trace[f], determinant[f] = N[0, 0] + N[1, 1], N[0, 0] * N[1, 1] - N[0, 1] * N[1, 0]
    first, second = np.empty(columns), np.empty(columns)
    begin = 0 if everything else filters - pairs if columns else filters
    for t in range(len(u)):
        for j in range(inputs):
            seen[size + j] = u[t, j]
        for c in range(columns):
            first[c], second[c] = signals[np.uint64(places[0, c])], signals[np.uint64(places[1, c])]
        for o in range(len(readout)):
            error = x[t, o]
            for j in range(len(seen)):
                error -= readout[o, j] * seen[j]
            table[o, t, 0] = error
            for c in range(columns):
                table[o, t, 1 + c] = mixes[0, o, c] * first[c] + mixes[1, o, c] * second[c]
        for k in range(pairs):
            upper, lower = seen[2 * k], seen[2 * k + 1]
            one = upper + drive[2 * k, inputs + 1] * upper + drive[2 * k, inputs + 2] * lower
            two = lower + drive[2 * k + 1, inputs + 1] * upper + drive[2 * k + 1, inputs + 2] * lower
            for j in range(inputs + 1):
                one += drive[2 * k, j] * seen[size + j]
                two += drive[2 * k + 1, j] * seen[size + j]
                source[j * pairs + k] = seen[size + j]
            source[(inputs + 1) * pairs + k], source[(inputs + 2) * pairs + k] = upper, lower
            seen[2 * k], seen[2 * k + 1] = one, two
        for f in range(np.uint64(begin), np.uint64(filters)):
            step = change[f]
            change[f] += source[f] + trace[f] * step - determinant[f] * level[f]
            level[f] += step
        if t % 8 == 0:  # a decaying signal would end in subnormal numbers, on which arithmetic is many times slower
            for f in range(len(signals)):
                signals[f] = 0.0 if abs(signals[f]) < 1e-40 else signals[f]
