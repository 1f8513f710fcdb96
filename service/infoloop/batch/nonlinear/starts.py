"""Where the search starts: linear chains, and the structures that no small step from them would reach."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
from scipy.signal import lfilter

from infoloop.arrays import Array, Indices
from infoloop.batch.nonlinear.blocks import Block, Curve, Denominator, Friction, Integrator, Numerator, Offset
from infoloop.batch.nonlinear.chain import Chain
from infoloop.batch.nonlinear.moves import MOST_POLES, factors, unit_lag, with_breakaway
from infoloop.batch.nonlinear.trial import Data, Stretch, Trial
from infoloop.batch.numerics.marquardt import solve
from infoloop.notices import DataError
from infoloop.systems.state_space import StateSpace, ho_kalman

_MARKOV_PARAMETERS = 200
_SPLITS = 3
_SPLIT_ROWS = 2000
_MOST_FACTORS = 9


def from_linear(plant: StateSpace, delay: Indices, data: Data) -> Iterator[Trial]:
    """The transfer functions of a stable plant with one output, or of its balanced truncations if it is large."""
    if plant.spectral_radius() >= 1:
        return
    if plant.order > MOST_POLES:
        for order in (MOST_POLES // 2, MOST_POLES):
            with suppress(DataError):
                yield from from_linear(ho_kalman(plant.markov(_MARKOV_PARAMETERS), order), delay, data)
        return
    a = np.atleast_1d(np.poly(np.linalg.eigvals(plant.A))).real
    branches = []
    for response, lag in zip(plant.markov(len(a))[:, 0].T, delay, strict=True):
        late = int(response[0] == 0 and len(a) > 1)
        branches.append([Numerator(np.convolve(a, response)[late : len(a)], int(lag) + late)])
    level = plant.output_offset - np.array([each.theta.sum() for (each,) in branches]) @ plant.input_offset / a.sum()
    yield Trial.of(Chain.of(branches, [Denominator(a[1:]), Offset(level)]), data)


def lags(order: int, delays: Sequence[int], data: Data) -> Trial:
    """`order` equal lags, of the time constant on a grid that fits best."""
    trials = []
    for constant in np.geomspace(1, max(len(stretch.x) for stretch in data) / 4, 6):
        a = np.poly([np.exp(-1 / constant)] * order).astype(np.float64)
        chain = Chain.of([[Numerator(np.zeros(1), lag)] for lag in delays], [Denominator(a[1:]), Offset(np.zeros(1))])
        trials.append(Trial(chain, data, np.zeros((len(data), order))).polished(1))
    return min(trials, key=lambda trial: trial.cost).polished(15)


def cascades(lag: Trial) -> Iterator[Trial]:
    """Two lags in a row, in both orders, so that each can have elements of its own."""
    core = lag.chain.core
    trials = (lag.spliced(core + 1, core + 1, *unit_lag(pole)).polished(20) for pole in (0.5, 0.9))
    best = min(trials, key=lambda trial: trial.cost)
    first, gain, second = best.chain.blocks[core : core + 3]
    ratio = (1 + first.theta[0]) / (1 + second.theta[0])
    swapped = best.chain.spliced(core, core + 3, second, gain.with_theta(gain.theta * ratio), first)
    theta = swapped.theta.copy()
    theta[: swapped.parameters[core].start] /= ratio
    yield from (best, Trial.of(swapped.with_theta(theta), lag.data))


def with_inner_curve(cascade: Trial) -> Trial:
    """For a plant whose linear model has no poles that could be shared out."""
    place = cascade.chain.core + 1
    return cascade.spliced(place, place, Curve.along(cascade.entering(place), 5))


def with_friction(lag: Trial, standstill: float) -> Iterator[Trial]:
    """From a single lag, for a speed that is 0 where the output is at `standstill`."""
    chain, speed = lag.chain, np.concatenate([stretch.x for stretch in lag.data]) - standstill
    if np.nanmin(np.abs(speed)) > 0.2 or (pole := -chain.blocks[chain.core].theta[0]) <= 0:
        return
    shift, trials = chain.blocks[-1].theta[0] - standstill, []
    for share in (0.1, 0.5):
        level = share * lag.entering(chain.core).std()
        bias = Offset(np.array([(1 + share) * (1 - pole) * shift]))
        branches = [[block.with_theta((1 + share) * block.theta)] for block in chain.blocks[: chain.core]]
        trunk = [bias, Friction(np.array([pole, level])), Offset(np.array([standstill]))]
        trials.append(Trial(Chain.of(branches, trunk), lag.data, lag.starts + shift).polished(10))
    yield with_breakaway(min(trials, key=lambda trial: trial.cost)).polished(10)


def integrating(delays: Sequence[int], data: Data) -> Iterator[Trial]:
    """A lag, without friction and with it, which is fitted to the output's changes and then summed."""
    changes = [np.diff(stretch.x, prepend=np.nan) for stretch in data]
    if np.isfinite(np.concatenate(changes)).sum() < 20 or not (scale := np.nanstd(np.concatenate(changes))) > 0:
        return
    rates = tuple(Stretch(stretch.u, change / scale) for stretch, change in zip(data, changes, strict=True))
    lag = lags(1, delays, rates)

    def summed(trial: Trial, *tail: Block) -> Trial:
        end = len(trial.chain.blocks)
        chain = trial.chain.spliced(end - 1, end, *tail, Integrator(), Offset(np.zeros(1)))
        return Trial(chain, data, np.pad(trial.starts, ((0, 0), (0, 1)))).restarted()

    yield summed(lag, lag.chain.blocks[-1], Numerator(np.array([scale]), pinned=True))
    for trial in with_friction(lag, 0.0):
        # Over a step, the position gains about the mean of the speeds at its two ends.
        last, mean = len(trial.chain.blocks) - 1, Numerator(np.array([0.6, 0.4]), pinned=True)
        trial = with_breakaway(trial.spliced(last, last, mean).polished(10)).polished(10)
        yield summed(trial.spliced(last, last + 1), mean.with_theta(scale * trial.chain.blocks[last].theta))


