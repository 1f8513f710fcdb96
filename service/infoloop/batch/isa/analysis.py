"""The stages of a separation, from a user's arrays to the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.isa.coupling import Coupling
from infoloop.batch.isa.diagnosis import (
    EXACT_WAVEFORM,
    NO_DYNAMICS,
    NOT_CONVERGED,
    coupling_notices,
    data_notices,
    group_notices,
)
from infoloop.batch.isa.grouping import Groups, consecutive, same_group
from infoloop.batch.isa.ica import ica
from infoloop.batch.isa.innovations import MAX_ORDER, Innovations, Separation, fit_innovations
from infoloop.batch.isa.jfd import jfd_groups
from infoloop.batch.isa.marginals import Singles, non_gaussianity
from infoloop.batch.isa.outliers import without_glitches
from infoloop.batch.isa.refinement import refine
from infoloop.batch.isa.result import IsaResult
from infoloop.batch.isa.structure import Structure
from infoloop.batch.isa.waveforms import dither
from infoloop.batch.series import Series, as_series
from infoloop.notices import DataError, Notice

Method = Literal["likelihood", "ica", "jfd"]
METHODS: tuple[Method, ...] = get_args(Method)

_PLOTTED_SAMPLES = 2000
_DRIFT = 0.25  # a waveform has less than this share of its variance between the eighths of its record


@dataclass(frozen=True)
class _Solution:
    separation: Separation
    structure: Structure
    groups: Groups
    families: tuple[str, ...] = ()
    converged: bool = True


@dataclass(frozen=True)
class _Start:
    """The innovations at some orders, the rows left out of them, and their separation by ICA."""

    innovations: Innovations
    glitches: Indices
    solution: _Solution
    rng: np.random.Generator
    dithered: bool


def isa(
    x: Any,
    u: Any = None,
    *,
    dims: Sequence[int] | None = None,
    ar_order: int | None = None,
    input_order: int | None = None,
    method: Method = "likelihood",
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
    output_names: Sequence[str] | None = None,
    input_names: Sequence[str] | None = None,
) -> IsaResult:
    """Find the independent subspaces of the noise that drives outputs x (T, Dx) under inputs u (T, Du).

    The model is `x = A s` with `s_{t+1} = sum_i F_i s_{t-i} + sum_j B_j u_{t+1-j} + offset + e_{t+1}`, where e consists
    of independent groups, at most one of them Gaussian. The sizes `dims` and the orders come from the data unless
    given; `ar_order=0` means a mixture without dynamics. `method` "ica" stops after ICA and grouping, and "jfd" groups
    as the ARX-IPA paper does. Raises `DataError` for malformed data, too few rows, or `dims` that do not add up.
    """
    series = as_series(x, u, output_names=output_names, input_names=input_names)
    _check_options(dims, ar_order, input_order, method, seed, has_inputs=series.u.shape[1] > 0)
    report, notices = progress or (lambda _: None), []
    start = _start(series, ar_order, input_order, dims, method, seed)
    report(0.3)
    lags = start.innovations.lags
    maybe_noise = start.innovations.faint or start.solution.structure.gaussian.sum() > 1
    if ar_order is None and lags.ar_order and not lags.input_order and maybe_noise:
        still = _start(series, 0, 0, dims, method, seed)
        if _are_waveforms(still, start):
            start, notices = still, [NO_DYNAMICS]
    report(0.4)
    innovations, solution = start.innovations, start.solution
    if method == "likelihood":
        solution = _by_likelihood(innovations, solution, dims, start.rng, lambda done: report(0.4 + 0.55 * done))
    if dims is not None and solution.structure.gaussian.sum() < innovations.rank - sum(dims):
        raise _dims_error(dims, innovations)
    notices += [EXACT_WAVEFORM] if start.dithered else []
    notices += data_notices(series, innovations, start.glitches)
    result = _result(innovations, solution, method, tuple(notices), keep_order=dims is not None)
    report(1.0)
    return result


def _check_options(
    dims: Sequence[int] | None,
    ar_order: int | None,
    input_order: int | None,
    method: str,
    seed: int,
    *,
    has_inputs: bool,
) -> None:
    if method not in METHODS:
        raise DataError("bad_value", f"method is {method!r}: choose from {', '.join(METHODS)}")
    for name, order in (("ar_order", ar_order), ("input_order", input_order)):
        if order is not None and not (isinstance(order, Integral) and 0 <= order <= MAX_ORDER):
            raise DataError("bad_value", f"{name} is {order}: give a whole number from 0 to {MAX_ORDER}")
    if seed < 0:
        raise DataError("bad_value", f"seed is {seed}: give a whole number from 0 up")
    if input_order and not has_inputs:
        raise DataError("bad_value", f"input_order is {input_order}, and there are no inputs: give u, or leave it out")
    if dims is not None and not (
        np.ndim(dims) == 1 and len(dims) and all(isinstance(n, Integral) and n > 0 for n in dims)
    ):
        raise DataError("bad_value", f"dims is {dims}: list the size of each subspace, as in [3, 3, 2]")


def _dims_error(dims: Sequence[int], innovations: Innovations) -> DataError:
    return DataError(
        "bad_value" if innovations.rank == len(innovations.live) else "rank_deficient",
        f"dims add up to {sum(dims)}, and the {len(innovations.live)} outputs hold {innovations.rank} sources: give a "
        "size for every subspace but Gaussian noise, or leave dims out",
    )


def _start(
    series: Series, ar_order: int | None, input_order: int | None, dims: Sequence[int] | None, method: Method, seed: int
) -> _Start:
    rng, fit = np.random.default_rng(seed), partial(fit_innovations, ar_order=ar_order, input_order=input_order)
    innovations, glitches = without_glitches(series.x, series.u, fit, rng)
    if (noise := dither(innovations, rng)) is not None:
        innovations = fit(innovations.lags.x + noise, innovations.lags.u)
    if dims is not None and sum(dims) > innovations.rank:
        raise _dims_error(dims, innovations)
    solution = _by_ica(innovations.separation(np.eye(innovations.rank)), innovations.white, dims, method, rng)
    return _Start(innovations, glitches, solution, rng, dithered=noise is not None)


def _are_waveforms(still: _Start, moving: _Start) -> bool:
    """Whether the outputs themselves show more sources than their innovations do, and show them far more clearly.

    A plant adds up its noise, which brings it nearer to Gaussian. So outputs that are further from Gaussian than their
    innovations were not driven by white noise: the prediction has removed the sources and left the sensors' noise.
    A source that drifts is no evidence, since one stretch of a Gaussian random walk may have any histogram. Two groups
    that each outdo every innovation are enough, since the innovations would leave them in one Gaussian group.
    """

    def evidence(start: _Start) -> Array:
        y = _sources(start.innovations, start.solution.separation)
        drift = np.var([part.mean(1) for part in np.array_split(y, 8, axis=1)], axis=0)
        return non_gaussianity(y) * (~start.solution.structure.gaussian & (drift < _DRIFT))

    raw, predicted = evidence(still), evidence(moving)
    # In faint innovations, each channel's rounding passes for a source.
    as_many = np.count_nonzero(raw) >= np.count_nonzero(predicted) + (not moving.innovations.faint)
    clearer = sum(raw[group].max() > 2 * predicted.max() for group in still.solution.groups)
    return bool((as_many and raw.sum() > 2 * predicted.sum()) or clearer > 1)


def _by_ica(
    base: Separation, z: Singles, dims: Sequence[int] | None, method: Method, rng: np.random.Generator
) -> _Solution:
    """Separate and group the white sources z of the `base` separation."""
    demixing = ica(z, rng)
    y = demixing.astype(np.float32) @ z
    structure = Structure(y, dims, rng)
    groups = jfd_groups(y, [len(group) for group in structure.groups]) if method == "jfd" else structure.groups
    return _Solution(base.transformed(demixing).whitened(groups), structure, groups)


def _by_likelihood(
    innovations: Innovations,
    start: _Solution,
    dims: Sequence[int] | None,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> _Solution:
    """Refine, and refine once more if the sharper sources group differently. A round that does harm is undone."""

    def refined(solution: _Solution, groups: Groups, progress: Callable[[float], None] = lambda _: None) -> _Solution:
        outcome = refine(innovations, solution.separation, groups, solution.structure.gaussian, rng, progress)
        structure = Structure(_sources(innovations, outcome.separation), dims, rng, refined=True)
        if _is_worse(structure, solution.structure, groups):
            return solution
        return _Solution(outcome.separation, structure, groups, outcome.families, outcome.converged)

    solution = refined(start, start.groups, progress)
    if innovations.lags.ar_order and solution.structure.spiky.any():
        # The error of least squares echoes each spike in every source, which has misled ICA.
        base = solution.separation.whitened([list(range(innovations.rank))])
        solution = _by_ica(base, _sources(innovations, base), dims, "likelihood", rng)
        return refined(solution, solution.groups)
    if sorted(solution.structure.groups) != sorted(solution.groups):
        return refined(solution, solution.structure.groups)
    return solution


def _is_worse(after: Structure, before: Structure, groups: Groups) -> bool:
    """Whether the groups have come to depend on each other more than they did, by more than chance."""
    between = ~same_group(groups)
    rise = (after.dependence.matrix - before.dependence.matrix)[between].sum()
    return bool(rise > before.dependence.noise[between].sum() + 4 * np.linalg.norm(before.dependence.noise[between]))


def _sources(innovations: Innovations, separation: Separation, stride: int = 1) -> Singles:
    places = np.arange(0, len(innovations.rows), stride)
    y = np.empty((innovations.rank, len(places)), np.float32)
    innovations.sources(separation, places, y)
    return y


def _result(
    innovations: Innovations, solution: _Solution, method: Method, notices: tuple[Notice, ...], *, keep_order: bool
) -> IsaResult:
    """Put the sources in a standard order, give them standard signs, and return to the user's units."""
    structure, lags = solution.structure, innovations.lags
    loadings = innovations.weights[:, None] * innovations.colourer @ np.linalg.inv(solution.separation.demixing)
    shares = (loadings**2).sum(0) / (loadings**2).sum()
    ranking = list(range(len(solution.groups)))
    if not keep_order:
        ranking.sort(key=lambda k: (structure.gaussian[solution.groups[k]].all(), -shares[solution.groups[k]].sum()))
    found = [sorted(solution.groups[k], key=lambda source: -shares[source]) for k in ranking]
    order, groups = np.concatenate(found), consecutive(found)
    signs: Array = np.sign(np.take_along_axis(loadings, np.abs(loadings).argmax(0)[None], axis=0)[0])
    separation = solution.separation.transformed(np.diag(signs)[order])
    demixing = separation.demixing @ innovations.whitener
    mixing = innovations.colourer @ np.linalg.inv(separation.demixing)
    observed = innovations.model(separation)
    dependence, stability = structure.dependence.arranged(order), structure.stability(found)
    coupling = Coupling(lags.x, lags.u - lags.centre[1], demixing, mixing)
    # Without dynamics the states are the sources, which the likelihood has already parted as well as it can.
    crosstalk = coupling.remove_copies(groups) if lags.ar_order else np.zeros((len(order), len(order)))
    return IsaResult(
        demixing=demixing,
        mixing=mixing,
        groups=tuple(tuple(group) for group in groups),
        F=demixing @ observed.F @ mixing,
        B=demixing @ observed.B,
        offset=demixing @ observed.offset,
        observed=observed,
        mean=innovations.mean,
        ar_order=lags.ar_order,
        input_order=lags.input_order,
        dependence=np.maximum(dependence.matrix, 0),
        stability=stability,
        shares=np.array([shares[group].sum() for group in found]),
        score_models=tuple(solution.families[k] for k in ranking) if solution.families else (),
        method=method,
        samples=len(innovations.rows),
        source_sample=_sources(innovations, separation, -(-len(innovations.rows) // _PLOTTED_SAMPLES)).T.astype(float),
        warnings=(
            *notices,
            *([] if solution.converged else [NOT_CONVERGED]),
            *group_notices(groups, structure.gaussian[order], dependence, stability),
            *coupling_notices(coupling.left_behind(groups)),
        ),
        crosstalk=crosstalk,
    )
