"""The warnings of a separation."""

from collections.abc import Iterable, Iterator

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.isa.dependence import Dependence
from infoloop.batch.isa.grouping import Groups, significance
from infoloop.batch.isa.innovations import Innovations
from infoloop.batch.regression import lagged_products
from infoloop.batch.series import Series
from infoloop.notices import Notice, listed

NOT_CONVERGED = Notice("not_converged", "the refinement was still moving when it stopped: more rows would steady it")
NO_DYNAMICS = Notice(
    "no_dynamics",
    "the outputs separate better than what their past fails to predict, so they were taken as a mixture of waveforms, "
    "with ar_order 0; give ar_order to fit dynamics all the same",
)
EXACT_WAVEFORM = Notice(
    "exact_waveform",
    "the outputs hold a waveform that its own past predicts exactly, so a little noise was added to stand in for its "
    "source; read that group's hidden states and projection, not its source",
)

_STABLE = 0.5
_LEFT_BEHIND = 0.1


def data_notices(series: Series, innovations: Innovations, glitches: Indices) -> Iterator[Notice]:
    """What is amiss with the channels and rows."""
    yield from series.constant_notices()
    outputs, lags = np.array(series.output_names), innovations.lags
    if (predicted := ~innovations.live & ~series.constant_outputs).any():
        yield Notice(
            "rank_deficient",
            f"the past predicts {listed(outputs[predicted])} to ten digits or more, so only {innovations.rank} "
            "sources show: for a mixture of waveforms, without dynamics, give ar_order 0",
        )
    if innovations.rank < innovations.live.sum():
        yield Notice(
            "rank_deficient",
            f"outputs {listed(outputs[innovations.dependent])} are linearly dependent, so the {len(outputs)} outputs "
            f"hold only {innovations.rank} sources; those are returned",
        )
    if lags.is_input.any():
        unused = np.isin(np.flatnonzero(lags.is_input), innovations.unused).reshape(lags.input_order, -1).any(0)
        if (unused := unused & ~series.constant_inputs).any():
            yield Notice(
                "poor_excitation",
                f"input {listed(np.array(series.input_names)[unused])} follows from the other signals or its own "
                "past, so F and B are not unique: vary it independently",
            )
    if len(glitches):
        yield Notice(
            "outliers",
            f"rows that lie far outside the rest and fit no one source were left out, {len(glitches)} in all: "
            f"{listed(glitches)}",
        )
    if lags.ar_order and _correlated(innovations):
        yield Notice(
            "correlated_residuals",
            f"ar_order {lags.ar_order} leaves innovations that their own past predicts, so F and B are biased: "
            "raise the orders, or leave them out",
        )


def group_notices(
    groups: Groups, gaussian: Mask, dependence: Dependence, stability: Iterable[float]
) -> Iterator[Notice]:
    """How far the groups can be trusted."""
    if gaussian.sum() > 1:
        yield Notice(
            "gaussian_sources",
            f"sources {listed(np.flatnonzero(gaussian))} cannot be told from Gaussian noise, so only their joint "
            "subspace has meaning, not its axes; more rows may reveal some structure",
        )
    if len(groups) == 1 and not gaussian.any() and len(gaussian) > 1:
        yield Notice("single_subspace", "all the sources depend on one another, so nothing was separated")
    if len(pairs := np.argwhere(np.triu(significance(dependence, groups)) > 2)):
        yield Notice(
            "dependent_subspaces",
            f"some groups still depend on each other ({listed(f'{a} and {b}' for a, b in pairs)}), as is usual in "
            "real recordings: see the dependence matrix, and check dims if you gave them",
        )
    if unstable := [index for index, share in enumerate(stability) if share < _STABLE]:
        yield Notice(
            "unstable_groups",
            f"the grouping is uncertain: under half of the resamples find group {listed(unstable)} again; record more "
            "rows, or give dims",
        )


def coupling_notices(left_behind: Array) -> Iterator[Notice]:
    """Which groups' projections are not the whole of their sources."""
    if len(coupled := np.flatnonzero(left_behind > _LEFT_BEHIND)):
        yield Notice(
            "coupled_states",
            f"the projection of group {listed(coupled)} cannot be trusted: its hidden states move with other groups', "
            "through delays between the sensors, the plant's dynamics or a shared input, so subtracting it does not "
            "remove that source alone",
        )


def _correlated(innovations: Innovations) -> bool:
    """A portmanteau test on the innovations, clipped so that a few spikes cannot decide it."""
    values = innovations.white[:, :16384].clip(-2, 2)
    values -= values.mean(1, keepdims=True)
    size, samples = values.shape
    squares = (lagged_products(values.T, range(1, 7)) / samples) ** 2
    chance = squares.size / samples
    return bool(squares.sum() > 2 * chance + 40 / samples + 0.003 * size)