def sandwiches(linear: Trial) -> Iterator[Trial]:
    """Wiener-Hammerstein chains: the poles and zeros go before or after a curve (Sjoeberg and Schoukens, 2012).

    Each way to share them out is ranked by how much of the linear chain's error a cubic would explain.
    """
    if len(linear.chain.blocks) != 3 or linear.chain.blocks[1].states < 2:
        return
    numerator, denominator, offset = linear.chain.blocks
    assert isinstance(numerator, Numerator)
    if not (taps := np.trim_zeros(numerator.theta, "f")).size:
        return
    delay = numerator.delay + len(numerator.theta) - len(taps)
    poles, zeros = factors(np.append(1.0, denominator.theta)), factors(taps)
    while len(poles) + len(zeros) > _MOST_FACTORS and len(zeros) > 1:
        zeros = [np.convolve(zeros[0], zeros[1]), *zeros[2:]]
    k = int(np.argmax([len(stretch.x) for stretch in linear.data]))
    u, errors = linear.data[k].u[:_SPLIT_ROWS, 0], linear.errors[k][delay:_SPLIT_ROWS]
    settled, ranked = slice(len(errors) // 20, len(errors)), []
    for (a, c), (b, d) in product(_shares(poles), _shares(zeros)):
        if len(a) > 1 and len(c) > 1:
            z = lfilter(b, a, u - u[0])
            centred = (z - z.mean()) / z.std()
            powers = lfilter(d, c, [np.ones(len(z)), centred, centred * centred, centred * centred * centred])[
                :, settled
            ]
            left = errors[settled] - solve(powers @ powers.T, powers @ errors[settled]) @ powers
            ranked.append((left @ left, b / z.std(), a, d * taps[0] * z.std(), c))
    for _, b, a, d, c in sorted(ranked, key=lambda entry: entry[0])[:_SPLITS]:
        back = [Numerator(d, pinned=True), Denominator(c[1:]), offset]
        trial = Trial.of(Chain.of([[Numerator(b, delay)]], [Denominator(a[1:]), *back]), linear.data)
        yield trial.spliced(2, 2, Curve.along(trial.entering(2), 5 if len(a) + len(c) > 4 else 1))


def _shares(parts: list[Array]) -> list[tuple[Array, Array]]:
    """Every way to part factors into two products."""
    shares = [(np.ones(1), np.ones(1))]
    for factor in parts:
        shares = [pair for a, b in shares for pair in ((np.convolve(a, factor), b), (a, np.convolve(b, factor)))]
    return shares
