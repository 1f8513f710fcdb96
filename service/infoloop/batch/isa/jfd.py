"""The ARX-IPA paper's baseline: joint f-decorrelation (Szabo and Lorincz, ICARN 2006)."""

from collections.abc import Sequence

import numpy as np

from infoloop.batch.isa.grouping import Groups, swap_groups
from infoloop.batch.isa.marginals import Singles


def jfd_groups(y: Singles, dims: Sequence[int]) -> Groups:
    """Group ICA components y (d, T) by greedy swaps that lower `sum_f |cov(f(y))|^2` outside the diagonal blocks.

    The functions f are cos(y) and cos(2 y).
    """
    affinity = sum(np.atleast_2d(np.cov(np.cos(frequency * y))) ** 2 for frequency in (1, 2))
    return swap_groups(affinity * (1 - np.eye(len(y))), dims, np.arange(len(y)))
