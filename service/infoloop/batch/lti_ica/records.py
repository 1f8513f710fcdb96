"""Users' environments, checked once and freed of their units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from infoloop.arrays import Array, Mask
from infoloop.batch.glitches import without_leaps
from infoloop.batch.series import MAX_MAGNITUDE, as_series, as_table, too_few_rows
from infoloop.notices import DataError, Notice
from infoloop.systems.environments import MAX_ENVIRONMENTS

# An input this much quieter than at its loudest counts as switched off.
SILENT = 1e-5


@dataclass(frozen=True)
class Environment:
    """Outputs recorded while the hidden inputs kept one mean and one variance."""

    x: ArrayLike
    """(rows, outputs), with NaN for a missing value."""
    mean: ArrayLike | None = None
    """(inputs,), if known."""
    variance: ArrayLike | None = None
    """(inputs,), if known."""
    label: str | None = None
    """What messages call it. Left out: its position."""


@dataclass(frozen=True)
class Records:
    """Each environment's outputs as `(x - centre) / scale`, where `scale` is the size of a typical step."""

    outputs: tuple[Array, ...]
    centre: Array
    scale: Array
    rows: Array
    """The number of complete rows in each environment."""
    n_inputs: int | None
    means: Array
    """(environments, inputs), NaN where unknown. It has no columns if the number of inputs is unknown."""
    variances: Array
    """Like `means`."""
    input_names: tuple[str, ...] | None
    labels: tuple[str, ...]
    repairs: tuple[Notice, ...]
    """What was left out as a glitch."""

    @property
    def n_outputs(self) -> int:
        return len(self.scale)

    @property
    def informed(self) -> bool:
        """Whether any mean or variance is known."""
        return not (np.isnan(self.means).all() and np.isnan(self.variances).all())

    @property
    def stated(self) -> Mask:
        """Marks the variances to take as given. A switched-off input's is not: no model could match its silence."""
        return self.variances > SILENT * np.fmax.reduce(self.variances, axis=0)

    @property
    def mean_level(self) -> Array:
        """The average of the known means, or zeros."""
        known = self.means[~np.isnan(self.means).any(axis=1)]
        return known.sum(axis=0) / max(len(known), 1)


def as_records(
    environments: Sequence[Environment],
    n_inputs: int | None,
    output_names: Sequence[str] | None,
    input_names: Sequence[str] | None,
) -> Records:
    """Check the environments. Raises `DataError`, naming the environment or channel at fault."""
    if not 1 <= len(environments) <= MAX_ENVIRONMENTS:
        code = "too_large" if environments else "too_few_samples"
        raise DataError(code, f"{len(environments)} environments: give 1 to {MAX_ENVIRONMENTS}")
    labels = tuple(each.label or str(index) for index, each in enumerate(environments))
    tables = [as_table(each.x, f"environment {label}: x") for label, each in zip(labels, environments, strict=True)]
    series = as_series(tables, output_names=output_names)
    if notices := series.constant_notices():
        raise DataError(notices[0].code, notices[0].message)

    n_outputs = series.x.shape[1]
    rows, squares, totals = np.zeros(len(tables)), np.zeros(n_outputs), np.zeros(n_outputs)
    repairs: list[Notice] = []
    for index, (label, table) in enumerate(zip(labels, tables, strict=True)):
        table, glitches = without_leaps(table, [f"in environment {label}, {name!r}" for name in series.output_names])
        tables[index], repairs = table, repairs + glitches
        steps, ends = np.diff(table, axis=0), table[1:]
        if np.isnan(steps.sum()):
            complete = ~np.isnan(steps).any(axis=1)
            steps, ends = steps[complete], ends[complete]
        if len(steps) < (needed := 20 + 4 * n_outputs):
            raise too_few_rows(len(steps), needed, f"environment {label}")
        rows[index] = len(steps) + 1
        squares += np.einsum("ti,ti->i", steps, steps)
        totals += np.einsum("ti->i", ends)
    if not squares.all():
        name = series.output_names[np.argmin(squares)]
        raise DataError("constant_channel", f"output {name!r} changes only between environments: leave it out")
    centre, scale = totals / (rows - 1).sum(), np.sqrt(squares / (rows - 1).sum())

    means = _known([environment.mean for environment in environments], "mean", MAX_MAGNITUDE)
    variances = _known([environment.variance for environment in environments], "variance", MAX_MAGNITUDE**2)
    n_inputs = _count_inputs(n_inputs, input_names, means, variances, n_outputs)
    return Records(
        outputs=tuple((table - centre) / scale for table in tables),
        centre=centre,
        scale=scale,
        rows=rows,
        n_inputs=n_inputs,
        means=_stacked(means, len(tables), n_inputs),
        variances=_audible(_stacked(variances, len(tables), n_inputs)),
        input_names=None if input_names is None else tuple(input_names),
        labels=labels,
        repairs=tuple(repairs),
    )


def _known(values: list[ArrayLike | None], field: str, limit: float) -> dict[int, Array]:
    known = {}
    for index, value in enumerate(values):
        if value is None:
            continue
        try:
            known[index] = np.atleast_1d(np.asarray(value, dtype=np.float64))
        except (TypeError, ValueError) as error:
            raise DataError("bad_value", f"environment {index}: {field} must be a number for each input") from error
        if known[index].ndim != 1 or not np.all(np.abs(known[index]) <= limit):
            raise DataError("bad_value", f"environment {index}: {field} must be a finite number for each input")
    return known


def _count_inputs(
    n_inputs: int | None,
    names: Sequence[str] | None,
    means: dict[int, Array],
    variances: dict[int, Array],
    n_outputs: int,
) -> int | None:
    """The number of inputs, on which everything that implies it must agree."""
    claims = {} if n_inputs is None else {n_inputs: "n_inputs"}
    if names is not None:
        claims.setdefault(len(names), "input_names")
    for field, known in (("mean", means), ("variance", variances)):
        for index, values in known.items():
            claims.setdefault(len(values), f"the {field} of environment {index}")
    if len(claims) > 1:
        said = ", but ".join(f"{source} gives {count}" for count, source in claims.items())
        raise DataError("bad_shape", f"the number of inputs is unclear: {said}")
    count = next(iter(claims), None)
    if count is not None and not 1 <= count <= n_outputs:
        raise DataError(
            "bad_shape", f"{n_outputs} outputs can reveal 1 to {n_outputs} inputs, not {count}: each needs a sensor"
        )
    return count


def _stacked(known: dict[int, Array], n_environments: int, n_inputs: int | None) -> Array:
    table = np.full((n_environments, n_inputs or 0), np.nan)
    for index, values in known.items():
        table[index] = values
    return table


def _audible(variances: Array) -> Array:
    if np.any(variances < 0):
        raise DataError("bad_value", f"environment {np.argwhere(variances < 0)[0, 0]}: a variance is negative")
    loudest = np.fmax.reduce(variances, axis=0)
    if np.any(silent := loudest < MAX_MAGNITUDE**-2):
        raise DataError(
            "poor_excitation", f"input {np.argmax(silent)} has no variance in any environment: leave it out"
        )
    return np.maximum(variances, SILENT * loudest)
