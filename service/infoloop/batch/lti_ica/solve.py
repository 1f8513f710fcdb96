"""The choice of a solution: the closed form where it holds, and otherwise the search."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from infoloop.batch.lti_ica import labels
from infoloop.batch.lti_ica.confounding import Confounding, find_confounding
from infoloop.batch.lti_ica.direct import direct_fits
from infoloop.batch.lti_ica.model import Fit
from infoloop.batch.lti_ica.records import Records
from infoloop.batch.lti_ica.search import MAX_NOISY_SIZE, SMALL, Search
from infoloop.batch.lti_ica.smoother import Smoothed, smooth
from infoloop.batch.lti_ica.whiteness import Whiteness

# Known values may cost this many nats a row beyond chance: a variance that is off by 9%, or a mean by 0.06 deviations.
_TOLERATED = 0.002
# The p-values of whiteness below which the closed form is refuted, and below which a cheap search gets a turn too.
_REFUTED, _DOUBTED = 1e-4, 0.05
_SLOW_POLE = 0.99


@dataclass(frozen=True)
class Solution:
    fit: Fit
    smoothed: Smoothed
    confounding: Confounding
    whiteness: Whiteness
    contradicted: bool = False
    """Whether the data reject the known means and variances, which then serve only as labels."""
    unsure_of_phase: tuple[int, ...] = ()
    overparameterised: bool = False

    @classmethod
    def of(cls, fit: Fit, records: Records) -> "Solution":
        """Smooth with every mean free, and label the controls."""
        fit = labels.by_convention(fit, records.rows)
        smoothed = smooth(fit.model, records, np.full_like(fit.model.variances, np.nan))
        if records.informed:
            fit, order, factors = labels.by_knowledge(fit, smoothed.means, records)
            smoothed = smoothed.relabelled(order, factors)
        return cls(
            fit, smoothed, find_confounding(fit, records, smoothed.deviations), Whiteness.of(smoothed.innovations)
        )


def solve(records: Records, order: int | None, seed: int, tick: Callable[[], None]) -> Solution:
    """The best solution, with `tick` called after each step of a search."""
    direct = _directly(records) if order in (None, records.n_outputs) else None
    if direct and (direct.whiteness.chance > _DOUBTED or records.n_outputs > SMALL):
        return direct

    search = Search.of(records, order, seed, tick)
    solution = Solution.of(search.run(), records)
    if direct and (solution.whiteness.chance < direct.whiteness.chance or _plain(solution, records)):
        return direct
    if solution.whiteness.chance < _REFUTED and np.abs(search.moments.poles).max() > _SLOW_POLE:
        held = replace(search, hold_dynamics=True)
        if (other := Solution.of(held.run(), records)).whiteness.excess < solution.whiteness.excess:
            search, solution = held, other
    if records.informed:
        solution = _constrained(solution, search)
    model = solution.fit.model
    return replace(
        solution, unsure_of_phase=search.unsure_of_phase(model), overparameterised=search.overparameterised(model)
    )


def _plain(solution: Solution, records: Records) -> bool:
    """Whether the search has found nothing that the closed form lacks."""
    return not solution.fit.model.noisy and solution.fit.model.order <= records.n_outputs


def _directly(records: Records) -> Solution | None:
    """The noise-free solution, unless the data refute it or the search can make more of the known values."""
    solutions = (Solution.of(fit, records) for fit in direct_fits(records))
    solution = next((solution for solution in solutions if solution.whiteness.chance > _REFUTED), None)
    if solution is None or not records.informed:
        return solution
    model, means = solution.fit.model, solution.smoothed.means
    contradicted = labels.cost_of_knowledge(model, means, records) > _allowance(records)
    resolvable = solution.confounding.groups and labels.unmixed_by_means(model, means, records)
    if (contradicted or resolvable) and records.n_outputs <= MAX_NOISY_SIZE:
        return None
    if contradicted:
        return replace(solution, contradicted=True)
    return replace(solution, fit=replace(solution.fit, model=labels.with_known_variances(model, records)))


def _constrained(solution: Solution, search: Search) -> Solution:
    """Fit again under the known means and variances, unless the data contradict them."""
    records, free = search.records, solution.fit.model
    unmixed = labels.unmixed_by_means(free, solution.smoothed.means, records)
    starts = [labels.with_known_variances(model, records) for model in (free, unmixed) if model]
    model, loss = search.constrain(free, starts)
    if not loss < _allowance(records):
        return replace(solution, contradicted=True)
    smoothed = smooth(model, records, records.means - records.mean_level)
    confounding = Confounding.none(model.n_inputs) if unmixed else solution.confounding
    return Solution(replace(solution.fit, model=model), smoothed, confounding, Whiteness.of(smoothed.innovations))


def _allowance(records: Records) -> float:
    """The nats that known values may cost before they count as contradicted."""
    stated = np.isfinite(records.means).sum() + np.isfinite(records.variances).sum()
    return chdtri(stated, 1e-6) / 2 + _TOLERATED * records.rows.sum()
