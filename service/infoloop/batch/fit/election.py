"""Which recipes simulate held-out rows well. The search is wide only where a first look leaves that in doubt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.recipes import Maker, Recipe, kinds, scouts
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.running import free_run, misfit
from infoloop.batch.fit.subspace import Moments

_FOLDS = 4
_ORDERS_OF_A_KIND = 3
_PATIENCE = 2
# The scouts settle it if their misfits are within this ratio of one another, and no polish brings one below this.
_AGREEMENT, _POLISH_PAYS = 1.15, 0.985


@dataclass(frozen=True, order=True)
class Candidate:
    """A recipe, with the error (T, Dx) of its models on the rows that each did not see. The better sorts first."""

    misfit: float
    recipe: Recipe = field(compare=False)
    error: Array = field(compare=False)


def shortlist(
    record: Record, horizons: Sequence[int], orders: Sequence[int], progress: Callable[[float], None]
) -> list[Candidate]:
    """The best few orders of each kind of recipe that was tried, the best first.

    Where the subspace routes agree and polishing gains nothing, more recipes would only give the same model again.
    """
    folds, (plain, polishing) = _Folds(record, horizons), scouts(horizons)
    ranked = [folds.best(kind, orders, patience=len(orders)) for kind in plain]
    leader, *_, last = sorted(candidates[0] for candidates in ranked)
    polished = [each for kind in polishing if (each := folds.judge(replace(kind, order=leader.recipe.order)))]
    if last.misfit > _AGREEMENT * leader.misfit or any(each.misfit < _POLISH_PAYS * leader.misfit for each in polished):
        others, polished = [kind for kind in kinds(horizons) if kind not in plain], []
        for done, kind in enumerate(others, 1):
            ranked.append(folds.best(kind, orders, _PATIENCE))
            progress(done / len(others))
    return sorted(candidate for candidates in (*ranked, polished) for candidate in candidates)


class _Folds:
    """Leaves out each block of a record in turn."""

    def __init__(self, record: Record, horizons: Sequence[int]) -> None:
        self._record = record
        self._blocks = [slice(k * len(record) // _FOLDS, (k + 1) * len(record) // _FOLDS) for k in range(_FOLDS)]
        moments = {horizon: Moments.of(record, 2 * horizon) for horizon in horizons}
        self._makers = [
            Maker(record.without(rows), {horizon: whole.without(record, rows) for horizon, whole in moments.items()})
            for rows in self._blocks
        ]

    def judge(self, recipe: Recipe) -> Candidate | None:
        """None if the recipe's horizon is too short for its order."""
        runs = []
        for maker, rows in zip(self._makers, self._blocks, strict=True):
            if (system := maker.make(recipe)) is None:
                return None
            runs.append(free_run(system, self._record).outputs[rows])
        error = self._record.x - np.vstack(runs)
        return Candidate(misfit(error), recipe, error)

    def best(self, kind: Recipe, orders: Sequence[int], patience: int) -> list[Candidate]:
        """Try rising orders until `patience` of them running bring nothing, and return the best few."""
        tried: list[Candidate] = []
        for order in orders:
            if (candidate := self.judge(replace(kind, order=order))) is None:
                break
            tried.append(candidate)
            if np.argmin([each.misfit for each in tried]) < len(tried) - patience:
                break
        return sorted(tried)[:_ORDERS_OF_A_KIND]
