"""The likelihood of a Box-Jenkins model, `x = G(q) u + offset + H(q) e` (Ljung, System Identification, 1999, ch. 7).

The cost is `-2 log likelihood`: for each output, its rows times the logarithm of its innovations' variance. The initial
states enter linearly, so they are solved for at each point and eliminated from the Gauss-Newton equations.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.fit.noise import Noise
from infoloop.batch.fit.record import Record, Rest
from infoloop.batch.fit.sections import Sections
from infoloop.batch.numerics.criteria import penalty
from infoloop.batch.numerics.marquardt import minimise, solve

ROUNDING = 1e-13
"""A variance this small, beside a signal's of 1, is lost in the sums of squares."""

_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class Trial:
    """A plant, its dead times, its disturbance and the way that it starts, on a record."""

    record: Record
    model: Sections
    noise: Noise
    delay: Indices
    rest: Rest = None
    weights: Array | float = 1.0
    """Of the outputs, in solving for the initial states."""

    @cached_property
    def view(self) -> Record:
        """The record with its inputs delayed."""
        return self.record.delayed(self.delay, self.rest)

    @cached_property
    def _loose(self) -> Mask:
        """Which initial states (segments, order) are free. An integrator's always is."""
        return ~self.view.resting[:, None] | self.model.layout.pinned[self.model.layout.active]

    @cached_property
    def _settled(self) -> tuple[Array, Array]:
        """The states (segments, order) of a plant at rest, and the matrix that gives them from `B u`."""
        if not self.view.resting.any():
            return np.zeros(self._loose.shape), np.zeros(())
        N, B, _, _ = self.model.matrices(self.model.drive, self.model.readout)
        free = ~self.model.layout.pinned[self.model.layout.active]
        both = np.outer(free, free)
        inverse = -np.linalg.inv(N * both - np.diag(~free + 1e-12)) * both
        return self.view.before @ (inverse @ B).T * self.view.resting[:, None], inverse

    @cached_property
    def _solved(self) -> tuple[Array, Array, Array]:
        """The best initial states, and for each output the innovations' variance and the filter's log determinant."""
        model, view, order = self.model, self.view, self.model.order
        starts, columns = self._settled[0], order if self._loose.any() else 0
        grams = np.zeros((len(starts), len(model.readout), columns + 1, columns + 1))
        logs = np.zeros(len(model.readout))
        for segment, table, log in self._tables(starts, columns):
            grams[segment] += table.mT @ table
            logs += log
        mix = np.ones((len(starts), columns + 1))
        if columns:
            total = (grams * np.reshape(self.weights, (-1, 1, 1))).sum(axis=1)
            shift = self._eliminated(total[:, 1:, 1:], total[:, 1:, :1])[:, :, 0]
            starts, mix[:, 1:] = starts + shift, -shift
        squares = np.einsum("si,soij,sj->o", mix, grams, mix)
        squares = np.abs(squares) + ROUNDING * grams[:, :, 0, 0].sum(axis=0)
        return starts, squares / np.maximum(view.counts, 1) + ROUNDING, logs

    @property
    def variance(self) -> Array:
        """Of each output's innovations."""
        return self._solved[1]

    @cached_property
    def cost(self) -> float:
        """Rows that a dead time leaves out count as much as the others, or more if they are rougher.

        So dead times can be compared, and none gains by leaving out the rows that are hard to predict.
        """
        if 2 * self.view.counts.min() < self.record.counts.min():
            return np.inf
        _, variance, logs = self._solved
        variance = variance * np.maximum(self.record.roughness / self.view.roughness, 1.0)
        cost = float(self.record.counts @ (np.log(variance) + logs / self.view.counts))
        return cost if np.isfinite(cost) else np.inf

    @property
    def parameters(self) -> int:
        """How many numbers the data had to fix. A change of the states' basis costs nothing.

        An output's integrator saves two, which makes Schwarz's criterion about as strict as Dickey and Fuller's test
        at 1%. A start at rest saves two, and four in a step test: most tests begin so, and a few rows of noise can
        look like a trend.
        """
        layout, outputs = self.model.layout, len(self.model.readout)
        plant = self.model.order * (len(layout.direct) + outputs) + outputs * (layout.direct.sum() + 1)
        pinned = layout.pinned.sum()
        saved = pinned + min(pinned, outputs) + (2 + 2 * self.record.calm) * (self.rest is not None or not layout.order)
        return int(plant - saved + (~self.view.resting).sum() * layout.order + self.noise.parameters.size)

    @property
    def penalty(self) -> float:
        rows, parameters = len(self.record), self.parameters
        spare = rows - parameters / len(self.model.readout) - 1
        # Schwarz's price is paid for each mode's pole and gain. Its other channels pay a lower one: at the full price,
        # the more channels a plant has, the more surely would a weak mode be missed.
        shape = self.model.order * (len(self.delay) + len(self.model.readout) - 2)
        return penalty("bic", parameters - shape, rows, spare) + penalty("aic", 1.5 * shape, rows, spare)

    @cached_property
    def score(self) -> float:
        """Schwarz's criterion. Lower is better."""
        return self.cost + self.penalty

    @cached_property
    def errors(self) -> Array:
        """The outputs less the plant's response, as (Dx, T)."""
        view, errors = self.view, np.empty((len(self.model.readout), len(self.view), 1))
        for rows, start in zip(view.segments, self._solved[0], strict=True):
            part = np.empty_like(errors[:, rows], order="C")
            self.model.run(view.u[rows], view.x[rows], self.model.signals(start), part, 0)
            errors[:, rows] = part
        return errors[:, :, 0]

    @cached_property
    def misfit(self) -> float:
        """The deviation of the simulation's errors, averaged over the outputs."""
        return float(np.nanstd(self.errors, axis=1).mean())

    @property
    def innovations(self) -> Array:
        """The one-step errors (T, Dx), NaN where an output is missing."""
        return np.where(np.isnan(self.view.x), np.nan, self.noise.innovations(self.errors, self.view.bounds).T)

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and the Gauss-Newton matrix: by the drive, then by each output's readout and noise."""
        matrix = self.products(self.noise_slopes())[0]
        return -matrix[0, 1:], matrix[1:, 1:]

    def moved(self, step: Array) -> "Trial":
        layout = self.model.layout
        shared, readout = int(layout.drive.sum()), int(layout.readout.sum())
        own = step[shared:].reshape(len(self.model.readout), -1)
        model, noise = (
            self.model.moved(step[:shared], own[:, :readout]),
            self.noise.moved(own[:, readout:], len(self.record)),
        )
        return Trial(self.record, model, noise, self.delay, self.rest, 1 / self.variance)

    def polished(self, steps: int, tolerance: float, rival: float = np.inf) -> "Trial":
        """Take Levenberg-Marquardt steps, and give up once the score `rival` is out of reach."""
        return minimise(self, steps, tolerance, patience=2, rival=rival - self.penalty)[0]

    @property
    def linear(self) -> Mask:
        """Which parameters, less those of the noise, the outputs are linear in for given poles and C."""
        layout = self.model.layout
        own = np.flatnonzero(layout.readout) >= len(layout.active)
        return np.concatenate([np.nonzero(layout.drive)[1] <= len(layout.direct), *[own] * len(self.model.readout)])

    def projected(self) -> "Trial":
        """The model with the best B, D and offsets."""
        if not np.isfinite(self.cost):
            return self
        matrix, linear, shared = self.products()[0], self.linear, int(self.model.layout.drive.sum())
        step = np.zeros(len(linear))
        step[linear] = solve(matrix[1:, 1:][linear][:, linear], matrix[1:, 0][linear], 1e-11)
        return replace(self, model=self.model.moved(step[:shared], step[shared:].reshape(len(self.variance), -1)))

    def with_noise(self, order: int) -> "Trial":
        """The same plant, with a start for a disturbance of this order."""
        centred = self.errors - np.nansum(self.errors, axis=1, keepdims=True) / np.maximum(self.view.counts, 1)[:, None]
        return replace(self, noise=self.noise.suited(centred, self.view.bounds, order))

    def noise_slopes(self) -> Array | None:
        """The derivatives by the noise's parameters, on the scale of the whitened tables."""
        if not self.noise.free:
            return None
        scale = np.exp(-self._solved[2] / (2 * self.view.counts))
        return self.noise.slopes(self.errors, self.view.bounds) * scale[:, None, None]

    def timing(self) -> Array:
        """The derivatives (Dx, T, Du) of the outputs by each dead time, as central differences."""
        system, view = self.model.system, self.view
        slopes = np.zeros((len(system.C), len(view), len(self.delay)))
        for rows, before in zip(view.segments, view.before, strict=True):
            u = np.concatenate([[before], view.u[rows], view.u[rows][-1:]])
            for index, pick in enumerate(np.eye(len(self.delay))):
                change = (u[:-2] - u[2:]) / 2 * pick + system.input_offset
                slopes[:, rows, index] = (system.simulate(change) - system.output_offset).T
        return slopes

    def tables(self, own: Array | None, timing: Array | None) -> Iterator[tuple[int, Array]]:
        """Yield segments' numbers with whitened tables (Dx, rows, width).

        The columns are the errors; the derivatives by the initial state, the drive and the readout; `timing`; and
        `own`, which is white already.
        """
        model, view, order = self.model, self.view, self.model.order
        states, sources = np.nonzero(model.layout.drive)
        for segment, table, _ in self._tables(self._solved[0], len(model.layout.columns[0]), own, timing):
            if view.resting[segment] and order:  # Then the initial state moves with the drive.
                start, given = np.append(self._settled[0][segment], 0.0), np.append(view.before[segment], 0.0)
                partners = np.maximum(states - states % 2 + sources - len(given), 0)
                level = np.where(sources < len(given), given[np.minimum(sources, len(given) - 1)], start[partners])
                pull = self._settled[1][:, states] * level
                table[:, :, 1 + order : 1 + order + len(states)] += table[:, :, 1 : 1 + order] @ pull
            yield segment, table

    def places(self, own: Array | None, timing: Array | None) -> Indices:
        """Each column's place (Dx, width) in: errors, initial state, drive, each output's readout and own, timing."""
        layout, outputs = self.model.layout, len(self.model.readout)
        extra, timed = (0 if part is None else part.shape[2] for part in (own, timing))
        return _places(outputs, 1 + layout.order + int(layout.drive.sum()), int(layout.readout.sum()), timed, extra)

    def products(self, own: Array | None = None, timing: Array | None = None) -> tuple[Array, Array]:
        """The Gram matrix of the errors and the derivatives, with the initial states eliminated; and the eliminator."""
        order, total, places = self.model.order, np.zeros(()), self.places(own, timing)
        size = int(places.max()) + 1
        coupling = np.zeros((len(self._loose), order, size))
        for segment, table in self.tables(own, timing):
            gram = table.mT @ table / self.variance[:, None, None]
            total = total + gram
            coupling[segment] += _gathered(gram[:, 1 : 1 + order], places)
        cells = places[:, :, None] * size + places[:, None, :]
        matrix = np.bincount(cells.ravel(), total.ravel(), size * size).reshape(size, size)
        # The errors take the place of the last initial state, which leaves the rest in one block.
        starts = coupling[:, :, 1 : 1 + order].copy()
        matrix[order], coupling[:, :, order] = matrix[0], coupling[:, :, 0]
        matrix[:, order], coupling = matrix[:, 0], coupling[:, :, order:]
        eliminator = self._eliminated(starts, coupling)
        flat = (len(coupling) * order, size - order)
        # What the elimination leaves of a column that the initial states explain is rounding, and must not be trusted.
        matrix = matrix + np.diag(1e-11 * matrix.diagonal())
        return matrix[order:, order:] - coupling.reshape(flat).T @ eliminator.reshape(flat), eliminator

    def _eliminated(self, grams: Array, right_sides: Array) -> Array:
        """Solve each segment's equations for its free initial states."""
        loose = self._loose[:, :, None]
        grams = grams * (loose & loose.mT)
        diagonal = np.einsum("kii->ki", grams)
        diagonal += 1e-12 * diagonal + 1e-15 * diagonal.max(initial=0.0) + 1e-100
        try:
            return np.asarray(np.linalg.solve(grams, right_sides * loose), dtype=np.float64)
        except np.linalg.LinAlgError:
            return np.full_like(right_sides, np.nan)

    def _tables(
        self, starts: Array, columns: int, own: Array | None = None, timing: Array | None = None
    ) -> Iterator[tuple[int, Array, Array]]:
        view, timed = self.view, 1 + columns + (0 if timing is None else timing.shape[2])
        width = timed + (0 if own is None else own.shape[2])
        for index, (segment, start) in enumerate(zip(view.segments, starts, strict=True)):
            signals, state = self.model.signals(start), self.noise.filter(width)
            for first in range(segment.start, segment.stop, _CHUNK_ROWS):
                rows = slice(first, min(first + _CHUNK_ROWS, segment.stop))
                table = np.zeros((len(self.model.readout), rows.stop - first, width))
                self.model.run(view.u[rows], view.x[rows], signals, table, columns)
                if timing is not None:
                    table[:, :, 1 + columns : timed] = timing[:, rows]
                logs = self.noise.whiten(table, *state)
                if own is not None:
                    table[:, :, timed:] = own[:, rows]
                yield index, table, logs


def _gathered(table: Array, places: Indices) -> Array:
    """From (Dx, rows, width) to (rows, parameters), summing the columns that the outputs share."""
    rows, size = table.shape[1], int(places.max()) + 1
    cells = places[:, None, :] + size * np.arange(rows)[:, None]
    return np.asarray(np.bincount(cells.ravel(), table.ravel(), rows * size), dtype=np.float64).reshape(rows, size)


@lru_cache(maxsize=256)
def _places(outputs: int, shared: int, readout: int, timed: int, extra: int) -> Indices:
    own = shared + np.arange(outputs * (readout + extra)).reshape(outputs, -1)
    first, last = (np.tile(part, (outputs, 1)) for part in (np.arange(shared), own.max() + 1 + np.arange(timed)))
    return np.hstack([first, own[:, :readout], last, own[:, readout:]])
