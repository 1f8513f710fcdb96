"""The warnings that the evidence for a model calls for."""

from collections.abc import Iterator

import numpy as np

from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.residuals import failures
from infoloop.batch.fit.result import Validation
from infoloop.batch.fit.structure import longest_delay
from infoloop.notices import Notice

_POOR_FIT = 30.0
_STILL = 0.05


def model_notices(problem: Problem, model: Estimate, validation: Validation) -> Iterator[Notice]:
    """Say where a model should not be taken at face value."""
    output_names, input_names = problem.series.output_names, problem.series.input_names
    longest = longest_delay(problem.excerpt)
    if problem.feedback and model.method != "prediction_error" and model.predictor is None:
        yield Notice(
            "feedback",
            "the inputs react to the outputs, so this model, which simulates the log best, may be partly the "
            "controller: for the plant alone, fit again without feedthrough",
        )
    if model.stability == "unstable":
        yield Notice(
            "unstable_model",
            f"the plant is unstable (a pole of modulus {model.plant.spectral_radius():.5g}). A free run says "
            f"nothing of such a model, so it is validated {validation.horizon} steps ahead, and it has no static gain",
        )
    if problem.options.delay is None and model.delay.max() >= 0.95 * longest > 5:
        yield Notice(
            "long_dead_time",
            f"a dead time is near the limit of {longest} samples for this record, and may be longer: "
            "record for longer, or thin the log",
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
        if problem.record.u[3 * len(problem.record) // 4 :].std(axis=0).max() < _STILL:
            yield Notice(
                "not_validated",
                f"no input moves in the last quarter of the record, so the held-out fit of {name!r} says little: "
                "check the model on new data",
            )
        else:
            yield Notice(
                "poor_fit",
                f"the held-out fit of {name!r} is {fit:.0f}%: the inputs explain little of it in the last quarter of "
                "the record. Drive the plant harder, or check the columns and the dead time, which is looked for up "
                f"to {longest} samples",
            )
