"""Which inputs the data cannot tell apart.

Two inputs can be mixed at no cost in likelihood when their variances are proportional across the environments, or,
since process noise can take up a constant, when the changes of their variances are.
"""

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


def find_confounding(fit: Fit, records: Records) -> Confounding:
    """Test each pair of inputs. The fit turns a confounded pair to its most different, which doubles the freedom."""
    n_environments, n_inputs = fit.model.variances.shape
    statistics = np.full((n_inputs, n_inputs), np.inf)
    for i, j in combinations(range(n_inputs), 2):
        statistics[i, j] = statistics[j, i] = _disproportion(fit, [i, j])
    freedom = max(2 * (n_environments - 1), 1)
    precise = np.all(fit.relative_error <= _NOISY * np.sqrt(2 / records.rows)[:, None], axis=0) | (n_environments == 1)
    clear = (statistics < chdtri(freedom, _CLEARLY)) & np.outer(precise, precise)
    if records.variances.size and not np.isnan(records.variances).any():
        clear |= (separation(records.variances) < 1e-9) & ~np.eye(n_inputs, dtype=bool)
    count, labels = connected_components(clear | (statistics < chdtri(freedom, _PERHAPS)), directed=False)
    groups = (tuple(np.flatnonzero(labels == label).tolist()) for label in range(count))
    return Confounding(tuple(group for group in groups if len(group) > 1), clear.any(axis=0))


def _disproportion(fit: Fit, pair: list[int]) -> float:
    """Wald's statistic against the hypothesis that the pair is confounded."""
    variances, covariance = fit.model.variances[:, pair], fit.covariance[:, pair][..., pair]
    variances = variances / variances.mean(axis=0)
    nuisance = np.ones((len(variances), 1))
    if fit.model.process_root.size:
        weights = 1 / np.sum((variances * fit.relative_error[:, pair]) ** 2, axis=1)
        changes = variances - np.average(variances, axis=0, weights=weights)
        across, along = np.linalg.eigh(changes.T * weights @ changes)[1].T
        departures, slopes = changes @ across, variances * across
        nuisance = np.column_stack([nuisance, changes @ along])
    else:
        departures, slopes = np.log(variances) @ [1, -1], np.tile([1.0, -1.0], (len(variances), 1))
    return _unexplained(departures, np.einsum("ei,eifj,fj->ef", slopes, covariance, slopes), nuisance)


def _unexplained(values: Array, covariance: Array, nuisance: Array) -> float:
    contrasts = linalg.null_space(nuisance.T)
    left = values @ contrasts
    return float(left @ np.linalg.lstsq(contrasts.T @ covariance @ contrasts, left)[0]) if len(left) else 0.0
