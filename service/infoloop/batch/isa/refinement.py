"""Refine the demixing and the dynamics together by maximum likelihood.

Whitening ties an orthogonal method to the sampling error of the covariance, and least squares wastes most of what a
non-Gaussian noise says about the dynamics. Newton's method on the likelihood, with estimated scores, does neither.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from infoloop.arrays import Array, Mask
from infoloop.batch.isa.grouping import Groups, same_group
from infoloop.batch.isa.innovations import Innovations, Separation
from infoloop.batch.isa.marginals import shuffled_runs
from infoloop.batch.isa.scores import BlockScore

_MAX_ITERATIONS = 15
_SMALL_STEP = 1e-4  # sources with no noise never reach a statistical floor
_SMALL_GAIN = 0.3  # a step's square, in units of its own sampling variance
_LONGEST_STEP = 0.3
HOOK = None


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
    rows = innovations.rows[shuffled_runs(len(innovations.rows), rng)]
    size, samples = innovations.rank, len(rows)
    scores = [None if gaussian[group].all() else BlockScore(len(group), samples) for group in groups]
    between = ~same_group(groups)
    y, psi = np.empty((2, size, samples))
    separation, damping, last = start, np.ones((size, 1)), None
    for iteration in range(_MAX_ITERATIONS):
        innovations.sources(separation, rows, y)
        information = np.eye(size)
        for group, score in zip(groups, scores, strict=True):
            block = slice(group[0], group[-1] + 1)
            if score:
                information[block, block] = score.estimate(y[block], psi[block])
            else:
                psi[block] = y[block]
        step, gains = newton_step(
            psi @ y.T / samples, innovations.correlations(psi, rows), information, groups, samples
        )
        for group in groups:
            if last is not None:
                overshot = np.vdot(step[group], last[group]) < -0.5 * np.vdot(last[group], last[group])
                damping[group] *= 0.5 if overshot else 1
        last = step
        step = damping * step
        step *= min(1, _LONGEST_STEP / np.linalg.norm(step, axis=1).max(initial=1e-300))
        moved = Separation(separation.demixing, separation.correction + step[:, size:])
        separation = moved.transformed(np.eye(size) + step[:, :size]).whitened(groups)
        progress(1 - 0.7 ** (iteration + 1))
        left = np.minimum(damping**2 * gains / _SMALL_GAIN, (step / _SMALL_STEP) ** 2)
        if HOOK:
            HOOK(separation, left[:, :size].sum() / max(between.sum(), 1), left[:, size:].mean(), damping, scores)
        if left[:, :size].sum() <= between.sum() and left[:, size:].mean() <= 1:
            break
    converged = iteration + 1 < _MAX_ITERATIONS or np.abs(step).max() < 3 / np.sqrt(samples)
    return Refinement(separation, tuple(score.family if score else "gaussian" for score in scores), bool(converged))


def newton_step(
    mixing: Array, dynamics: Array, information: Array, groups: Groups, samples: int
) -> tuple[Array, Array]:
    """The step `[E, C]` (d, d + m) for `y += E y - C q`, and each entry's square over its sampling variance.

    With `mixing` = E[psi y'], `dynamics` = E[psi q'] and the block-diagonal `information` J, it solves
    `J_a E_ab + E_ba' = -E[psi_a y_b']` for each two groups and `J_a C_a = E[psi_a q']`. Along the eigenvectors of J these
    are separate 2 x 2 systems, which a small ridge keeps regular for directions that are nearly Gaussian.
    """
    axes, strength = np.zeros_like(information), np.zeros(len(information))
    for group in groups:
        strength[group], axes[np.ix_(group, group)] = np.linalg.eigh(information[np.ix_(group, group)])
    strength = np.maximum(strength, 1) + 10 / samples
    gradient = axes.T @ mixing @ axes * ~same_group(groups)
    determinant = np.outer(strength, strength) - 1
    turn = (gradient.T - strength * gradient) / determinant
    correction = axes.T @ dynamics / strength[:, None]
    step = np.hstack([axes @ turn @ axes.T, axes @ correction])
    variance = np.hstack(
        [axes**2 @ (strength / determinant) @ axes.T**2, (axes**2 @ (1 / strength))[:, None] + 0 * correction]
    )
    return step, samples * step**2 / variance
