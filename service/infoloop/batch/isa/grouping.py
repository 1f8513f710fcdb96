"""Gather components into subspaces by their dependence."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.isa.dependence import Dependence

Groups = list[list[int]]

MAX_SIZE = 8
"""The largest subspace that is looked for when the sizes are unknown."""

_WEAK = 0.1  # dependence below this may be the background of a real recording
_STEP_DOWN = 3.0


def find_groups(dependence: Dependence) -> Groups:
    """Group by average linkage, for as long as the dependence is significant.

    In a real recording nearly everything is significantly dependent, and one cluster swallows the rest. Such a cluster,
    and any among waveforms, is formed again, refusing each weak link that is also much weaker than those within the
    groups that it would join.
    """
    size = len(dependence.matrix)
    groups = []
    for cluster in clusters(dependence):
        swollen = dependence.slow or len(cluster) > min(MAX_SIZE, max(4, size // 2))
        groups += _link(dependence, cluster, strict=True) if swollen else [cluster]
    return groups


def clusters(dependence: Dependence) -> Groups:
    """The sets of components that are significantly dependent, however large."""
    return _link(dependence, list(range(len(dependence.matrix))), strict=False)


def significance(dependence: Dependence, groups: Groups) -> Array:
    """The mean dependence between each two groups, over the most that chance would give."""
    share = np.zeros((len(groups), len(dependence.matrix)))
    for row, group in zip(share, groups, strict=True):
        row[group] = 1 / len(group)
    sizes = np.array([len(group) for group in groups])
    ratio = share @ dependence.matrix @ share.T / _chance(share @ dependence.noise @ share.T, np.outer(sizes, sizes))
    np.fill_diagonal(ratio, 0)
    return ratio


def _chance(noise: Array, pairs: Indices | int) -> Array:
    """A bound on the mean dependence of this many independent pairs."""
    return noise * (0.5 + 6 / np.sqrt(pairs))


def _link(dependence: Dependence, members: list[int], *, strict: bool) -> Groups:
    """The largest clusters whose last link is significant. Many faint links can add up to one that is."""
    block = np.ix_(members, members)
    mean, noise = dependence.matrix[block], dependence.noise[block]
    clusters = [[member] for member in members]
    accepted = [[cluster] for cluster in clusters]
    sizes, cohesion = np.ones(len(members), np.int64), np.zeros(len(members))
    for _ in members[1:]:  # each turn joins two clusters
        links = mean
        if strict:
            weakest = np.minimum(_WEAK, np.maximum.outer(cohesion, cohesion) / _STEP_DOWN)
            links = mean * (mean > weakest) * (np.add.outer(sizes, sizes) <= MAX_SIZE)
        a, b = divmod(int(links.argmax()), len(members))
        if not links[a, b] > 0:
            break
        clusters[a] = sorted(clusters[a] + clusters[b])
        # A link far weaker than those inside may be no more than the error of ICA, so it needs more evidence.
        doubt = 4 if not dependence.refined and mean[a, b] < cohesion[[a, b]].max() / 12 else 1
        significant = mean[a, b] > doubt * _chance(noise[a, b], sizes[a] * sizes[b])
        accepted[a], accepted[b] = [clusters[a]] if significant else accepted[a] + accepted[b], []
        cohesion[a] = mean[a, b]
        for matrix in (mean, noise):
            matrix[a] = matrix[:, a] = (sizes[a] * matrix[a] + sizes[b] * matrix[b]) / (sizes[a] + sizes[b])
        mean[a, a] = mean[b] = mean[:, b] = 0
        sizes[a] += sizes[b]
    return [group for groups in accepted for group in groups]


def fit_groups(affinity: Array, dims: Sequence[int], natural: Groups, rng: np.random.Generator) -> Groups:
    """Groups of the given sizes that hold the most affinity (d, d), starting from the `natural` groups."""
    packed: Groups = [[] for _ in dims]
    room = np.array(dims)
    for group in sorted(natural, key=len, reverse=True):
        for _ in dims:  # each turn places the rest of the group, or fills one place
            fitting = np.flatnonzero(room >= len(group))
            place = fitting[room[fitting].argmin()] if len(fitting) else room.argmax()
            taken, group = group[: room[place]], group[room[place] :]
            packed[place] += taken
            room[place] -= len(taken)
    if sorted(map(len, natural)) == sorted(dims):
        return packed
    starts = [np.concatenate(packed), *(rng.permutation(len(affinity)) for _ in range(20))]
    found = [swap_groups(affinity, dims, start) for start in starts]
    return max(found, key=lambda groups: sum(affinity[np.ix_(group, group)].sum() for group in groups))


def swap_groups(affinity: Array, dims: Sequence[int], order: Indices) -> Groups:
    """Cut `order` into groups of these sizes, then swap components while that brings more affinity inside groups.

    Only a symmetric affinity makes each swap a true gain, so that none is undone. Rounding alone can spoil that.
    """
    affinity = (affinity + affinity.T) / 2
    labels = np.empty(len(order), int)
    labels[order] = np.repeat(np.arange(len(dims)), dims)
    for _ in range(affinity.size):  # about d swaps are enough
        pull = affinity @ np.equal.outer(labels, labels)
        move = pull - pull.diagonal()[:, None]
        gain = np.where(np.equal.outer(labels, labels), 0, move + move.T - 2 * affinity)
        if not gain.max() > 1e-12:
            break
        pair = list(divmod(int(gain.argmax()), len(labels)))
        labels[pair] = labels[pair[::-1]]
    return [np.flatnonzero(labels == label).tolist() for label in range(len(dims))]


def consecutive(groups: Groups) -> Groups:
    """The same groups once the components are put in their order."""
    return [list(range(end - len(group), end)) for group, end in zip(groups, accumulate(map(len, groups)), strict=True)]


def same_group(groups: Groups) -> Mask:
    """Whether each two components share a group."""
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])[np.argsort(np.concatenate(groups))]
    return np.equal.outer(labels, labels)
