"""`check`: how well a finished model follows another log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, solve_discrete_are

from infoloop.batch.fit.elements import whole_runs
from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.evidence import HORIZON, Errors, compare
from infoloop.batch.fit.problem import repaired
from infoloop.batch.fit.record import Scales, as_record
from infoloop.batch.fit.result import Comparison, Scores, Stability
from infoloop.batch.fit.running import free_run
from infoloop.batch.nonlinear.model import NonlinearModel
from infoloop.batch.series import MIN_ROWS, as_series, too_few_rows
from infoloop.notices import DataError, Notice
from infoloop.systems.state_space import StateSpace

# A saved model does not say whether it integrates: it does if a pole is this near to 1.
_UNIT = 1e-6


@dataclass(frozen=True)
class CheckResult:
    """A model's fits on a log. Only its initial state was fitted to that log."""

    stability: Stability
    scores: Scores
    horizon: int
    bias: tuple[float | None, ...]
    """The mean of each output less that of its plotted curve, such as a change of ambient temperature leaves."""
    comparison: Comparison
    warnings: tuple[Notice, ...]


def check(
    model: StateSpace,
    x: Any,
    u: Any,
    *,
    nonlinear_model: NonlinearModel | None = None,
    stability: Stability | None = None,
    output_names: Sequence[str] | None = None,
    input_names: Sequence[str] | None = None,
) -> CheckResult:
    """Run a model along outputs `x` and inputs `u`, which are laid out as for `fit`.

    A stable model is simulated, and any other is judged by its predictions. By default the poles say which. With a
    `nonlinear_model`, the simulation is that of the whole model, and the predictions stay those of the linear one.

    Raises:
        DataError: The tables are malformed, or their channels are not the model's.
    """
    series = as_series(x, u, output_names=output_names, input_names=input_names)
    if (found := (series.x.shape[1], series.u.shape[1])) != model.D.shape:
        raise DataError("bad_shape", f"the log has {found} outputs and inputs, where the model has {model.D.shape}")
    series, repairs = repaired(series)
    outputs, inputs = (Scales.of_all(table) for table in (series.x, series.u))
    record = as_record(series, outputs, inputs)[0]
    if not len(record) or (rows := int(record.counts.min())) < MIN_ROWS:
        raise too_few_rows(rows if len(record) else 0, MIN_ROWS, "a check")
    C, D = (matrix / outputs.spread[:, None] for matrix in (model.C, model.D))
    offsets = (
        (model.input_offset - inputs.level) / inputs.spread,
        (model.output_offset - outputs.level) / outputs.spread,
    )
    plant, growth = (
        StateSpace(model.A, model.B * inputs.spread, C, D * inputs.spread, *offsets),
        model.spectral_radius() - 1,
    )
    stability = stability or ("unstable" if growth > _UNIT else "integrating" if growth > -_UNIT else "stable")
    estimate = Estimate(plant, np.zeros(found[1], dtype=np.int64), "subspace", stability)
    if growth > _UNIT:
        estimate = replace(estimate, predictor=_observer(plant))
    drawn = stability
    with np.errstate(all="ignore"):
        errors = Errors.of(estimate, record, record)
        if nonlinear_model is not None and growth <= _UNIT:
            left = record.x - outputs.standardise(whole_runs(nonlinear_model, record, outputs, inputs))
            bent = np.isin(np.arange(found[0]), [each.output for each in nonlinear_model.outputs])
            linear = record.x - free_run(plant, record).outputs
            errors, drawn = replace(errors, simulation=np.where(bent, left, linear)), "stable"
        bias = np.nanmean(errors.longest, axis=0) * outputs.spread
        return CheckResult(
            stability,
            errors.scores(record.x, outputs),
            HORIZON,
            tuple(float(each) if np.isfinite(each) else None for each in bias),
            compare(record, errors.longest, outputs, drawn, None),
            repairs,
        )


def _observer(plant: StateSpace) -> StateSpace:
    """The Kalman predictor from `[u, x]`, for noise on the inputs that is a tenth of that on the outputs."""
    A, B, C, D = plant.A, plant.B, plant.C, plant.D
    try:
        P = solve_discrete_are(A.T, C.T, 0.01 * B @ B.T + 1e-12 * np.eye(len(A)), np.eye(len(C)))
    except (LinAlgError, ValueError):
        raise DataError("bad_model", "the model has an unstable mode that its outputs do not show") from None
    K = np.linalg.solve(C @ P @ C.T + np.eye(len(C)), C @ P @ A.T).T
    drive, offsets = np.hstack([B - K @ D, K]), np.append(plant.input_offset, plant.output_offset)
    level = plant.output_offset - D @ plant.input_offset
    level -= C @ np.linalg.solve(np.eye(len(A)) - A + K @ C, drive @ offsets)
    return StateSpace(A - K @ C, drive, C, np.pad(D, ((0, 0), (0, len(C)))), np.zeros(len(offsets)), level)
