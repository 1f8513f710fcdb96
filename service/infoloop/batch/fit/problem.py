"""A request, checked and put into the form that the estimators work on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoloop.arrays import Indices, Mask
from infoloop.batch.fit.record import Record, Scales, as_record
from infoloop.batch.fit.sizes import can_polish, row_budget, search_rows
from infoloop.batch.fit.structure import MAX_DELAY, MOST_DELAY_STATES, find_structure
from infoloop.batch.fit.subspace import MAX_ORDER
from infoloop.batch.glitches import unwrapped, without_freezes, without_leaps, without_wild_inputs
from infoloop.batch.series import Series, too_few_rows
from infoloop.notices import DataError, Notice, listed
from infoloop.systems.state_space import StateSpace

# An input may explain an output's leap for this many rows.
_REACH = 100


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
class Problem:
    """A series, its standardised record, and what is settled before any model is made."""

    series: Series
    options: Options
    outputs: Scales
    inputs: Scales
    record: Record
    excerpt: Record
    """The rows on which models are searched for."""
    delay: Indices
    direct: Mask
    """The inputs that are tied to the outputs of their own row."""
    feedback: bool
    repairs: tuple[Notice, ...]
    """What had to be left out of the data, or filled in."""

    @classmethod
    def pose(cls, series: Series, options: Options) -> "Problem":
        """Refuse what no data could fit, and let what the user states override the tests of structure."""
        _check(series, options)
        if options.motor:
            options = replace(options, order=2, delay=options.delay or 0, feedthrough=False, polish=True)
        series, repairs = repaired(series)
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
        excerpt, feedthrough = whole.excerpt(search_rows(whole)), options.feedthrough
        found = find_structure(excerpt, feedthrough)
        delay = found.delay if delay is None else delay
        # Feedthrough from one input makes it likely from the others.
        direct = (delay == 0) & found.direct if feedthrough is None else np.full(len(delay), feedthrough)
        options = replace(options, polish=options.polish and can_polish(whole, options.order))
        repairs = (*series.constant_notices(), *repairs)
        return cls(series, options, outputs, inputs, whole, excerpt, delay, direct, found.feedback, repairs)

    @property
    def causal(self) -> Mask:
        """The inputs with feedthrough. Under feedback, a tie within a row is the controller's."""
        return self.direct & bool(self.options.feedthrough or not self.feedback)

    @property
    def likelihood_only(self) -> bool:
        """Whether simulation error would mislead: in a known closed loop, or for physical constants."""
        return self.options.motor or (self.feedback and self.options.feedthrough is False)

    def per_input(self, values: NDArray[Any]) -> NDArray[Any]:
        """Values (..., Du) of the inputs that vary, with zeros for the user's others."""
        return values @ np.eye(len(self.inputs.kept), dtype=values.dtype)[self.inputs.kept]

    def in_units(self, system: StateSpace) -> StateSpace:
        """The model between all the user's channels. A constant channel has zeros."""
        outputs, inputs = self.outputs, self.inputs
        into = np.eye(len(inputs.kept))[inputs.kept] / inputs.spread[:, None]
        out = np.eye(len(outputs.kept))[:, outputs.kept] * outputs.spread
        offsets = inputs.restore(system.input_offset), outputs.restore(system.output_offset)
        return StateSpace(system.A, system.B @ into, out @ system.C, out @ system.D @ into, *offsets)


def repaired(series: Series) -> tuple[Series, tuple[Notice, ...]]:
    """The series with its angles unwrapped, and without its glitches and frozen readings."""
    labels = [f"output {name!r}" for name in series.output_names]
    x, notices = unwrapped(series.x, labels)
    u, wild = without_wild_inputs(series.u, x)
    x, leaps = without_leaps(x, labels, u, _REACH)
    x, freezes = without_freezes(x, labels)
    notices += leaps + freezes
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
            "a motor's constants need a sample time, one input (voltage), two outputs that vary (current and speed) "
            "and no order but 2",
        )


def _delays(delay: int | Sequence[int], inputs: int) -> Indices:
    delays = np.asarray(delay)
    if delays.dtype.kind not in "iu" or delays.shape not in ((), (1,), (inputs,)) or delays.min() < 0:
        raise DataError(
            "bad_option", f"delay must be a whole number of samples, or one for each of the {inputs} inputs"
        )
    delays = np.broadcast_to(delays, inputs).astype(np.int64)
    if delays.max() > MAX_DELAY or delays.sum() > MOST_DELAY_STATES:
        raise DataError(
            "too_large", f"a dead time may be {MAX_DELAY} samples, and all together {MOST_DELAY_STATES}: thin the log"
        )
    return delays
