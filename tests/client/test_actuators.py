"""The client's own ramp to rest stays on an actuator's grid."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from infoloop_client import Input
from infoloop_client._actuators import Actuators, approach


def ramp(channel, held, unsure=False):
    actuators, written = Actuators([channel], [held], pace=0), []
    actuators.unsure = unsure
    actuators.to_rest(written.extend)
    return written


@pytest.mark.parametrize(
    ("channel", "held", "expected"),
    [
        (Input("pwm", 0, 255, max_change=2.5, resolution=1), 7, [5, 3, 1, 0]),
        (Input("pwm", 0, 255, max_change=2.5, resolution=1), 7.4, [5, 3, 1, 0]),
        (Input("pwm", 0, 255, resolution=1), 7, [0]),
        (Input("valve", -1, 1, rest=0.05, max_change=0.3, resolution=0.1), -0.75, [-0.45, -0.15, 0.05]),
    ],
)
def test_the_ramp_takes_the_most_whole_steps_that_max_change_allows(channel, held, expected):
    assert ramp(channel, held) == pytest.approx(expected)


@given(
    rest=st.floats(-5, 5),
    step=st.floats(0.01, 3),
    reach=st.floats(1, 9),
    held=st.floats(-5, 5),
    unsure=st.booleans(),
)
def test_any_ramp_is_on_the_grid_and_within_the_limits(rest, step, reach, held, unsure):
    written = ramp(Input("u", -5, 5, rest, max_change=reach * step, resolution=step), held, unsure)
    assert [held, *written][-1] == rest
    assert all(-5 <= u <= 5 and abs((k := (u - rest) / step) - round(k)) < 2e-6 for u in written)
    assert all(abs(b - a) <= (reach + 3e-6) * step for a, b in pairwise([held, *written]))


def test_a_reply_on_the_grid_is_applied_as_it_came():
    assert approach(Input("u", 0, 1, max_change=0.3, resolution=0.1), 0.0, 0.3) == 0.3
