"""The entry point, and the way back to the user's units."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from infoloop.arrays import Array
from infoloop.batch.lti_ica.diagnostics import diagnose_system, environment_to_add, notices
from infoloop.batch.lti_ica.model import Model
from infoloop.batch.lti_ica.records import Environment, Records, as_records
from infoloop.batch.lti_ica.result import LtiIcaResult
from infoloop.batch.lti_ica.smoother import Smoothed
from infoloop.batch.lti_ica.solve import Solution, solve
from infoloop.notices import DataError
from infoloop.systems.environments import variability
from infoloop.systems.state_space import StateSpace, ho_kalman, powers

_MARKOV_LAGS = 50


def lti_ica(
    environments: Sequence[Environment | ArrayLike],
    n_inputs: int | None = None,
    *,
    order: int | None = None,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
    output_names: Sequence[str] | None = None,
    input_names: Sequence[str] | None = None,
) -> LtiIcaResult:
    """Identify a linear system and its hidden controls from its outputs alone, by maximum likelihood.

    The model is `s' = A s + B u + w`, `x = C s + offset + v`. The controls u are white and independent, with means and
    variances that differ by environment. Process noise w and sensor noise v are the same in all, and are modelled
    where the data show them. `n_inputs` and the number of states, `order`, come from the data unless given.

    Known means and variances fix the controls' order, scale and sign. Without them each control has unit variance, and
    its level is the one at which zero controls would give zero outputs.

    Raises `DataError`: `too_few_samples`, `constant_channel`, `rank_deficient`, `bad_shape`, `bad_value`, `too_large`.
    """
    wrapped = [each if isinstance(each, Environment) else Environment(each) for each in environments]
    records = as_records(wrapped, n_inputs, output_names, input_names)
    if order is not None and order < (records.n_inputs or 1):
        raise DataError("bad_shape", f"order {order} is too low: each input needs a state of its own")
    report, steps = progress or (lambda fraction: None), count(1)
    solution = solve(records, order, seed, tick=lambda: report(1 - 8 / (8 + next(steps))))
    result = _as_result(solution, records)
    report(1.0)
    return result


def _as_result(solution: Solution, records: Records) -> LtiIcaResult:
    model, smoothed, confounding = solution.fit.model, solution.smoothed, solution.confounding
    horizon = max(_MARKOV_LAGS, 2 * model.order + 2)
    level = _control_level(model, smoothed, records)
    A, B, C, process_root = _realised(model, horizon)
    system = replace(
        StateSpace.linear(A, B, records.scale[:, None] * C),
        input_offset=level,
        output_offset=records.centre + records.scale * smoothed.offset,
    )
    means, blanks = smoothed.means + level, np.where(confounding.arbitrary, np.nan, 0.0)
    revealed = sum(np.einsum("ti,ti->i", deviations, deviations) for deviations in smoothed.deviations)
    expected = np.array([len(deviations) for deviations in smoothed.deviations]) @ model.variances
    exact = records.stated & (not solution.contradicted) if records.informed else False
    diagnostics, to_add = diagnose_system(model, horizon), environment_to_add(model.variances)
    return LtiIcaResult(
        controls=tuple(part + (mean + blanks) for part, mean in zip(smoothed.deviations, means, strict=True)),
        state_space=system,
        markov_parameters=system.markov(horizon + 1)[1:],
        means=means + blanks,
        variances=model.variances,
        sensor_noise_variance=model.sensor_noise * records.scale**2,
        process_noise_covariance=process_root @ process_root.T,
        reliability=np.minimum(revealed / expected, 1.0),
        variability=variability(model.variances, np.where(exact, 0.0, solution.fit.relative_error)),
        system=diagnostics,
        confounded=confounding.groups,
        next_environment=to_add,
        warnings=tuple(notices(solution, records, diagnostics, to_add)),
    )


def _control_level(model: Model, smoothed: Smoothed, records: Records) -> Array:
    """The constant that the smoothed controls lack: from the known means, or else as if x had no offset."""
    if records.informed and (known := ~np.isnan(records.means[:, 0])).any():
        weights = records.rows[known, None] / model.variances[known]
        return np.average((records.means - smoothed.means)[known], axis=0, weights=weights)
    gain, unit = model.system.gain(), np.sqrt(model.variances.mean(axis=0))
    if gain is None:
        return np.zeros(model.n_inputs)
    return unit * np.linalg.lstsq(gain * unit, records.centre / records.scale + smoothed.offset)[0]


def _realised(model: Model, horizon: int) -> tuple[Array, Array, Array, Array]:
    """A, B, C and the process root in Ho and Kalman's coordinates, if the Markov parameters show every state."""
    unit = np.sqrt(model.variances.mean(axis=0))
    balanced = ho_kalman(model.rescaled(1 / unit).system.markov(horizon + 1), tolerance=1e-7)
    if balanced.order != model.order:
        return model.A, model.B, model.C, model.process_root
    new, old = (np.hstack(list(powers(each.A.T, each.C.T, horizon))).T for each in (balanced, model.system))
    return balanced.A, balanced.B / unit, balanced.C, np.linalg.lstsq(new, old @ model.process_root)[0]
