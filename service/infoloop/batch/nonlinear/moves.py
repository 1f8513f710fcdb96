"""The neighbours of a chain: those with an element more or less, a finer curve, or other dynamics."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.nonlinear.blocks import (
    FAR,
    Backlash,
    Block,
    Curve,
    DeadBand,
    Denominator,
    Feedback,
    Friction,
    Integrator,
    Limit,
    Numerator,
    Saturation,
)
from infoloop.batch.nonlinear.chain import TRUNK
from infoloop.batch.nonlinear.trial import Trial

MOST_POLES = 8
_MOST_TAPS = 12
_FINER = {1: (2, 5), 2: (3, 5, 9), 3: (5, 9), 5: (9, 17), 9: (17,), 17: (33,), 33: ()}
_COARSER = {1: (), 2: (1,), 3: (2,), 5: (2, 3), 9: (5,), 17: (9,), 33: (17,)}
BREAKAWAYS = np.arange(1.0, 2.001, 0.02)


def new_elements(trial: Trial) -> Iterator[Trial]:
    """An element more, or one in the place of another."""
    chain = trial.chain
    for end in chain.ends():
        first = chain.lanes.index(chain.lanes[end])
        levels = len(np.unique(trial.entering(first)))
        if levels < 3:  # Two levels lie on a straight line, whatever the curve.
            continue
        if not isinstance(chain.blocks[first], Backlash):
            yield _best(trial.spliced(first, first, Backlash(np.array([half]))) for half in (0.02, 0.06, 0.2))
        yield from _statics(trial, first + isinstance(chain.blocks[first], Backlash), end, levels)
    for index, block in enumerate(chain.blocks[chain.core :], chain.core):
        if isinstance(block, Integrator):  # What follows it drifts in a free run, and would take the curve along.
            break
        if block.states and not (isinstance(block, Friction) and chain.integrates):
            last = index + 1
            while isinstance(chain.blocks[last], Curve | Saturation):
                last += 1
            yield from _statics(trial, index + 1, last, trial.rows)
        if isinstance(block, Denominator) and block.states:
            g = np.array([0.0, 1 + block.theta.sum()])
            for size in (1, 2):
                curve = Curve.along(trial.entering(index + 1), size)
                yield trial.spliced(index, index + 1, Feedback.of(block.theta, curve, g))
            if block.states == 1:
                limits = (Limit(np.append(-block.theta, sides)) for sides in _sides(trial.entering(index + 1)))
                yield from (trial.spliced(index, index + 1, limit) for limit in limits)


def other_elements(trial: Trial) -> Iterator[Trial]:
    """An element or a limit less, or a curve with more or fewer parameters."""
    for index, block in enumerate(trial.chain.blocks):
        others: list[Block] = []
        if isinstance(block, Curve):
            v = trial.entering(index)
            sizes = [size for size in _sizes(len(block.theta)) if size <= len(np.unique(v)) - 2]
            # A signal's range moves as it is fitted. Only on the old range does a finer curve start where this one is.
            span = np.array([block.low, block.high])
            others = [Curve.along(v, size, block) for size in sizes]
            others += [Curve.along(span, size, block) for size in sizes if size > len(block.theta)]
        elif isinstance(block, Feedback):
            y = trial.entering(index + 1)
            others = [Feedback.of(block.a, Curve.along(y, size, block.curve), block.g) for size in _sizes(block.size)]
            others.append(Denominator(block.a))
            if len(block.g) <= block.order + 1:
                others.append(Feedback.of(block.a, block.curve, np.append(block.g, 0.0)))
        elif isinstance(block, Limit):
            others = [Denominator(-block.theta[:1])]
        elif isinstance(block, Friction):
            yield with_breakaway(trial)
            y, curve = trial.entering(index + 1), block.curve
            others = [block.with_curve(Curve.along(y, size, curve)) for size in (1, 2)]
            others += [block.with_curve(None)] if curve else []
        if isinstance(block, Saturation | Limit) and np.abs(block.theta).max() < FAR / 2:
            *rest, low, high = block.theta
            others += [block.with_theta(np.array([*rest, *sides])) for sides in ((low, FAR), (-FAR, high))]
        if isinstance(block, Curve | Saturation | DeadBand | Backlash):
            yield trial.spliced(index, index + 1)
        yield from (trial.spliced(index, index + 1, other) for other in others)


def finer_curves(trial: Trial) -> Iterator[Trial]:
    """Each static curve over its present range, with as many parameters and with more."""
    for index, block in enumerate(trial.chain.blocks):
        if isinstance(block, Curve) and len(block.theta) > 2:
            for size in (len(block.theta), *_FINER[len(block.theta)][:1]):
                yield trial.spliced(index, index + 1, Curve.along(trial.entering(index), size, block))


def other_dynamics(trial: Trial, least_delay: list[int]) -> Iterator[Trial]:
    """A pole or a tap more or less, or another dead time."""
    chain = trial.chain
    for index, (block, lane) in enumerate(zip(chain.blocks, chain.lanes, strict=True)):
        if isinstance(block, Numerator):
            others = _numerators(block, 0 if lane == TRUNK else least_delay[lane])
            yield from (_with_numerator(trial, index, other) for other in others)
        elif isinstance(block, Denominator | Feedback):
            yield from _orders(trial, index, block)
    last = len(chain.blocks) - 1
    last -= chain.integrates
    if chain.elements and not isinstance(chain.blocks[last - 1], Denominator | Feedback):
        yield trial.spliced(last, last, *unit_lag(0.3))


def other_sides(trial: Trial) -> Iterator[Trial]:
    """A zero taken from one side of an element to the other, which leaves the response to small signals as it was."""
    blocks = trial.chain.blocks
    places = [index for index, block in enumerate(blocks) if isinstance(block, Numerator)]
    if len(places) != 2 or trial.chain.lanes[places[1]] != TRUNK:
        return
    for source, target in (places, places[::-1]):
        for factor in factors(blocks[source].theta):
            if abs(factor.sum()) > 1e-3 and len(blocks[target].theta) < _MOST_TAPS:
                given = np.polydiv(blocks[source].theta, factor)[0] * factor.sum()
                taken = np.convolve(blocks[target].theta, factor) / factor.sum()
                moved = trial.spliced(source, source + 1, blocks[source].with_theta(given))
                yield moved.spliced(target, target + 1, blocks[target].with_theta(taken))


def factors(polynomial: Array) -> list[Array]:
    """The real monic factors, of the first or second degree."""
    roots = np.roots(polynomial)
    return [
        np.poly([root, root.conjugate()] if root.imag else [root]).real.astype(np.float64)
        for root in roots[roots.imag >= 0]
    ]


def unit_lag(pole: float) -> tuple[Block, Block]:
    return Numerator(np.array([1 - pole]), pinned=True), Denominator(np.array([-pole]))


def with_breakaway(trial: Trial) -> Trial:
    """With the best breakaway level on a grid: the middle one, where the data cannot tell several apart."""
    for index, block in enumerate(trial.chain.blocks):
        if isinstance(block, Friction):
            costs = breakaway_costs(trial, index, block)
            ratio = float(np.median(BREAKAWAYS[costs <= costs.min() + 1e-9]))
            return trial.spliced(index, index + 1, replace(block, breakaway=ratio))
    return trial


def breakaway_costs(trial: Trial, index: int, block: Friction) -> Array:
    return np.array([trial.spliced(index, index + 1, replace(block, breakaway=ratio)).cost for ratio in BREAKAWAYS])


def _statics(trial: Trial, first: int, last: int, levels: int) -> Iterator[Trial]:
    """Each static element that `first:last` lacks: beside those that are there, and in their place."""
    present = {type(block) for block in trial.chain.blocks[first:last]}
    for start in {first, last}:
        v = trial.entering(start)
        low, high = v.min(), v.max()
        if Curve not in present:
            yield from (trial.spliced(start, last, Curve.along(v, size)) for size in (1, 2) if size <= levels - 2)
        if Saturation not in present and levels > 4:
            yield from (trial.spliced(start, last, Saturation(sides)) for sides in _sides(v))
        if DeadBand not in present and levels > 4 and trial.chain.lanes[last] != TRUNK:
            middles = np.linspace(low, high, 7)[1:-1]
            bands = (DeadBand(middle + 0.05 * (high - low) * np.array([-1, 1])) for middle in middles)
            yield _best(
                _centred(trial.spliced(first, first if start == last else last, band)).polished(2) for band in bands
            )


def _sides(v: Array) -> Array:
    """Limits that cut a little off the bottom of a signal, off its top, and off both."""
    low, high = v.min() + 0.1 * np.ptp(v), v.max() - 0.1 * np.ptp(v)
    return np.array([[low, FAR], [-FAR, high], [low, high]])


def _centred(trial: Trial) -> Trial:
    """With the output's offset refitted."""
    offset = trial.chain.blocks[-1]
    offset = offset.with_theta(offset.theta - sum(errors.sum() for errors in trial.errors) / trial.rows)
    return replace(trial, chain=trial.chain.spliced(len(trial.chain.blocks) - 1, len(trial.chain.blocks), offset))


