"""A session's model as a system of python-control or SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import dlsim

from infoloop_client import InfoloopError, Input, to_control, to_scipy
from infoloop_sim.rigs import dc_motor


def model_of(client, **orders):
    rig = dc_motor(0)
    session = client.session(
        Input("voltage", -12, 12, rest=1), ["i.a", "speed"], sample_time=0.01, max_steps=80, **orders
    )
    return session.run(rig.read, rig.apply, realtime=False)


def assert_follows_its_equation(model, system):
    u = np.random.default_rng(0).standard_normal((30, 1))
    x = dlsim((system.A, system.B, system.C, system.D, 1), u - system.input_offset)[1] + system.output_offset
    for t in range(4, 29):
        terms = [
            matrix @ past[t - lag] for side, past in ((model.F, x), (model.B, u)) for lag, matrix in enumerate(side)
        ]
        assert_allclose(x[t + 1], sum(terms) + model.offset, atol=1e-8)


@pytest.mark.parametrize(("ar_order", "input_order"), [(0, 2), (3, 1), (1, 3)])
def test_the_system_follows_the_difference_equation(client, ar_order, input_order):
    model = model_of(client, ar_order=ar_order, input_order=input_order)
    for system in (to_scipy(model), named := to_control(model)):
        assert (system.dt, system.input_offset.tolist()) == (0.01, [1])
        assert_follows_its_equation(model, system)
    assert (named.input_labels, named.output_labels) == (["voltage"], ["i_a", "speed"])


def test_an_integrator_gets_an_equilibrium_too(client):
    model = replace(model_of(client, ar_order=1, input_order=1), F=np.diag([0.5, 1])[None])
    assert_follows_its_equation(model, to_scipy(model))


def test_what_holds_no_model_is_refused(client):
    with pytest.raises(InfoloopError, match=r"session\.model\(\)"):
        to_scipy(client.session(Input("voltage", -1, 1), "speed"))
