"""Refine the demixing and the dynamics together by maximum likelihood.

Whitening ties an orthogonal method to the sampling error of the covariance, and least squares wastes most of what a
non-Gaussian noise says about the dynamics. Newton's method on the likelihood, with estimated scores, does neither.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from infoloop.arrays import Array, Mask
from infoloop.batch.isa.grouping import Groups, consecutive, same_group
from infoloop.batch.isa.innovations import Innovations, Separation
from infoloop.batch.isa.marginals import shuffled_runs
from infoloop.batch.isa.scores import BlockScore

_MAX_ITERATIONS = 15
_SMALL_STEP = 1e-4  # sources with no noise never reach a statistical floor
_SMALL_GAIN = 0.3  # a step's square, in units of its own sampling variance
_LONGEST_STEP = 0.3
_LEFT = 0.3  # a generous guess of the error that a step leaves, as a share of that step


@dataclass(frozen=True)
class Refinement:
    """The refined separation, and the family of score model that each group ended with."""

    separation: Separation
    families: tuple[str, ...]
    converged: bool


def refine(
    innovations: Innovations,
    start: Separation,
    groups: Groups,
    gaussian: Mask,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> Refinement:
    """Alternate between estimating each group's score and a Newton step, until steps are lost in their own noise."""
    places = shuffled_runs(len(innovations.rows), rng)
    size, samples = innovations.rank, len(places)
    scores = [None if gaussian[group].all() else BlockScore(len(group), samples) for group in groups]
    permutation = np.eye(size)[np.concatenate(groups)]
    separation, groups = start.whitened(groups).transformed(permutation), consecutive(groups)
    blocks = [slice(group[0], group[-1] + 1) for group in groups]
    y, psi = np.empty((2, size, samples))
    damping, last = np.ones((size, 1)), np.zeros((size, size + start.correction.shape[1]))
    noise, error = rng.standard_normal((size, min(samples // 2, 4200))), np.full((size, 1), np.sqrt(size / samples) / 2)
    for iteration in range(_MAX_ITERATIONS):
        innovations.sources(separation, places, y)
        information = [
            score.estimate(y[block], psi[block], error[block] * noise[block])
            if score
            else _gaussian_score(y[block], psi[block])
            for block, score in zip(blocks, scores, strict=True)
        ]
        newton, variance = newton_step(psi @ y.T / samples, innovations.correlations(psi, places), information, samples)
        for block in blocks:
            if np.vdot(newton[block], last[block]) < -0.5 * np.vdot(last[block], last[block]):
                damping[block] /= 2  # the last step overshot
        last, step = newton, damping * newton
        step /= max(1, np.linalg.norm(step, axis=1).max() / _LONGEST_STEP)
        error = _LEFT * np.linalg.norm(step, axis=1, keepdims=True)
        moved = Separation(separation.demixing, separation.correction + step[:, size:])
        separation = moved.transformed(np.eye(size) + step[:, :size]).whitened(groups)
        progress(1 - 0.7 ** (iteration + 1))
        excess = step**2 / np.maximum(_SMALL_GAIN * variance, _SMALL_STEP**2)
        if converged := excess[:, :size].sum() <= (~same_group(groups)).sum() and excess[:, size:].mean() <= 1:
            break
    return Refinement(
        separation.transformed(permutation.T),
        tuple(score.family if score else "gaussian" for score in scores),
        bool(converged or np.abs(step).max() < 3 / np.sqrt(samples)),
    )


def newton_step(mixing: Array, dynamics: Array, information: list[Array], samples: int) -> tuple[Array, Array]:
    """The step `[E, C]` (d, d + m) for `y += E y - C q`, and the sampling variance of its entries.

    With `mixing` = E[psi y'], `dynamics` = E[psi q'] and each block's `information` J, it solves
    `J_a E_ab + E_ba' = -E[psi_a y_b']` for each two blocks, and `J_a C_a = E[psi_a q']`. Along the eigenvectors of J
    these are separate 2 x 2 systems, which a small ridge keeps regular for directions that are nearly Gaussian.
    """
    values, vectors = zip(*map(np.linalg.eigh, information), strict=True)
    axes, strength = block_diag(*vectors), np.maximum(np.concatenate(values), 1) + 10 / samples
    gradient = axes.T @ mixing @ axes * (1 - block_diag(*map(np.ones_like, information)))
    determinant = np.outer(strength, strength) - 1
    turn = (gradient.T - strength * gradient) / determinant
    step = np.hstack([turn @ axes.T, axes.T @ dynamics / strength[:, None]])
    variance = np.hstack([strength / determinant @ axes.T**2, np.ones_like(dynamics) / strength[:, None]])
    return axes @ step, axes**2 @ variance / samples


def _gaussian_score(y: Array, out: Array) -> Array:
    out[:] = y
    return np.eye(len(y))
