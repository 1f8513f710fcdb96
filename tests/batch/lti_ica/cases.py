"""What the tests of hidden controls share."""

import numpy as np

from infoloop.batch.lti_ica import Environment, lti_ica
from infoloop.systems.environments import plan_environments
from infoloop_sim.lti.scores import mcc
from infoloop_sim.lti.systems import random_system


def record(seed, n_inputs, *, variances=None, means=None, rows=5000, **system):
    """A random system, in the planned environments unless others are given."""
    rng = np.random.default_rng(seed)
    variances = plan_environments([0.1] * n_inputs, [1] * n_inputs) if variances is None else variances
    return random_system(rng, n_inputs, **system).record(rng, variances, means, rows)


def identify(recording, *, means=False, variances=False, **options):
    known = zip(recording.outputs, recording.means, recording.variances, strict=True)
    environments = [Environment(x, mean if means else None, var if variances else None) for x, mean, var in known]
    return lti_ica(environments, **{"n_inputs": recording.system.n_inputs} | options)


def gap(recording, result):
    """How far the MCC falls short of that of a smoother which knows the system."""
    return mcc(recording.controls, recording.best_controls()) - mcc(recording.controls, result.controls)


def codes(result):
    return [warning.code for warning in result.warnings]
