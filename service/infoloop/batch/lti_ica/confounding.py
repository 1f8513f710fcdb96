"""Which inputs the data cannot tell apart.

Two inputs can be mixed at no cost in likelihood when their variances are proportional across the environments, or,
since process noise can take up a constant, when the changes of their variances are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtri

from infoloop.arrays import Array, Mask
from infoloop.batch.lti_ica.model import Fit
from infoloop.batch.lti_ica.records import Records
from infoloop.systems.environments import separation

# Significance levels at which a pair's variances count as perhaps proportional, and as clearly so.
_PERHAPS, _CLEARLY = 1e-4, 0.02
# With standard errors this many times those of noise-free data, it may be the noise that hides a difference.
_NOISY = 2.5


@dataclass(frozen=True)
class Confounding:
    groups: tuple[tuple[int, ...], ...]
    arbitrary: Mask
    """The inputs that are confounded by the environments themselves, and not merely by noise."""

    @classmethod
    def none(cls, n_inputs: int) -> "Confounding":
        return cls((), np.zeros(n_inputs, bool))


def find_confounding(fit: Fit, records: Records, deviations: Sequence[Array]) -> Confounding:
    """Test each pair of inputs. The fit turns a confounded pair to its most different, which doubles the freedom."""
    n_environments, n_inputs = fit.model.variances.shape
    profile = linalg.helmert(n_environments) if fit.model.process_root.size else np.eye(n_environments)
    statistics = np.full((n_inputs, n_inputs), np.inf)
    for i, j in combinations(range(n_inputs), 2):
        statistics[i, j] = statistics[j, i] = _disproportion(fit, [i, j], profile) if len(profile) > 1 else 0.0
    tails = _tail_weight(deviations)
    statistics /= np.add.outer(tails, tails) / 2
    freedom = max(2 * (len(profile) - 1), 1)
    precise = np.all(fit.relative_error <= _NOISY * np.sqrt(2 / records.rows)[:, None], axis=0) | (len(profile) < 2)
    clear = (statistics < chdtri(freedom, _CLEARLY)) & np.outer(precise, precise)
    if records.variances.size and not np.isnan(records.variances).any():
        clear |= (separation(records.variances) < 1e-9) & ~np.eye(n_inputs, dtype=bool)
    count, labels = connected_components(clear | (statistics < chdtri(freedom, _PERHAPS)), directed=False)
    groups = (tuple(np.flatnonzero(labels == label).tolist()) for label in range(count))
    return Confounding(tuple(group for group in groups if len(group) > 1), np.isin(labels, labels[clear.any(axis=0)]))


def _tail_weight(deviations: Sequence[Array]) -> Array:
    """How many times more each control's sample variance varies than a Gaussian's, and at least 1."""
    samples = (part[:: len(part) // 4000 + 1] for part in deviations)
    squares = ((part / np.maximum(np.abs(part).max(axis=0), 1e-300)) ** 2 for part in samples)
    kurtosis = [
        len(part) * np.einsum("ti,ti->i", part, part) / (np.einsum("ti->i", part) ** 2 + 1e-300) for part in squares
    ]
    return np.maximum((np.median(kurtosis, axis=0) - 1) / 2, 1.0)


def _disproportion(fit: Fit, pair: list[int], profile: Array) -> float:
    """Wald's statistic against the hypothesis that `profile @ variances` has one direction for both inputs."""
    variances, covariance = fit.model.variances[:, pair].T, fit.covariance[:, pair][..., pair]
    variances = variances / variances.mean(axis=1, keepdims=True)
    profiles = variances @ profile.T
    lengths = np.maximum(np.linalg.norm(profiles, axis=1, keepdims=True), 1e-12)
    lengths[1] *= -np.copysign(1, profiles[0] @ profiles[1])
    directions = profiles / lengths  # opposite under the hypothesis
    across = np.linalg.svd(np.diff(directions, axis=0))[2][1:]
    turning = np.eye(len(profile)) - directions[:, :, None] * directions[:, None, :]
    jacobian = np.moveaxis(across @ turning @ profile * (variances / lengths)[:, None], 0, 2).reshape(len(across), -1)
    departure = across @ directions.sum(axis=0)
    spread = jacobian @ covariance.reshape(variances.size, -1) @ jacobian.T
    return float(departure @ np.linalg.lstsq(spread, departure)[0])
