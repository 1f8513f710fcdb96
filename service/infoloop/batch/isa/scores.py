"""Estimate a block's score function, choosing among model families on held-out samples."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.isa.density import kernel_density
from infoloop.batch.isa.matching import Family, Score, by_axis, match, radial
from infoloop.batch.isa.polynomial import polynomial, terms

_JUDGED_VALUES = 8192
_NUDGE = 1e-7  # for derivatives by finite differences
_LIMIT = 8.0  # a score is cut off at this many times its root mean square, which bounds the pull of an outlier
_DEGREES = {1: (3, 6, 10), 2: (3, 6, 9), 3: (3, 5, 7), 4: (2, 4, 5), 5: (2, 3, 4)}
_SAMPLES_PER_TERM = 8
_MAX_TERMS = 165
_FEW_SAMPLES = 4000  # below this every model is cheap enough to try each time

Rung = tuple[str, int]


@dataclass(frozen=True)
class _Trial:
    """A model fitted to one half of the samples and judged on the other.

    The score is `weights @ [y, model(y)]`. `gain` is a lower confidence bound on `log det information`, which is zero
    for a Gaussian.
    """

    model: Score
    axes: Array
    weights: Array
    information: Array
    gain: float


class BlockScore:
    """The score of one block, estimated again each time that the block comes into sharper focus.

    Each family is a ladder of models from coarse to fine. An estimate tries the rungs that were in the running the last
    time and the winner's neighbours, so the search follows the data at the cost of a few fits.
    """

    def __init__(self, size: int, samples: int) -> None:
        self._ladders = _ladders(size, samples // 2)
        every = [(name, step) for name, ladder in self._ladders.items() for step in range(len(ladder))]
        self._always = every if samples < _FEW_SAMPLES else []
        self._running = self._always or [(name, min(1, len(ladder) - 1)) for name, ladder in self._ladders.items()]
        self._tried: set[Rung] = set()
        self._models: tuple[Score, Score]
        self._best = _Trial(np.copy, np.eye(size), np.eye(size), np.eye(size), -np.inf)
        self.family = ""
        self._settled = False

    def estimate(self, y: Array, out: Array, jitter: Array) -> Array:
        """Write the scores of the white block y (d, T) into `out`, and return their mean derivative J (d, d).

        Each half of the samples is scored by a model of the other half, so no sample holds itself in place. The first
        samples that a model is fitted to get `jitter` (d, n) added, noise of about the size of the error left in y.
        Without it a polynomial could trace each point of a discrete source, error and all.
        """
        halves = np.array_split(y, 2, axis=1)
        if not self._settled:
            self._choose(halves[0], halves[1], jitter)
        size, best = len(y), self._best
        for model, half, scores in zip(self._models, halves, np.array_split(out, 2, axis=1), strict=True):
            scores[:] = best.weights[:, :size] @ half + best.weights[:, size:] @ _limited(model, best.axes, half)
        out -= out.mean(1, keepdims=True)
        return best.information

    def _choose(self, first: Array, second: Array, jitter: Array) -> None:
        training = _jittered(first, jitter)
        trials = {(name, step): _try(self._ladders[name][step], training, second) for name, step in self._running}
        name, step = max(trials, key=lambda rung: trials[rung].gain)
        best = trials[name, step]
        self._tried |= trials.keys()
        sharpening = best.gain > self._best.gain + 0.15 * len(first)
        # While the block still sharpens a finer model may take over; once it stops, a coarser one may do as well.
        near = [(name, other) for other in (step - 1, step + 1) if 0 <= other < len(self._ladders[name])]
        new = [rung for rung in near if (rung[1] > step if sharpening else rung not in self._tried)]
        lead = min(0.3 * abs(best.gain), 0.35 * len(first))
        close = [
            rung
            for rung, trial in trials.items()
            if trial.gain >= best.gain - lead and (rung[0] != name or rung[1] >= step)
        ]
        self._running = self._always or sorted({*close, *new})
        self._settled = not sharpening and not new
        self._best, self.family = best, name
        self._models = self._ladders[name][step](_jittered(second, jitter)), best.model


def _ladders(size: int, samples: int) -> dict[str, list[Family]]:
    """The models that suit a block of this size, given this many samples to fit them to."""
    degrees = [
        degree
        for degree in _DEGREES.get(size, (2, 3))
        if terms(size, degree) <= min(samples / _SAMPLES_PER_TERM, _MAX_TERMS)
    ]
    ladders: dict[str, list[Family]] = {
        "radial": [radial],
        "polynomial": [partial(polynomial, degree=degree) for degree in degrees],
    }
    if size <= 2:
        widest = 3.2 * samples ** (-1 / 3)
        ladders["kernel"] = [partial(kernel_density, bandwidth=widest / 2**step) for step in range(5 - size)]
    else:
        ladders["marginal"] = [partial(by_axis, family=partial(polynomial, degree=6))]
    return {name: ladder for name, ladder in ladders.items() if ladder}


def _try(family: Family, training: Array, held_out: Array) -> _Trial:
    """Fit a model, then match the score on held-out samples with the model's outputs and y itself as the basis."""
    model = family(training)
    size = len(training)
    y = held_out[:, : _JUDGED_VALUES // size]
    samples = y.shape[1]
    nudged = (y[:, None] + _NUDGE * np.eye(size, size + 1, 1)[..., None]).reshape(size, -1)
    raw = model(nudged)
    axes = _whitening_axes(model(training[:, :1024]))
    values = np.vstack([nudged, (axes @ raw).clip(-_LIMIT, _LIMIT)]).reshape(2 * size, size + 1, samples)
    basis = values[:, 0] - values[:, 0].mean(1, keepdims=True)
    derivatives = values[:, 1:] - values[:, :1]
    slopes = derivatives.mean(2) / _NUDGE
    weights = match(basis @ basis.T / samples, slopes)
    information = weights @ slopes
    divergence = np.linalg.solve(information, weights).T.ravel() @ derivatives.reshape(-1, samples) / _NUDGE
    gain = np.linalg.slogdet(information)[1] - 4 * divergence.std() / np.sqrt(samples)
    return _Trial(model, axes, weights, information, gain)


def _jittered(y: Array, jitter: Array) -> Array:
    y = y.copy()
    y[:, : jitter.shape[1]] += jitter[:, : y.shape[1]]
    return y


def _whitening_axes(scores: Array) -> Array:
    """Scores may be a million times larger across a thin shape than along it, so each axis needs its own limit."""
    variances, axes = np.linalg.eigh(scores @ scores.T / scores.shape[1])
    return (axes / np.sqrt(np.maximum(variances, 1e-2))).T


def _limited(model: Score, axes: Array, y: Array) -> Array:
    scores = axes @ model(y)
    return scores.clip(-_LIMIT, _LIMIT, out=scores)
