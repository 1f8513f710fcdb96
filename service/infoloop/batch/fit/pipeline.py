"""`fit`: from a user's log to a model with its evidence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.fit.evidence import validate
from infoloop.batch.fit.excitation import excitation_notices
from infoloop.batch.fit.motor import motor_constants
from infoloop.batch.fit.notices import model_notices
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.prediction_error import plant_of
from infoloop.batch.fit.record import Record, Scales, as_record, in_units
from infoloop.batch.fit.result import Continuous, FitResult, Residuals
from infoloop.batch.fit.running import free_run
from infoloop.batch.fit.search import Estimate, Plan, estimate, repeat
from infoloop.batch.fit.sizes import SEARCH_ROWS, can_polish
from infoloop.batch.fit.structure import Structure, find_structure
from infoloop.batch.fit.subspace import MAX_ORDER
from infoloop.batch.fit.uncertainty import Spread
from infoloop.batch.series import Series, as_series, too_few_rows
from infoloop.notices import DataError, Notice
from infoloop.systems.responses import band, responses
from infoloop.systems.state_space import StateSpace

MAX_DELAY = 500
_MOST_DELAY_STATES = 1000
_MARKOV_PARAMETERS = 100


def fit(
    x: Any,
    u: Any,
    *,
    order: int | None = None,
    delay: int | Sequence[int] | None = None,
    feedthrough: bool | None = None,
    sample_time: float | None = None,
    polish: bool = True,
    motor: bool = False,
    output_names: Sequence[str] | None = None,
    input_names: Sequence[str] | None = None,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> FitResult:
    """Fit `s' = A s + B (u - input_offset)`, `x = C s + D (u - input_offset) + output_offset`.

    Args:
        x: Outputs (T, Dx), or a list of such tables, one for each experiment. NaN is a missing value.
        u: Inputs (T, Du), likewise. Row t is the input held from the moment that x_t was measured.
        order: The number of states, without those of the dead time. By default it comes from the data.
        delay: The dead time in samples, of every input or of each. By default it comes from the data.
        feedthrough: Whether D may differ from 0. Give False where u_t was computed from x_t.
        sample_time: Seconds from row to row. With it, the result has a continuous-time model.
        polish: False gives a plain subspace model, without bands, many times sooner.
        motor: Read a DC motor's constants. The input must be voltage, and the outputs current and speed.
        seed: Sets the draws behind the bands. The model does not depend on it.
        progress: Called with the fraction done.

    Raises:
        DataError: The tables or options are malformed, the rows too few, or no input or no output changes.
    """
    report = progress or (lambda fraction: None)
    series = as_series(x, u, output_names=output_names, input_names=input_names)
    given_delay = _check(series, order, delay, sample_time, motor)
    if motor:
        order, feedthrough, polish = 2, False, True
        given_delay = np.zeros(1, dtype=np.int64) if given_delay is None else given_delay
    outputs, inputs = Scales.of(series.x, series.constant_outputs), Scales.of(series.u, series.constant_inputs)
    whole, guessed = as_record(series, outputs, inputs)
    _require_rows(whole, order, 0 if given_delay is None else int(given_delay.max()))
    excerpt = whole.excerpt(SEARCH_ROWS)
    structure, passing = _settle(
        find_structure(excerpt), None if given_delay is None else given_delay[inputs.kept], feedthrough
    )
    record = replace(whole, direct=passing).delayed(structure.delay)
    plan = Plan(
        structure, order, polish and can_polish(record, order), motor or (structure.feedback and feedthrough is False)
    )
    final = estimate(record, plan, lambda fraction: report(0.8 * fraction))
    split = 3 * len(record) // 4
    early = _early_estimate(record, split, plan, final)
    validation = validate(record, final, early, split, outputs)
    validation = replace(validation, residuals=_widened(validation.residuals, outputs, inputs))

    kept_inputs = [name for name, kept in zip(series.input_names, inputs.kept, strict=True) if kept]
    poor = excitation_notices(excerpt, kept_inputs, final.plant.order, feedthrough)
    radius = final.plant.spectral_radius()
    warnings = [*series.constant_notices(), *poor]
    warnings += model_notices(
        final.stability,
        radius,
        bool(record.u[split:].std(axis=0).max() < 0.05),
        validation,
        series.output_names,
        series.input_names,
    )
    if guessed:
        warnings.append(Notice("missing_inputs", f"{guessed} missing input values were interpolated, which adds noise"))
    core = in_units(final.plant, outputs, inputs)
    spread = None
    if plan.polish and (motor or not poor):
        spread = _spread(final, record, np.random.default_rng(seed)).mapped(
            lambda model: in_units(model, outputs, inputs)
        )
    constants = None
    if motor and spread and sample_time:
        constants, doubts = motor_constants(spread, sample_time)
        warnings += doubts
    delays = np.zeros(len(inputs.kept), dtype=np.int64)
    delays[inputs.kept] = structure.delay
    full = final.plant.delayed(structure.delay)
    system, draws = in_units(full, outputs, inputs), spread.draws() if spread else []
    gain = core.gain() if final.stability == "stable" else None
    result = FitResult(
        state_space=system,
        output_names=series.output_names,
        input_names=series.input_names,
        sample_time=sample_time,
        order=core.order,
        delay=tuple(delays.tolist()),
        feedthrough=bool(core.D.any()),
        stability=final.stability,
        method=final.method,
        initial_states=_initial_states(full, whole, series, final.stability == "stable"),
        poles=core.poles(),
        zeros=final.plant.zeros(),
        gain=None if gain is None else band(gain, np.array([draw.gain() for draw in draws])),
        markov=np.clip(system.markov(_MARKOV_PARAMETERS + int(delays.max())), -1e300, 1e300),
        responses=responses(core, draws, sample_time, delays),
        validation=validation,
        continuous=_continuous(core, delays, sample_time),
        motor=constants,
        warnings=tuple(warnings),
    )
    report(1.0)
    return result


def _check(
    series: Series, order: int | None, delay: int | Sequence[int] | None, sample_time: float | None, motor: bool
) -> Indices | None:
    """Refuse what no data could fit, and return the dead time of each input if one is given."""
    inputs = series.u.shape[1]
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
    if motor and (
        inputs != 1
        or series.constant_outputs.tolist() != [False, False]
        or sample_time is None
        or order not in (None, 2)
    ):
        raise DataError(
            "bad_option",
            "a motor's constants need a sample time, one input (voltage), two outputs that vary (current, then speed) "
            "and no order but 2",
        )
    if delay is None:
        return None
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


def _usable_rows(record: Record, order: int | None, delay: int) -> tuple[int, int]:
    """How many rows have enough unbroken past for this order, and how many a fit needs."""
    inputs, outputs = record.u.shape[1], record.x.shape[1]
    past = max(1, -(-(order or 1) // outputs))
    rows = min(np.count_nonzero(record.age >= delay + 2 * past - 1), record.counts.min())
    return int(rows), 2 * (past + 1) * (inputs + outputs) + 4


def _require_rows(record: Record, order: int | None, delay: int) -> None:
    rows, needed = _usable_rows(record, order, delay) if len(record) else (0, 12)
    if rows < needed:
        raise too_few_rows(rows, needed, "this fit")


def _settle(found: Structure, delay: Indices | None, feedthrough: bool | None) -> tuple[Structure, Mask]:
    """Let what the user states override the tests. Also mark the inputs that a simulation may pass straight through.

    Feedthrough from one input makes it likely from the others. Under feedback it is not believed of the plant.
    """
    delay = found.delay if delay is None else delay
    passing = (delay == 0) & found.direct.any() if feedthrough is None else np.full(len(delay), feedthrough)
    return Structure(delay, passing & (feedthrough or not found.feedback), found.feedback), passing


def _early_estimate(record: Record, split: int, plan: Plan, final: Estimate) -> Estimate | None:
    """The same kind of model from the rows before `split`, if they are enough."""
    early = record.without(slice(split, None))
    rows, needed = _usable_rows(early, final.plant.order, 0)
    if rows < needed or np.count_nonzero(record.age[split:] >= 20) < 8:
        return None
    return repeat(final, early, plan)


def _spread(model: Estimate, record: Record, rng: np.random.Generator) -> Spread:
    if model.predictor is not None:
        return Spread.of(model.predictor.trial, rng).mapped(plant_of)
    return Spread.of(Trial.start(model.plant, record), rng)


def _widened(residuals: Residuals, outputs: Scales, inputs: Scales) -> Residuals:
    """The tests with a place for every channel: a constant one correlates with nothing."""
    rows, columns = np.eye(len(outputs.kept))[:, outputs.kept], np.eye(len(inputs.kept))[inputs.kept]
    return Residuals(
        residuals.autocorrelation @ rows.T,
        rows @ residuals.input_correlation @ columns,
        residuals.bound,
        rows @ residuals.whiteness_p_value + ~outputs.kept,
        rows @ residuals.input_p_value @ columns + ~np.outer(outputs.kept, inputs.kept),
    )


def _initial_states(system: StateSpace, record: Record, series: Series, stable: bool) -> Array:
    """The state at each experiment's first usable row. A model that does not settle follows only the opening rows."""
    opening = record.where(record.age < (SEARCH_ROWS if stable else 3 * system.order + 20))
    firsts = np.searchsorted(opening.rows[opening.bounds[:-1]], [experiment.start for experiment in series.experiments])
    return free_run(system, opening).starts.take(firsts, axis=0, mode="clip")


def _continuous(core: StateSpace, delays: Indices, sample_time: float | None) -> Continuous | None:
    if sample_time is None:
        return None
    try:
        system = core.continuous(sample_time)
    except DataError:
        return None
    return Continuous(system, delays * sample_time, StateSpace.linear(system.A, system.B, system.C).poles()[::-1])
