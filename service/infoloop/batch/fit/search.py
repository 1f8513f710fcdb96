"""The prediction-error method: a Box-Jenkins model of each order in turn, of which Schwarz's criterion picks one.

The same criterion settles the dead times, whether the plant starts at rest, whether it integrates, and the order of
its disturbance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.fit.likelihood import Trial
from infoloop.batch.fit.noise import Noise
from infoloop.batch.fit.record import Record, Rest
from infoloop.batch.fit.residuals import examine, failures
from infoloop.batch.fit.sections import Sections, without_weakest_mode
from infoloop.batch.fit.sizes import horizon
from infoloop.batch.fit.structure import longest_delay, simulated_delay
from infoloop.batch.fit.subspace import Moments, Realisation
from infoloop.batch.numerics.criteria import penalty
from infoloop.batch.numerics.marquardt import solve
from infoloop.systems.state_space import StateSpace

SLOW = 20
"""A mode is slow if the record holds fewer of its time constants than this."""

SETTLES = 3
"""A record sees a mode settle if it holds this many of its time constants."""

POOR = 0.5
"""A simulation whose error is above this share of the outputs' spread is no evidence that the plant settles."""

# The persistence of a mode that is the bulk of a response, and the distance from 1 within which noise can hide a pole.
_BULK, _HIDDEN = 0.75, 0.03
_ROWS_PER_NOISE_ORDER = 30
_MOST_NOISE_ORDER = 6
_MOST_CHANGES = 12