def _numerators(block: Numerator, least_delay: int) -> Iterator[Numerator]:
    taps, delay = block.theta, block.delay
    if len(taps) < _MOST_TAPS:
        yield replace(block, theta=np.append(taps, 0.0))
        if delay > least_delay:
            yield replace(block, theta=np.append(0.0, taps), delay=delay - 1)
    if len(taps) > 1:
        yield replace(block, theta=np.append(taps[:-2], taps[-2:].sum()))
        yield replace(block, theta=np.append(taps[:2].sum(), taps[2:]), delay=delay + 1)
    if not block.pinned:
        yield from (replace(block, delay=delay + shift) for shift in (-1, 1) if delay + shift >= least_delay)


def _with_numerator(trial: Trial, index: int, block: Numerator) -> Trial:
    """A dead time commutes with every block, so it is kept in the branches, whose taps may then reach into it."""
    if trial.chain.lanes[index] != TRUNK or not block.delay:
        return trial.spliced(index, index + 1, block)
    for end in trial.chain.ends():
        taps = trial.chain.blocks[end]
        assert isinstance(taps, Numerator)
        trial = trial.spliced(end, end + 1, replace(taps, delay=taps.delay + block.delay))
    return trial.spliced(index, index + 1, replace(block, delay=0))


def _orders(trial: Trial, index: int, block: Denominator | Feedback) -> Iterator[Trial]:
    """A new pole, with or without a zero that cancels it at first; and the fastest real pole less."""
    chain, a = trial.chain, np.append(1.0, block.a if isinstance(block, Feedback) else block.theta)
    if isinstance(chain.blocks[index - 1], Numerator):
        feeds = list(chain.ends()) if index == chain.core else [index - 1]
    else:
        return
    changes = []
    if len(a) <= MOST_POLES:
        changes = [(np.convolve(a, [1, -0.5]), [0.5])] + [(np.convolve(a, [1, -p]), [1, -p]) for p in (0.3, 0.85)]
    poles = np.roots(a)
    if len(poles) > 1 and len(real := poles[poles.imag == 0].real):
        changes.append((np.polydiv(a, [1, -real.min()])[0], [1 / (1 - real.min())]))
    for denominator, factor in changes:
        other: Block = Denominator(denominator[1:])
        if isinstance(block, Feedback):
            other = Feedback.of(denominator[1:], block.curve, block.g * np.sum(factor))
        changed = trial.spliced(index, index + 1, other)
        for feed in feeds:
            taps = np.convolve(chain.blocks[feed].theta, factor)
            changed = changed.spliced(feed, feed + 1, chain.blocks[feed].with_theta(taps))
        yield changed


def _sizes(size: int) -> tuple[int, ...]:
    return _FINER[size] + _COARSER[size]


def _best(trials: Iterator[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.cost)
