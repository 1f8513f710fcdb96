"""What a set of components says about its own subspaces."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.isa.dependence import SEGMENTS, Correlations, Dependence
from infoloop.batch.isa.grouping import Groups, find_groups, fit_groups
from infoloop.batch.isa.marginals import Singles, non_gaussianity, shuffled_runs, spiky

_HALVES = 8
_SAMPLES = 16_000  # these show any dependence above 0.002, and more would cost time


class Structure:
    """The dependence among components y (d, T), which of them are Gaussian, and the groups that follow.

    Lone Gaussian components form one group, since no rotation tells them apart. With `dims` the groups have those
    sizes, in that order, and a last one holds any components that are left.
    """

    def __init__(
        self, y: Singles, dims: Sequence[int] | None, rng: np.random.Generator, *, refined: bool = False
    ) -> None:
        size = len(y)
        self._dims = dims if dims is None or sum(dims) == size else [*dims, size - sum(dims)]
        self._rng = rng
        some = y.take(np.sort(shuffled_runs(y.shape[1], rng)[:_SAMPLES]), axis=1)
        self._correlations = Correlations(some, refined=refined)
        self.spiky = spiky(some)
        self._joint = self._correlations.joint()
        self.dependence = self._dependence(slice(None))
        self.gaussian = np.zeros(size, bool)
        if lone := [group[0] for group in find_groups(self.dependence) if len(group) == 1]:
            # ICA has searched for the least Gaussian directions, so chance gives more the more of them there are.
            inflation = (self._correlations.inflation * (1 - np.eye(size)))[np.ix_(lone, lone)].max(1).clip(1)
            chance = (33 + 3.5 * len(lone)) * inflation
            self.gaussian[lone] = non_gaussianity(y[lone]) < chance
        self.groups = self._group(self.dependence)

    def stability(self, groups: Groups) -> Array:
        """For each group, the share of random halves of the data in which it is found again."""
        halves = (half for _ in range(_HALVES // 2) for half in self._rng.permutation(SEGMENTS).reshape(2, -1))
        found = [self._group(self._dependence(half)) for half in halves]
        return np.array([np.mean([sorted(group) in again for again in found]) for group in groups])

    def _dependence(self, segments: slice | Indices) -> Dependence:
        pairwise = self._correlations.dependence(segments)
        return replace(pairwise, matrix=pairwise.matrix + self._joint)

    def _group(self, dependence: Dependence) -> Groups:
        groups = find_groups(dependence)
        if block := [group[0] for group in groups if len(group) == 1 and self.gaussian[group[0]]]:
            groups = [*(group for group in groups if group[0] not in block), sorted(block)]
        if self._dims is None:
            return groups
        together = np.outer(self.gaussian, self.gaussian) & ~np.eye(len(self.gaussian), dtype=bool)
        fitted = fit_groups(dependence.matrix + 3 * together * dependence.noise, self._dims, groups, self._rng)
        return [sorted(group) for group in fitted]