@dataclass(frozen=True)
class Search:
    """What every candidate shares. `movable` marks the inputs whose dead time is to be found."""

    record: Record
    delay: Indices
    movable: Mask
    direct: Mask
    feedback: bool

    def ladder(self, orders: Sequence[int], progress: Callable[[float], None]) -> tuple[Trial, dict[int, Trial]]:
        """The best model of these orders, and that of each order tried. The climb ends when two in a row bring nothing.

        A single order is reached by way of the lower ones.
        """
        last = below = best = self._static()
        rival, misses, rungs = best.score if orders[0] == 0 and self.direct.any() else np.inf, 0, {}
        for order in (*(rung for rung in (1, 2, 3, 4, 6) if rung < orders[0]), *filter(None, orders)):
            last = self._climbed(order, self._starts(order, last), rival)
            tried = [self.settled(last)]
            if below.model.layout.pinned.any():  # Without its bias, an integrator would spend states on a steady ramp.
                starts = (start for start in self._starts(order, below) if start.model.layout.pinned.any())
                tried.append(self.settled(self._climbed(order, starts, tried[0].score)))
            last = last if tried[0].model.layout.pinned.any() else tried[0]
            rungs[order] = below = trial = min(tried, key=lambda trial: trial.score)
            score = min(trial.score, last.score)
            if order >= orders[0] and score < rival and (rival == np.inf or driven(trial)):
                best, rival, misses = trial, score, 0
            elif order >= orders[0]:
                # An order that gains little, where the inputs explain nothing more, counts as two.
                misses += 1 + (trial.cost > best.cost - (trial.penalty - best.penalty) / 2 and not unexplained(best))
                if misses >= 2:
                    break
            progress(order / orders[-1])
        best = self._finished(best)
        while (lower := self._pruned(best, max(orders[0], 1))) is not None:
            best = self._finished(lower)
        return best, rungs

    @cached_property
    def tolerance(self) -> float:
        return 0.5 + 1e-3 * float(self.record.counts.sum())

    @cached_property
    def realisation(self) -> Realisation:
        view = self.record.delayed(self.delay)
        moments = Moments.of(view, 2 * horizon(view, None))
        return Realisation.of(moments, self.direct, "predictor" if self.feedback else "n4sid")

    def _climbed(self, order: int, starts: Iterator[Trial], rival: float) -> Trial:
        """Polish the most promising start. Its structure is worth changing only if it could then beat `rival`."""
        tried = (self._coloured(start).polished(3 if order == 1 else 1, self.tolerance) for start in starts)
        trial = min(tried, key=lambda trial: trial.score).polished(25, self.tolerance, rival)
        slow = trial.model.slowest()[0] * len(self.record) < SETTLES
        return self.improved(trial) if slow or trial.score < rival + trial.penalty / 2 else trial

    def _starts(self, order: int, lower: Trial) -> Iterator[Trial]:
        """The model of lower order with a slow or a fast pole added; and a subspace model.

        A disturbance can stand in for a response that the model lacks. So the first order is also fitted as if
        there were none, and so are B and D of the subspace model in an open loop.
        """
        errors, white = np.nan_to_num(lower.errors).clip(-1e6, 1e6), Noise.white(len(lower.variance))
        directions = np.linalg.eigh(errors @ errors.T)[1].T[::-1]
        for constant in (2.0, len(self.record) / SLOW):
            model = lower.model
            for added in range(order - model.order):
                model = model.extended(np.exp(-(1 + added) / constant), directions[added % len(directions)])
            yield replace(lower, model=model).projected()
        if order == 2 and lower.delay[self.movable].any():  # What looked like a dead time may be a second lag.
            second = lower.model.extended(np.exp(-2 / (lower.delay.max() + 1)), directions[0])
            rest = lower.rest or ("first" if self.record.calm else None)
            start = replace(lower, model=second, delay=lower.delay * ~self.movable, rest=rest).projected()
            yield self._coloured(start).polished(3, self.tolerance)
        if order == 1:
            delay = np.where(self.movable, simulated_delay(self.record), self.delay)
            plains = (Trial(self.record, model, white, delay, rest).projected() for rest in self._rests[1:])
            yield self.improved(
                min((plain.polished(5, self.tolerance) for plain in plains), key=lambda trial: trial.score)
            )
        if order <= self.realisation.largest:
            model = Sections.of(self.realisation.plant(order), self.direct)
            yield Trial(self.record, model, lower.noise if self.feedback else white, self.delay).projected()

    def improved(self, trial: Trial) -> Trial:
        """Make each change of structure that lowers the score."""
        for change in (self._recoloured, self._retimed, self._rested):
            for _ in range(_MOST_CHANGES if np.isfinite(trial.cost) else 0):
                if (other := next((other for other in change(trial) if other.score < trial.score), None)) is None:
                    break
                trial = other
        return trial

    def settled(self, trial: Trial) -> Trial:
        """Decide on each pole that the record does not see settle.

        If it is the bulk of an output's response, it is an integrator unless the score says otherwise. If not, it is
        too like a drift to be trusted, and must settle within the record.
        """
        rows = len(self.record)
        for _ in range(trial.model.order):
            rate, pinned = trial.model.slowest()[0], trial.model.layout.pinned.any()
            # In a closed loop or under a strong disturbance, a record can hide that a pole is slow.
            hidden = rate < _HIDDEN and not pinned and (self.feedback or trial.misfit > POOR)
            if trial.model.layout.radius < 1 or not (rate * rows < SETTLES or hidden):
                break
            other = replace(trial, model=trial.model.integrating()).projected()
            other = other.with_noise(trial.noise.order).polished(15, self.tolerance)
            if not persistence(other.model.system, rows) > _BULK:
                if rate * rows < SETTLES and not pinned:
                    other = replace(trial, model=trial.model.within(1 - SETTLES / rows)).projected()
                    return other.with_noise(trial.noise.order).polished(15, self.tolerance)
                break
            # Heavy tails, such as those of friction, inflate a likelihood ratio by half the kurtosis less 1.
            squares = trial.innovations**2
            inflation = max(np.max(np.nanmean(squares**2, axis=0) / np.nanmean(squares, axis=0) ** 2 - 1) / 2, 1)
            unseen = rate * rows < SETTLES / 10  # No gain could be read from so little of the response.
            if not (unseen or (other.cost - trial.cost) / inflation < trial.penalty - other.penalty):
                break
            if other.misfit > 3 * trial.misfit:
                break
            trial = self.improved(other)
        return trial

    def _finished(self, trial: Trial) -> Trial:
        """Lower the order of the disturbance or else raise it, and converge."""
        first, most = trial.noise.order, min(len(self.record) // _ROWS_PER_NOISE_ORDER, _MOST_NOISE_ORDER)
        for orders in (range(first - 1, -1, -1), range(first + 1, most + 1)):
            for order in orders if trial.noise.order == first else ():
                if (
                    other := trial.with_noise(order).polished(10, self.tolerance / 2, trial.score)
                ).score >= trial.score:
                    break
                trial = other
        return self.settled(self.improved(trial.polished(30, self.tolerance / 5))).polished(10, self.tolerance / 50)

    def _pruned(self, trial: Trial, least: int) -> Trial | None:
        """The model without its weakest mode, if that is better. The climb can pass the true order by a bad start."""
        integrators = trial.model.layout.pinned.sum()
        if trial.model.order <= least or integrators > 1:
            return None
        if (system := without_weakest_mode(trial.model.system, len(self.record))).order < least:
            return None
        model = Sections.of(system, self.direct).within(trial.model.layout.radius)
        if integrators and model.slowest()[0] > 1e-6:
            return None
        lower = replace(trial, model=model.integrating() if integrators else model).projected()
        if not driven(trial):
            return self._coloured(lower).polished(25, self.tolerance)
        lower = lower.polished(8, self.tolerance, trial.score)
        return lower if lower.score < trial.score else None

    def _static(self) -> Trial:
        outputs, inputs = self.record.x.shape[1], len(self.direct)
        nothing = StateSpace.linear(np.zeros((0, 0)), np.zeros((0, inputs)), np.zeros((outputs, 0)))
        trial = Trial(self.record, Sections.of(nothing, self.direct), Noise.white(outputs), self.delay)
        return self._coloured(trial.projected()).polished(10, self.tolerance) if self.direct.any() else trial

    def _coloured(self, trial: Trial) -> Trial:
        order = min(len(self.record) // _ROWS_PER_NOISE_ORDER, 2)
        return trial.with_noise(order) if np.isfinite(trial.cost) else trial

    @cached_property
    def _rests(self) -> tuple[Rest, ...]:
        """A log that opens with its inputs held away from 0 may begin at the moment that they were switched on.

        They must be held for longer than any dead time, or that moment could stand in for their first change.
        """
        opening = self.record.u[: longest_delay(self.record) + 1]
        switched_on = not np.ptp(opening, axis=0).any() and not np.allclose(opening[0], self.record.zero)
        return (None, "first", "zero") if switched_on else (None, "first")

    def _recoloured(self, trial: Trial) -> Iterator[Trial]:
        if trial.noise.free and (other := trial.with_noise(trial.noise.order)).score < trial.score - 1:
            yield other.polished(8, self.tolerance)

    def _rested(self, trial: Trial) -> Iterator[Trial]:
        """Only a start that the present model nearly fits is worth a polish."""
        other = min(
            (replace(trial, rest=rest) for rest in self._rests if rest != trial.rest), key=lambda other: other.score
        )
        if other.score < trial.score or (other.rest and (other := other.projected()).score < trial.score + 30):
            yield other.polished(8, self.tolerance, trial.score)

    def _retimed(self, trial: Trial) -> Iterator[Trial]:
        """The dead times that a Gauss-Newton step points to, a third of that step, and one sample of it.

        Last, none for an input whose dead time is far beyond the others', which may be a chance match.
        """
        if not self.movable.any():
            return
        matrix = trial.products(trial.noise_slopes(), trial.timing())[0]
        inputs, longest = len(self.delay), longest_delay(self.record)
        matrix[-inputs:, -inputs:] += np.eye(inputs) / (longest + 1) ** 2
        step = solve(matrix[1:, 1:], matrix[1:, 0], 1e-9)[-inputs:]
        step = np.nan_to_num(step)
        step *= self.movable & ((step > 0) | (trial.delay > 0))
        tried, largest = [trial.delay.tolist()], np.abs(step) >= max(np.abs(step).max(), 0.2)
        odd = self.movable & (trial.delay > 3 * np.median(trial.delay) + 10)
        for shift in (np.round(step), np.round(step / 3), np.sign(step) * largest, -trial.delay * odd):
            delay = np.where(shift, np.clip(trial.delay + shift, 0, longest), trial.delay)
            if delay.tolist() not in tried:
                tried.append(delay.tolist())
                yield replace(trial, delay=delay.astype(np.int64)).projected().polished(8, self.tolerance, trial.score)


def unexplained(trial: Trial) -> bool:
    """Whether the earlier inputs still explain some of the one-step errors."""
    return bool(failures(examine(trial.innovations, trial.view))[1].any())


def persistence(plant: StateSpace, rows: int) -> float:
    """The largest share of its response to a pulse that an output still has after half the record."""
    span = min(max(rows // 32, 1), 2000)
    size = np.linalg.norm(plant.markov(16 * span).reshape(16, span, *plant.D.shape).mean(axis=1), axis=2)
    return float(np.nan_to_num(size[-1] / (size.max(axis=0) + 1e-100), nan=1.0).max())


def driven(trial: Trial, variance: Array | None = None) -> bool:
    """Wald's test that the inputs drive each slow mode. One that they do not drive belongs to the disturbance.

    `variance` is that of the innovations, if the trial's noise model was not fitted to its errors.
    """
    model = trial.model
    N, B, _, _ = model.matrices(model.drive, model.readout)
    rates, modes = np.linalg.eig(N.T)
    slow = np.abs(rates) * len(trial.record) < SLOW
    # From rest, nothing but the inputs can move a mode; but beside restless inputs, the first row's is a mere offset.
    rings = (np.abs(1 + rates) > 1 - 1 / len(trial.record)) & (rates.imag != 0)
    if trial.rest and trial.record.calm and not rings.any():
        return True
    if not slow.any() or not np.isfinite((free := replace(trial, rest=None)).cost):
        return True
    matrix, linear, sources = free.products()[0], trial.linear, np.nonzero(model.layout.drive)[1]
    chosen = np.flatnonzero(sources[sources <= B.shape[1]] < B.shape[1])
    covariance = solve(matrix[1:, 1:][linear][:, linear], np.eye(linear.sum())[:, chosen], 1e-11)
    values = B.ravel() + covariance.T @ matrix[1:, 0][linear]
    covariance *= 1.0 if variance is None else np.max(variance / trial.variance)
    for mode in modes.T[slow]:
        picker = np.kron([mode.real, mode.imag] if mode.imag.any() else [mode.real], np.eye(B.shape[1]))
        drive = picker @ values
        if drive @ solve(picker @ covariance[chosen] @ picker.T, drive) < penalty(
            "bic", len(drive) + 1, len(free.view)
        ):
            return False
    return True
