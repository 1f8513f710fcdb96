"""Stepwise selection of a chain: take the neighbour with the least held-out error, until none gains its price."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from infoloop.arrays import Indices
from infoloop.batch.nonlinear import moves, starts
from infoloop.batch.nonlinear.running import initial_state
from infoloop.batch.nonlinear.trial import FOLDS, Data, Trial
from infoloop.batch.numerics.criteria import Criterion
from infoloop.systems.state_space import StateSpace

_ROUNDS = 20
_FINALISTS = 5
# On a log this short, more steps are cheap, and a few would rank the neighbours poorly.
_SHORT = 2000
# Scores are logarithms of squared errors. A step must gain the first of these, and the whole search the second.
_STEP, _CLEARLY = 0.005, 0.1
# A start that is this far behind the best one is not followed.
_BEHIND = 1.0
# By this much the whole search must lower `Trial.evidence`.
_MARGIN = 10.0
# Up to this many rows times parameters, the search goes on over all the rows.
_SMALL = 300_000


@dataclass(frozen=True)
class Search:
    """One output's data, and what the linear fit says of it."""

    data: Data
    plant: StateSpace
    delay: Indices
    least_delay: list[int]
    """0 for an input that may act within its own row, otherwise 1."""
    standstill: float
    """The output that the user calls 0."""
    progress: Callable[[float], None]

    def run(self) -> Trial | None:
        """The best chain, unless a linear one is about as good."""
        linear, firsts = self._openings()
        if firsts[0].chain.integrates:
            linear, firsts = _by_changes(linear).polished(20), [_by_changes(firsts[0]).polished(20)]
        firsts = [trial for trial in firsts if trial.score < min(firsts[0].score + _BEHIND, linear.score + _CLEARLY)]
        ends = np.linspace(0.3, 0.8, len(firsts) + 1)
        found = [self._descend(trial, self._neighbours, *ends[k : k + 2]) for k, trial in enumerate(firsts)]
        best = min([linear, *found], key=lambda trial: trial.score)
        if not (best.chain.elements and best.score < linear.score - _CLEARLY):
            return None
        evidence = min(trial.evidence("bic") for trial in (*firsts, *found) if trial.chain.elements)
        return best if evidence < linear.evidence("bic") - _MARGIN else None

    def drags(self) -> bool:
        """Whether friction halves the error of an integrator. A position's rounding can hide it from the score test."""
        scores = [
            _by_changes(trial).polished(5).score for trial in starts.integrating((self.delay + 1).tolist(), self.data)
        ]
        return len(scores) == 2 and scores[1] < scores[0] - np.log(4)

    def refined(self, trial: Trial, data: Data) -> Trial:
        """Carry a chain over to more rows. There a small one is searched on from, and a large one gets finer curves."""
        states = np.array([initial_state(trial.chain, stretch.u, stretch.x, trial.variance**0.5) for stretch in data])
        best = Trial(trial.chain, data, states)
        best = (_by_changes(best) if best.chain.integrates else best).polished(8)
        if best.rows * len(best.chain.theta) < _SMALL:
            return self._descend(best.polished(40), self._neighbours, 0.8, 1.0)
        for finer in moves.finer_curves(best):
            best = min(best, finer.polished(8, rival=best.cost), key=lambda each: each.cost + each.price)
        return moves.with_breakaway(best)

    def _openings(self) -> tuple[Trial, list[Trial]]:
        """The best linear chain, and the best chains with one element that each kind of start leads to."""
        choices = sorted({tuple((self.delay + 1).tolist()), (1,) * len(self.delay)})
        singles, doubles = ([starts.lags(order, delays, self.data) for delays in choices] for order in (1, 2))
        summed = [trial for delays in choices for trial in starts.integrating(delays, self.data)]
        single = min(singles, key=lambda trial: trial.cost)
        small = _winner([*singles, *doubles, *(trial for trial in summed if not trial.chain.elements)])
        linear = _winner([small, *starts.from_linear(self.plant, self.delay, self.data)])
        linear = self._descend(linear, lambda trial: moves.other_dynamics(trial, self.least_delay), 0.0, 0.2)
        leaps = [*starts.with_friction(single, self.standstill), *starts.sandwiches(linear)]
        leaps += [trial for trial in summed if trial.chain.elements]
        cascades = [*starts.cascades(single)]
        leaps += map(starts.with_inner_curve, cascades)
        bases = [
            linear,
            *cascades,
            *([small] if len(small.chain.theta) < len(linear.chain.theta) else []),
        ]
        groups = [[trial.polished(10) for trial in leaps], *([*moves.new_elements(base)] for base in bases)]
        return linear, sorted([_winner(group) for group in groups if group] or [linear], key=lambda trial: trial.score)

    def _neighbours(self, trial: Trial) -> Iterator[Trial]:
        yield from moves.new_elements(trial)
        yield from moves.other_elements(trial)
        yield from moves.other_sides(trial)
        yield from moves.other_dynamics(trial, self.least_delay)

    def _descend(self, best: Trial, neighbours: Callable[[Trial], Iterable[Trial]], start: float, end: float) -> Trial:
        for step in range(_ROUNDS):
            self.progress(end - (end - start) * 0.8**step)
            found = _winner(neighbours(best), best)
            if not found.score < best.score - _STEP:
                break
            best = found
        return best


def _by_changes(trial: Trial) -> Trial:
    """An integrator's errors add up, and to fit their sum would be to fit one draw of a random walk."""
    return trial.with_span(trial.rows // FOLDS)


def _winner(trials: Iterable[Trial], holder: Trial | None = None) -> Trial:
    """A few steps rank the trials, and the first few are fitted in full."""
    ranked: list[Trial] = []
    for trial in trials:
        trial = trial.polished(10 if trial.rows < _SHORT else 3)
        ranked = sorted([*ranked, trial], key=lambda each: each.cost + each.price)[:_FINALISTS]
    best = holder or ranked.pop(0).polished(40)
    for trial in ranked:
        trial = trial.polished(40, rival=best.score - trial.price)
        if trial.cost + trial.price < best.score and trial.score < best.score and _is_earned(trial, holder):
            best = trial
    return best


def _is_earned(trial: Trial, holder: Trial | None) -> bool:
    """A new element, and all the more a finer curve, must also explain more than a disturbance could."""
    if holder is None or trial.chain.freedom <= holder.chain.freedom:
        return True
    criterion: Criterion = "aic" if trial.chain.elements > holder.chain.elements else "bic"
    return trial.evidence(criterion) < holder.evidence(criterion)
