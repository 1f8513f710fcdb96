"""The warnings that the evidence for a model calls for."""

from collections.abc import Iterator

import numpy as np

from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.residuals import failures
from infoloop.batch.fit.result import Validation
from infoloop.batch.fit.search import Estimate
from infoloop.notices import Notice

_POOR_FIT = 30.0
_STILL = 0.05


def model_notices(problem: Problem, model: Estimate, validation: Validation) -> Iterator[Notice]:
    """Say where a model should not be taken at face value."""
    output_names, input_names = problem.series.output_names, problem.series.input_names
    stability, radius = model.stability, model.plant.spectral_radius()
    if problem.plan.structure.feedback and model.predictor is None and model.drifting is None:
        yield Notice(
            "feedback",
            "the inputs react to the outputs, so this model, which simulates the log best, may be partly the "
            "controller: for the plant alone, fit again without feedthrough",
        )
    if stability != "stable":
        what = (
            "is unstable" if stability == "unstable" else "integrates, or is too slow for this record to show it settle"
        )
        yield Notice(
            "unstable_model",
            f"the plant {what} (a pole of modulus {radius:.5g}). A free-run simulation says nothing of such a model, "
            f"so it is validated {validation.horizon} steps ahead, and it has no static gain",
        )
    coloured, explained = failures(validation.residuals)
    for index in np.flatnonzero(explained.any(axis=1)):
        inputs = ", ".join(repr(input_names[j]) for j in np.flatnonzero(explained[index]))
        yield Notice(
            "correlated_residuals",
            f"the errors in {output_names[index]!r} still depend on {inputs}: the plant may be nonlinear, changing, "
            "or of a higher order, and the bands do not cover that",
        )
    for index in np.flatnonzero(coloured & ~explained.any(axis=1)):
        yield Notice(
            "correlated_residuals",
            f"the one-step errors in {output_names[index]!r} are not white: the model misses part of the disturbance, "
            "so look for an input that was not logged",
        )
    if validation.held_out is None:
        yield Notice("not_validated", "the record is too short to hold any of it out: check the model on new data")
        return
    for name, fit in zip(output_names, validation.held_out.simulation or validation.held_out.k_step, strict=True):
        if fit is None or fit >= _POOR_FIT:
            continue
        if problem.record.u[problem.split :].std(axis=0).max() < _STILL:
            yield Notice(
                "not_validated",
                f"no input moves in the last quarter of the record, so the held-out fit of {name!r} says little: "
                "check the model on new data",
            )
        else:
            yield Notice(
                "poor_fit",
                f"the held-out fit of {name!r} is {fit:.0f}%: the inputs explain little of it in the last quarter of "
                "the record. Drive the plant harder, or check the columns and the dead time",
            )
