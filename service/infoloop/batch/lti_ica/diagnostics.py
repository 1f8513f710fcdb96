"""Checks of a fitted model, and what to tell the user about them."""

from collections.abc import Iterator, Sequence

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.lti_ica.model import Model
from infoloop.batch.lti_ica.records import Records
from infoloop.batch.lti_ica.result import SystemDiagnostics
from infoloop.batch.lti_ica.solve import Solution
from infoloop.notices import Notice
from infoloop.systems.environments import next_environment
from infoloop.systems.state_space import powers

_ROUNDING = 1e-9
# A state is controllable if the controls cause at least this share of its deviation; process noise causes the rest.
_DRIVEN = 0.1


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


def notices(solution: Solution, records: Records, system: SystemDiagnostics, to_add: Array) -> Iterator[Notice]:
    """Every warning about a solution."""
    yield from records.repairs
    model = solution.fit.model
    names = records.input_names or [f"u{index}" for index in range(model.n_inputs)]
    loud = to_add == model.variances.max(axis=0)
    for group in solution.confounding.groups:
        cause = (
            "their variances are proportional across the environments, as far as these rows show, so their controls "
            "are left empty"
            if solution.confounding.arbitrary[group[0]]
            else "their variances differ too little for this much noise and data, so their controls may be mixed"
        )
        raised, lowered = [i for i in group if loud[i]], [i for i in group if not loud[i]]
        if not raised or not lowered:
            raised, lowered = list(group[:1]), list(group[1:])
        yield Notice(
            "confounded_inputs",
            f"inputs {_listed(group, names)} cannot be told apart: {cause}. Add an environment with "
            f"{_listed(raised, names)} loud and {_listed(lowered, names)} quiet"
            + ("" if records.n_inputs else ", or give n_inputs if they are only process noise"),
        )
    if solution.contradicted:
        yield Notice(
            "contradicted_environments",
            "the data contradict the given means or variances, so these set only the controls' order and scale: "
            "check that each belongs to its environment, and that the variances are not standard deviations",
        )
    if solution.whiteness.chance < 1e-6 and solution.whiteness.excess > 0.03:
        yield Notice(
            "correlated_residuals",
            "the prediction errors are correlated in time, so the model is incomplete: raise the order or n_inputs, "
            "and check that the inputs are white and that the plant is linear over this range",
        )
    if restless := [records.labels[index] for index in solution.whiteness.restless]:
        yield Notice(
            "unexplained_variance",
            f"the outputs vary more than the model allows in environment {', '.join(restless)}: raise "
            "n_inputs, and check for outliers or for noise that differs between environments",
        )
    for index in solution.unsure_of_phase:
        yield Notice(
            "minimum_phase_assumed",
            f"the response to input {names[index]!r} has a zero that outputs alone cannot tell from its mirror image; "
            "if the plant first moves the wrong way, this control is distorted: add a sensor elsewhere on the plant",
        )
    if not system.stable:
        yield Notice(
            "unstable_model",
            f"the fitted system has a pole of modulus {system.spectral_radius:.6g}: check the outputs for drift",
        )
    if solution.overparameterised:
        yield Notice(
            "order_too_high",
            f"the data do not show {system.order} states, and spare ones can distort the controls: leave order out",
        )
    elif not (system.controllable and system.observable):
        yield Notice(
            "not_minimal",
            f"of {system.order} states, the controls drive {system.controllability_rank} and the outputs show "
            f"{system.observability_rank}: the others describe only noise",
        )
    if not solution.fit.converged:
        yield Notice("not_converged", "the likelihood was still rising at the last step: try a lower order or n_inputs")


def _listed(inputs: Sequence[int], names: Sequence[str]) -> str:
    *others, last = (repr(names[i]) for i in inputs)
    return f"{', '.join(others)} and {last}" if others else last
