"""Checks of a fitted model, and what to tell the user about them."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtrc

from infoloop.arrays import Array
from infoloop.batch.lti_ica.confounding import Confounding
from infoloop.batch.lti_ica.model import Model
from infoloop.batch.lti_ica.result import SystemDiagnostics
from infoloop.notices import Notice
from infoloop.systems.environments import next_environment
from infoloop.systems.state_space import powers

_LAGS = 8
_ROUNDING = 1e-9
# A state is controllable if the controls cause at least this share of its deviation; process noise causes the rest.
_DRIVEN = 0.1


def serial_correlation(innovations: Sequence[Array]) -> tuple[float, float]:
    """A portmanteau test of standardised innovations over a few short spans: its p-value, and the largest correlation."""
    rows = sum(map(len, innovations))
    correlations = np.array([sum(e[lag:].T @ e[:-lag] for e in innovations) for lag in range(1, _LAGS + 1)]) / rows
    freedom = correlations[0].size * np.arange(1, _LAGS + 1)
    chances = chdtrc(freedom, rows * np.cumsum(np.sum(correlations**2, axis=(1, 2))))
    return float(chances.min()), float(np.abs(correlations).max())


def diagnose_system(model: Model, horizon: int) -> SystemDiagnostics:
    """Judge controllability and observability over `horizon` steps, in terms that no change of coordinates alters."""
    forcing = np.hstack([model.B * np.sqrt(model.variances.mean(axis=0)), model.process_root])
    reached = powers(model.A, forcing, horizon)
    controlled = np.hstack(list(reached[:, :, : model.n_inputs]))
    directions, sizes, _ = np.linalg.svd(np.hstack(list(reached)), full_matrices=False)
    seen = np.linalg.qr(np.hstack(list(powers(model.A.T, model.C.T, horizon))).T, mode="r")
    shares = np.linalg.svd(np.linalg.pinv(directions * sizes, rtol=_ROUNDING) @ controlled, compute_uv=False)
    controllability = int(np.sum(shares > _DRIVEN))
    observability = int(np.linalg.matrix_rank(seen @ directions * sizes, rtol=_ROUNDING))
    radius = model.system.spectral_radius()
    return SystemDiagnostics(
        order=model.order,
        controllability_rank=controllability,
        observability_rank=observability,
        controllable=controllability == model.order,
        observable=observability == model.order,
        stable=radius < 1,
        spectral_radius=radius,
        hankel_singular_values=np.linalg.svd(seen @ controlled, compute_uv=False),
    )


def environment_to_add(variances: Array) -> Array:
    """The best next environment that is nowhere louder than those in hand."""
    loudest = variances.max(axis=0)
    return next_environment(variances, np.clip(variances.min(axis=0), loudest / 100, loudest / 10), loudest)


def confounding_notices(
    confounding: Confounding, names: Sequence[str], variances: Array, to_add: Array, counted: bool
) -> Iterator[Notice]:
    """Name each confounded group and its remedy. `counted` says that the data chose the number of inputs."""
    loud = to_add == variances.max(axis=0)
    for group in confounding.groups:
        withheld = [i for i in group if confounding.arbitrary[i]]
        cause = (
            f"their variances rise and fall together, so the controls of {_listed(withheld, names)} are left empty"
            if withheld
            else "their variances differ too little for this much noise and data, so their controls may be mixed"
        )
        raised, lowered = [i for i in group if loud[i]], [i for i in group if not loud[i]]
        if not raised or not lowered:
            raised, lowered = list(group[:1]), list(group[1:])
        remedy = f"Add an environment with {_listed(raised, names)} loud and {_listed(lowered, names)} quiet"
        doubt = ", or lower n_inputs if they are only process noise" if counted else ""
        yield Notice(
            "confounded_inputs", f"inputs {_listed(group, names)} cannot be told apart: {cause}. {remedy}{doubt}"
        )


def system_notices(system: SystemDiagnostics) -> Iterator[Notice]:
    if not system.stable:
        yield Notice(
            "unstable_model",
            f"the fitted system has a pole of modulus {system.spectral_radius:.5g}: check the outputs for drift",
        )
    if not (system.controllable and system.observable):
        yield Notice(
            "not_minimal",
            f"of {system.order} states, the controls drive {system.controllability_rank} and the outputs show "
            f"{system.observability_rank}: the others describe noise, or the order is too high",
        )


def _listed(inputs: Sequence[int], names: Sequence[str]) -> str:
    *others, last = (repr(names[i]) for i in inputs)
    return f"{', '.join(others)} and {last}" if others else last
