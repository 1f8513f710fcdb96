"""From environments to controls: the closed form where it holds, and otherwise the search."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.special import chdtri

from infoloop.arrays import Array
from infoloop.batch.lti_ica import labels
from infoloop.batch.lti_ica.confounding import Confounding, find_confounding
from infoloop.batch.lti_ica.diagnostics import (
    confounding_notices,
    diagnose_system,
    environment_to_add,
    serial_correlation,
    system_notices,
)
from infoloop.batch.lti_ica.direct import fit_directly
from infoloop.batch.lti_ica.model import Fit, Model
from infoloop.batch.lti_ica.records import Environment, Records, as_records
from infoloop.batch.lti_ica.result import LtiIcaResult
from infoloop.batch.lti_ica.search import MAX_NOISY_SIZE, Search
from infoloop.batch.lti_ica.smoother import Smoothed, smooth
from infoloop.notices import DataError, Notice
from infoloop.systems.environments import variability
from infoloop.systems.state_space import StateSpace, ho_kalman, powers

_MARKOV_LAGS = 50
# Known values may cost this many nats a row beyond chance: a variance that is off by 9%, or a mean by 0.06 deviations.
_TOLERATED = 0.002


def lti_ica(
    environments: Sequence[Environment],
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
    records = as_records(environments, n_inputs, output_names, input_names)
    if order is not None and order < (records.n_inputs or 1):
        raise DataError("bad_shape", f"order {order} is too low: each input needs a state of its own")
    report, steps = progress or (lambda fraction: None), count(1)
    solution = _solve_directly(records) if order in (None, records.n_outputs) else None
    if solution is None:
        search = Search(records, order, seed, tick=lambda: report(1 - 8 / (8 + next(steps))))
        solution = _solve_by_search(records, search)
    result = _as_result(solution, records)
    report(1.0)
    return result


@dataclass(frozen=True)
class _Solution:
    fit: Fit
    smoothed: Smoothed
    confounding: Confounding
    correlation: tuple[float, float]
    """Of the innovations: see `serial_correlation`."""
    contradicted: bool = False
    """Whether the data reject the known means and variances, which then serve only as labels."""

    @classmethod
    def of(cls, fit: Fit, records: Records) -> "_Solution":
        """Smooth with every mean free, and label the controls."""
        fit = labels.by_convention(fit, records.rows)
        smoothed = smooth(fit.model, records, np.full_like(fit.model.variances, np.nan))
        if records.informed:
            fit, order, factors = labels.by_knowledge(fit, smoothed.means, records)
            smoothed = smoothed.relabelled(order, factors)
        return cls(fit, smoothed, find_confounding(fit, records), serial_correlation(smoothed.innovations))


def _solve_directly(records: Records) -> _Solution | None:
    """The noise-free solution, unless the data refute it or the search can make more of the known values."""
    if (fit := fit_directly(records)) is None:
        return None
    solution = _Solution.of(fit, records)
    if solution.correlation[0] < 1e-4:
        return None
    if not records.informed:
        return solution
    model, means = solution.fit.model, solution.smoothed.means
    contradicted = labels.cost_of_knowledge(model, means, records) > _allowance(records)
    resolvable = solution.confounding.groups and labels.unmixed_by_means(model, means, records)
    if (contradicted or resolvable) and records.n_outputs <= MAX_NOISY_SIZE:
        return None
    if contradicted:
        return replace(solution, contradicted=True)
    return replace(solution, fit=replace(solution.fit, model=labels.with_known_variances(model, records)))


def _solve_by_search(records: Records, search: Search) -> _Solution:
    solution = _Solution.of(search.run(), records)
    if not records.informed:
        return solution
    free = solution.fit.model
    unmixed = labels.unmixed_by_means(free, solution.smoothed.means, records)
    starts = [labels.with_known_variances(model, records) for model in (free, unmixed) if model]
    model, loss = search.constrain(free, starts)
    if not loss < _allowance(records):
        return replace(solution, contradicted=True)
    smoothed = smooth(model, records, records.means - records.mean_level)
    confounding = Confounding.none(model.n_inputs) if unmixed else solution.confounding
    return _Solution(
        replace(solution.fit, model=model), smoothed, confounding, serial_correlation(smoothed.innovations)
    )


def _allowance(records: Records) -> float:
    """The nats that known values may cost before they count as contradicted."""
    stated = np.isfinite(records.means).sum() + np.isfinite(records.variances).sum()
    return chdtri(stated, 1e-6) / 2 + _TOLERATED * records.rows.sum()


def _as_result(solution: _Solution, records: Records) -> LtiIcaResult:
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
    exact = ~np.isnan(records.variances) & (not solution.contradicted) if records.informed else False
    diagnostics, to_add = diagnose_system(model, horizon), environment_to_add(model.variances)
    names = records.input_names or [f"u{index}" for index in range(model.n_inputs)]
    warnings = (
        *confounding_notices(confounding, names, model.variances, to_add, counted=records.n_inputs is None),
        *system_notices(diagnostics),
        *_fit_notices(solution),
    )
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
        warnings=warnings,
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
    """A, B, C and the process root in Ho and Kalman's balanced coordinates, if the Markov parameters show every state."""
    unit = np.sqrt(model.variances.mean(axis=0))
    balanced = ho_kalman(model.rescaled(1 / unit).system.markov(horizon + 1), tolerance=1e-7)
    if balanced.order != model.order:
        return model.A, model.B, model.C, model.process_root
    new, old = (np.hstack(list(powers(each.A.T, each.C.T, horizon))).T for each in (balanced, model.system))
    return balanced.A, balanced.B / unit, balanced.C, np.linalg.lstsq(new, old @ model.process_root)[0]


def _fit_notices(solution: _Solution) -> Iterator[Notice]:
    chance, largest = solution.correlation
    if chance < 1e-6 and largest > 0.03:
        yield Notice(
            "correlated_residuals",
            f"the prediction errors are correlated in time, by up to {largest:.2f}: the inputs may not be white, or "
            "the system not linear; otherwise raise the order or n_inputs",
        )
    if solution.contradicted:
        yield Notice(
            "contradicted_environments",
            "the data contradict the given means or variances, so these set only the controls' order and scale: "
            "check that each belongs to its environment, and that the variances are not standard deviations",
        )
    if not solution.fit.converged:
        yield Notice("not_converged", "the likelihood was still rising at the last step: try a lower order or n_inputs")
