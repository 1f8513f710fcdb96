import json

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from tests.loops import Loop

BAD_STEPS = [
    ('{"t": 2, "x": [9, 9]}', 409, "already taken"),
    ('{"t": 1, "x": [0, 0]}', 409, "next step is t = 3"),
    ('{"t": 7, "x": [0, 0]}', 409, "next step is t = 3"),
    ('{"t": -1, "x": [0, 0]}', 422, "t:"),
    ('{"t": true, "x": [0, 0]}', 422, "t:"),
    ('{"t": 3, "x": [NaN, 0]}', 422, "x[0]"),
    ('{"t": 3, "x": [0, 1e999]}', 422, "x[1]"),
    ('{"t": 3, "x": [0, 1e200]}', 422, "x[1]"),
    ('{"t": 3, "x": [true, 0]}', 422, "x[0]"),
    ('{"t": 3, "x": ["1.5", 0]}', 422, "x[0]"),
    ('{"t": 3, "x": [0]}', 422, "current, speed"),
    ('{"t": 3, "x": [0, 0], "applied": [1, 2]}', 422, "applied"),
    ('{"t": 3, "x": [0, 0], "applied": []}', 422, "applied"),
    ('{"t": 3, "x": [0, 0], "applied": [null]}', 422, "applied[0]"),
    ('{"t": 3, "x": [0, 0], "gap": 1}', 422, "gap"),
    ('{"t": 3, "x": [0, 0], "aplied": [1]}', 422, "aplied"),
    ('{"t": 3, "x": [0, 0], "\\ud800": 1}', 422, "JSON"),
    ('{"t": 3, "x": ' + "[" * 20_000, 422, "JSON"),
    ("", 422, "JSON"),
    (b"\xff\xfe", 422, "JSON"),
]


def socket_of(loop):
    return connect(f"ws://127.0.0.1:{loop.server.port}{loop.path}/ws", proxy=None)


def test_the_model_is_the_least_squares_fit_of_the_steps(server):
    loop = Loop(server).run(300)
    x, u, model = np.array(loop.x), np.array(loop.u), loop.get("/model")
    batch = np.linalg.lstsq(np.c_[x[:-1], u[:-1], np.ones(299)], x[1:])[0].T
    np.testing.assert_allclose(np.c_[model["F"][0], model["B"][0]], batch[:, :3], atol=2e-3)


def test_rest_and_websocket_answer_alike(server):
    over_rest, over_socket = Loop(server).run(50), Loop(server)
    with socket_of(over_socket) as socket:
        for t, x in enumerate(over_rest.x):
            socket.send(json.dumps({"t": t, "x": x}))
            assert json.loads(socket.recv())["u"] == over_rest.u[t]


def test_frames_sent_in_a_burst_or_in_pieces_are_answered_in_order(server):
    loop, expected = Loop(server), []
    with socket_of(loop) as socket:
        for t in range(60):
            message = json.dumps({"t": t, "x": [t % 7, t % 3]})
            socket.send([message[:5], message[5:]] if t % 9 == 4 else message)
            expected.append(t + 1)
            if t % 5 == 0:
                socket.send(message)
                expected.append(t + 1)
        assert [json.loads(socket.recv()).get("t") for _ in expected] == expected


def test_a_repeated_step_gets_the_stored_reply(server):
    loop = Loop(server).run(30)
    reply = loop.step(x=[None, 0.5], applied=[1.0], time=3.5, gap=True)
    assert loop.send(loop.last).json() == reply
    for change in ({"x": [0.0, 0.5]}, {"applied": None}, {"time": 3.6}, {"gap": False}):
        assert loop.send(loop.last | change).json()["expected_t"] == 31
    assert loop.get()["t"] == 31


def test_bad_steps_are_refused_by_name_and_change_nothing(server):
    loop, twin = Loop(server).run(3), Loop(server).run(40)
    with socket_of(loop) as socket:
        for message, status, cause in BAD_STEPS:
            response = server.http.post(f"{loop.path}/steps", content=message)
            assert (response.status_code, cause in response.json()["message"]) == (status, True), response.text
            socket.send(message)
            assert json.loads(socket.recv()) == response.json()
    assert loop.run(37).u == twin.u


def test_nothing_was_applied_before_the_first_step(server):
    assert Loop(server).send({"t": 0, "x": [0, 0], "applied": [1]}).status_code == 422


def test_oversized_steps_are_refused(server):
    loop, padded = Loop(server), '{"t": 0, "x": [0, 0]}'.ljust(70_000)
    for content in (padded, iter([padded.encode()])):
        response = server.http.post(f"{loop.path}/steps", content=content)
        assert (response.status_code, response.json()["code"]) == (413, "too_large")
    with socket_of(loop) as socket:
        socket.send(padded)
        with pytest.raises(ConnectionClosedError, match="1009"):
            socket.recv()
    assert loop.get()["t"] == 0


def test_a_stop_ramps_to_rest_and_stays_there(server):
    loop = Loop(server, inputs=[{"name": "voltage", "min": 1, "max": 12, "rest": 2, "max_change": 0.5}]).run(60)
    assert server.http.post(f"{loop.path}/stop").json()["status"] == "stopping"
    replies = [loop.step() for _ in range(25)]
    assert np.abs(np.diff(loop.u, axis=0)).max() <= 0.5
    assert [(reply["u"], reply["status"]) for reply in replies[-2:]] == [([2.0], "finished")] * 2
    assert loop.get()["status"] == "finished"


def test_a_deleted_session_refuses_an_open_socket(server):
    loop = Loop(server).run(2)
    with socket_of(loop) as socket:
        assert server.http.delete(loop.path).status_code == 204
        socket.send('{"t": 2, "x": [0, 0]}')
        assert json.loads(socket.recv())["code"] == "not_found"


def test_any_sequence_of_messages_leaves_exactly_the_acknowledged_steps(server):
    numbers, overrides = st.floats(-1e100, 1e100), st.none() | st.floats(-84, 84)
    anything = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=4)

    class Protocol(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.loop, self.reply = Loop(server, model={}), None

        @rule(applied=numbers.filter(lambda value: abs(value) > 84))
        def absurd_read_back(self, applied):
            assert self.loop.send({"t": len(self.loop.x), "x": [0, 0], "applied": [applied]}).status_code == 422

        @rule(x=st.lists(st.none() | numbers, min_size=2, max_size=2), applied=overrides, gap=st.booleans())
        def step(self, x, applied, gap):
            fields = {"applied": [applied]} if applied is not None and self.loop.u else {}
            self.reply = self.loop.step(x=x, gap=gap, **fields)
            assert -12 <= self.reply["u"][0] <= 12
            if fields:
                self.loop.u[-2] = [applied]

        @precondition(lambda self: self.reply)
        @rule()
        def repeat(self):
            assert self.loop.send(self.loop.last).json() == self.reply

        @rule(ahead=st.integers(-5, 5).filter(lambda n: n not in (0, -1)), x=anything)
        def refused(self, ahead, x):
            message = json.dumps({"t": len(self.loop.x) + ahead, "x": x})
            assert server.http.post(f"{self.loop.path}/steps", content=message).status_code in (409, 422)

        @rule(route=st.sampled_from(["", "/model", "/responses"]))
        def read(self, route):
            assert server.http.get(self.loop.path + route).status_code in (200, 422)

        @invariant()
        def logged(self):
            self.loop.assert_logged()

    run_state_machine_as_test(Protocol, settings=settings(max_examples=15, stateful_step_count=25))
