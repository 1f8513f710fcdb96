"""A request, checked and put into the form that the estimators work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from infoloop.arrays import Indices
from infoloop.batch.fit.record import Record, Scales, as_record
from infoloop.batch.fit.sizes import SEARCH_ROWS, can_polish, row_budget
from infoloop.batch.fit.structure import MAX_FOUND_DELAY, Structure, find_structure
from infoloop.batch.fit.subspace import MAX_ORDER
from infoloop.batch.glitches import without_leaps, without_wild_inputs
from infoloop.batch.series import Series, too_few_rows
from infoloop.notices import DataError, Notice, listed
from infoloop.systems.state_space import StateSpace

MAX_DELAY = 500
_MOST_DELAY_STATES = 1000


@dataclass(frozen=True)
class Options:
    """What the user states; `fit` describes each."""

    order: int | None
    delay: int | Sequence[int] | None
    feedthrough: bool | None
    sample_time: float | None
    polish: bool
    motor: bool


@dataclass(frozen=True)
class Plan:
    """What is settled before any model is made."""

    structure: Structure
    order: int | None
    polish: bool
    likelihood_only: bool
    """Set where simulation error would mislead: in a known closed loop, or for physical constants."""


@dataclass(frozen=True)
class Problem:
    """A series, its standardised record before and after the inputs are delayed, and the plan for it."""

    series: Series
    options: Options
    outputs: Scales
    inputs: Scales
    undelayed: Record
    record: Record
    plan: Plan
    repairs: tuple[Notice, ...]
    """What had to be left out of the data, or filled in."""

    @classmethod
    def pose(cls, series: Series, options: Options) -> "Problem":
        """Refuse what no data could fit, and let what the user states override the tests of structure."""
        _check(series, options)
        if options.motor:
            options = replace(options, order=2, delay=options.delay or 0, feedthrough=False, polish=True)
        series, repairs = _without_glitches(series)
        outputs, inputs = Scales.of(series.x, series.constant_outputs), Scales.of(series.u, series.constant_inputs)
        delay = None if options.delay is None else _delays(options.delay, series.u.shape[1])[inputs.kept]
        whole, guessed = as_record(series, outputs, inputs)
        if guessed:
            repairs += (
                Notice("missing_inputs", f"{guessed} missing input values were interpolated, which adds noise"),
            )
        rows, needed = row_budget(whole, options.order, 0 if delay is None else int(delay.max()))
        if rows < needed:
            raise too_few_rows(rows, needed, "this fit")
        found, feedthrough = find_structure(whole.excerpt(SEARCH_ROWS), options.feedthrough), options.feedthrough
        delay = found.delay if delay is None else delay
        # Feedthrough from one input makes it likely from the others. Under feedback it may be the controller's, so
        # a simulation may use it and a predictor may not.
        passing = (delay == 0) & found.direct.any() if feedthrough is None else np.full(len(delay), feedthrough)
        structure = Structure(delay, passing & bool(feedthrough or not found.feedback), found.feedback)
        record = replace(whole, direct=passing).delayed(delay)
        likelihood_only = options.motor or (found.feedback and feedthrough is False)
        plan = Plan(structure, options.order, options.polish and can_polish(record, options.order), likelihood_only)
        return cls(series, options, outputs, inputs, whole, record, plan, (*series.constant_notices(), *repairs))

    @property
    def delays(self) -> Indices:
        """The dead time of each of the user's inputs, constant or not."""
        delays = np.zeros(len(self.inputs.kept), dtype=np.int64)
        delays[self.inputs.kept] = self.plan.structure.delay
        return delays

    @property
    def split(self) -> int:
        """The first of the record's rows that are held out for validation."""
        return 3 * len(self.record) // 4

    def in_units(self, system: StateSpace) -> StateSpace:
        """The model between all the user's channels. A constant channel has zeros."""
        outputs, inputs = self.outputs, self.inputs
        into = np.eye(len(inputs.kept))[inputs.kept] / inputs.spread[:, None]
        out = np.eye(len(outputs.kept))[:, outputs.kept] * outputs.spread
        offsets = inputs.restore(system.input_offset), outputs.restore(system.output_offset)
        return StateSpace(system.A, system.B @ into, out @ system.C, out @ system.D @ into, *offsets)


def _without_glitches(series: Series) -> tuple[Series, tuple[Notice, ...]]:
    u, wild = without_wild_inputs(series.u)
    x, notices = without_leaps(series.x, [f"output {name!r}" for name in series.output_names], u, MAX_FOUND_DELAY)
    if len(wild):
        message = f"an input lies far beyond its usual range at {listed(wild)}: those rows were left out as glitches"
        notices.append(Notice("outliers", message))
    return replace(series, x=x, u=u), tuple(notices)


def _check(series: Series, options: Options) -> None:
    inputs, order, sample_time = series.u.shape[1], options.order, options.sample_time
    if inputs == 0:
        raise DataError("bad_shape", "a fit needs at least one input")
    if series.constant_inputs.all():
        raise DataError(
            "poor_excitation",
            f"no input changes ({', '.join(series.input_names)}), so its effect cannot be told from an offset: "
            "for a step test, include the rows before the step",
        )
    if order is not None and not (isinstance(order, Integral) and 0 <= order <= MAX_ORDER):
        raise DataError("bad_option", f"order must be a whole number from 0 to {MAX_ORDER}, not {order}")
    if sample_time is not None and not 1e-100 < sample_time < 1e100:
        raise DataError("bad_option", f"sample_time must be a positive number of seconds, not {sample_time}")
    motor_like = inputs == 1 and series.constant_outputs.tolist() == [False, False] and order in (None, 2)
    if options.motor and not (motor_like and sample_time):
        raise DataError(
            "bad_option",
            "a motor's constants need a sample time, one input (voltage), two outputs that vary (current, then speed) "
            "and no order but 2",
        )


def _delays(delay: int | Sequence[int], inputs: int) -> Indices:
    delays = np.asarray(delay)
    if delays.dtype.kind not in "iu" or delays.shape not in ((), (1,), (inputs,)) or delays.min() < 0:
        raise DataError(
            "bad_option", f"delay must be a whole number of samples, or one for each of the {inputs} inputs"
        )
    delays = np.broadcast_to(delays, inputs).astype(np.int64)
    if delays.max() > MAX_DELAY or delays.sum() > _MOST_DELAY_STATES:
        raise DataError(
            "too_large", f"a dead time may be {MAX_DELAY} samples, and all together {_MOST_DELAY_STATES}: thin the log"
        )
    return delays
