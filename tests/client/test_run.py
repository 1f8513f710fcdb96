"""`Session.run` keeps time, and leaves the plant at rest however it ends."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from infoloop_client import Client, Input, NotFound, Refused, Stalled, Unavailable
from infoloop_sim.rigs import dc_motor
from tests.loops import eventually

REST, MAX_CHANGE = 1.0, 0.7


class Rig:
    """A motor that records its inputs. `mishap` strikes once, when the input is far from rest."""

    def __init__(self, mishap=None, during="read"):
        self.plant, self.inputs, self.times = dc_motor(0), [REST], []
        self.mishap, self.during = mishap, during

    def strike(self, during):
        if self.mishap and during == self.during and abs(self.inputs[-1] - REST) > 3 * MAX_CHANGE:
            mishap, self.mishap = self.mishap, None
            mishap()

    def read(self):
        self.times.append(time.perf_counter())
        self.strike("read")
        return self.plant.read()

    def apply(self, u):
        self.strike("before apply")
        self.inputs.append(u[0])
        self.plant.apply(u)
        self.strike("after apply")

    def assert_rested(self):
        assert self.mishap is None
        assert self.inputs[-1] == REST
        assert max(abs(b - a) for a, b in pairwise(self.inputs)) <= MAX_CHANGE


def session_on(client, **options):
    inputs = [Input("voltage", -12, 12, rest=REST, max_change=MAX_CHANGE)]
    return client.session(
        inputs, ["current", "speed"], **({"max_steps": 200, "ar_order": 1, "input_order": 1} | options)
    )


@pytest.mark.parametrize("code", [65535, 9.9e37])
def test_an_error_code_in_a_read_back_is_ignored_and_named(client, caplog, code):
    rig = Rig()
    model = session_on(client).run(
        rig.read, rig.apply, applied=lambda: [code if len(rig.inputs) == 90 else rig.inputs[-1]]
    )
    rig.assert_rested()
    assert model.B[0, 0, 0] == pytest.approx(rig.plant.B[0, 0, 0], rel=0.05)
    assert "voltage read back as" in caplog.text


def fail():
    raise RuntimeError("cable")


def test_a_whole_run_returns_the_model(client):
    rig, replies, session = Rig(), [], session_on(client)
    model = session.run(rig.read, rig.apply, on_step=replies.append)
    rig.assert_rested()
    np.testing.assert_allclose(model.B, rig.plant.arx()[1], atol=0.02 * np.abs(model.B).max())
    assert session.log().u[:, 0].tolist() == rig.inputs[1:] == [reply.u[0] for reply in replies]
    assert replies[-1].status == "finished"


@pytest.mark.parametrize("during", ["read", "before apply", "after apply"])
def test_an_exception_rests_the_plant_and_a_second_run_goes_on(client, during):
    rig, session = Rig(fail, during), session_on(client)
    with pytest.raises(RuntimeError, match="cable"):
        session.run(rig.read, rig.apply)
    rig.assert_rested()
    t = session.t
    session.run(rig.read, rig.apply)
    rig.assert_rested()
    log = session.log()
    assert (np.flatnonzero(log.gap).tolist(), log.u[t - 1, 0]) == ([t], REST)


@pytest.mark.parametrize(("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_rests_the_plant_however_often_it_comes(client, number, raised):
    rig, handler = Rig(lambda: signal.raise_signal(number)), signal.getsignal(number)

    def apply(u):
        if rig.mishap is None:
            signal.raise_signal(number)
        rig.apply(u)

    with pytest.raises(raised):
        session_on(client).run(rig.read, apply)
    rig.assert_rested()
    assert signal.getsignal(number) == handler


def test_a_deleted_session_rests_the_plant(client):
    session = session_on(client)
    rig = Rig(client.attach(session.id).delete)
    with pytest.raises(NotFound):
        session.run(rig.read, rig.apply)
    rig.assert_rested()


def test_a_run_that_cannot_begin_rests_what_earlier_steps_left_driven(client):
    rig, session = Rig(), session_on(client)
    while rig.inputs[-1] == REST:
        rig.apply(session.step(rig.read()).u)
    client.attach(session.id).delete()
    with pytest.raises(NotFound):
        session.run(rig.read, rig.apply)
    rig.assert_rested()


def test_a_broken_sensor_rests_the_plant(client):
    rig = Rig(lambda: None)
    with pytest.raises(Refused, match="infinite"):
        session_on(client).run(lambda: [np.inf, 0] if rig.mishap is None else rig.read(), rig.apply)
    rig.assert_rested()


def test_an_actuator_that_stays_broken_is_reported(client, caplog):
    with pytest.raises(RuntimeError, match="cable"):
        session_on(client).run(Rig().read, lambda u: fail())
    assert "NOT AT REST" in caplog.text


def test_the_plant_rests_while_the_server_is_away(start_server):
    server = start_server()
    with Client(server.url, patience=300) as client:
        rig, session = Rig(server.kill), session_on(client, sample_time=0.002)
        revival = threading.Thread(target=server.start)

        def apply(u):
            rig.apply(u)
            if u == [REST] and rig.mishap is None and revival.ident is None:
                revival.start()

        session.run(rig.read, apply)
        revival.join()
        rig.assert_rested()
        assert session.log().gap.any()
        assert session.status().status == "finished"

        rig, session, client.patience = Rig(server.kill), session_on(client), 0.2
        with pytest.raises(Unavailable):
            session.run(rig.read, rig.apply, hold=0.1)
        rig.assert_rested()


def test_steps_keep_to_the_sample_time_and_a_lost_sample_is_a_gap(client, caplog):
    rig, session = Rig(), session_on(client, sample_time=0.01, max_steps=30)
    session.run(rig.read, rig.apply, hold=60, on_step=lambda reply: time.sleep(0.03 * (reply.t == 20)))
    assert all(later - rig.times[0] > 0.01 * (t - 1) for t, later in enumerate(rig.times))
    assert session.log().gap[20]
    assert session.overruns >= 1
    assert "overran" in caplog.text


def test_the_ramp_to_rest_keeps_the_pace_of_the_loop(client):
    rig, times = Rig(fail), []
    with pytest.raises(RuntimeError, match="cable"):
        session_on(client, sample_time=0.02).run(
            rig.read, lambda u: (times.append(time.perf_counter()), rig.apply(u)), hold=60
        )
    assert times[-1] - times[-4] > 0.03


def test_an_override_that_reads_as_rest_does_not_hide_the_last_command(client):
    rig, session = Rig(), session_on(client)

    def read():
        return [np.inf, 0] if rig.inputs[-1] != REST else rig.read()

    with pytest.raises(Refused):
        session.run(read, rig.apply, applied=lambda: [REST])
    rig.assert_rested()


def test_the_log_holds_what_a_saturating_actuator_did(client):
    rig, session = Rig(), session_on(client)
    session.run(rig.read, lambda u: rig.apply(np.clip(u, 0, 2)), applied=lambda: rig.inputs[-1])
    assert session.log().u[:, 0].tolist() == rig.inputs[1:]
    rig.assert_rested()


def test_the_command_counts_where_a_read_back_is_missing(client):
    rig, session = Rig(), session_on(client, max_steps=30)
    session.run(rig.read, rig.apply, applied=lambda: [None if len(rig.inputs) % 3 else rig.inputs[-1]])
    rig.assert_rested()
    assert session.log().u[:, 0].tolist() == rig.inputs[1:]


def test_a_run_may_only_listen(client):
    plant, rng, inputs = dc_motor(0), np.random.default_rng(0), []

    def read():
        inputs.append(rng.uniform(-12, 12, 1))
        plant.apply(inputs[-1])
        return plant.read()

    model = session_on(client).run(read, lambda u: None, applied=lambda: inputs[-1])
    np.testing.assert_allclose(model.B, plant.arx()[1], atol=0.02 * np.abs(model.B).max())


def hang():
    time.sleep(600)


def swallowing(function, until):
    """A driver's retry loop, which nothing interrupts."""

    def swallow():
        while not until():
            with suppress(BaseException):
                function()

    return swallow


@pytest.mark.parametrize("during", ["read", "before apply", "after apply", "applied", "on_step"])
def test_a_function_that_hangs_is_interrupted_and_the_plant_rests(client, during):
    rig, session, threads = Rig(hang, during), session_on(client), set()
    with pytest.raises(Stalled, match=f"{during.split()[-1]} did not return within 0.3 s"):
        session.run(
            rig.read,
            lambda u: (threads.add(threading.current_thread()), rig.apply(u)),
            applied=lambda: rig.strike("applied") or rig.inputs[-1],
            on_step=lambda _: rig.strike("on_step"),
            timeout=0.3,
        )
    rig.assert_rested()
    assert threads == {threading.current_thread()}


def test_a_read_that_hangs_has_a_time_limit_by_default(client):
    rig = Rig(hang)
    with pytest.raises(Stalled, match="within 3 s"):
        session_on(client, sample_time=0.01).run(rig.read, rig.apply)
    rig.assert_rested()


def test_the_plant_rests_while_a_read_cannot_be_interrupted(client):
    rig, session = Rig(swallowing(lambda: time.sleep(0.01), until=lambda: rig.inputs[-1] == REST)), session_on(client)
    with pytest.raises(Stalled):
        session.run(rig.read, rig.apply, timeout=0.3)
    rig.assert_rested()
    session.run(rig.read, rig.apply)
    assert session.status().status == "finished"


def test_a_write_that_lands_after_the_rescue_is_undone(client):
    rig = Rig(lambda: eventually(lambda: rig.inputs[-1] == REST), "before apply")
    with ThreadPoolExecutor() as pool, pytest.raises(Stalled):
        pool.submit(session_on(client).run, rig.read, rig.apply, timeout=0.3).result()
    assert [u == REST for u in rig.inputs[-3:]] == [True, False, True]


def test_a_rescue_that_hangs_too_is_reported_and_finished_later(client, caplog):
    rig, link = Rig(lambda: eventually(lambda: "NOT AT REST" in caplog.text)), threading.Lock()

    def over_link(function, *arguments):
        with link:
            return function(*arguments)

    with ThreadPoolExecutor() as pool, pytest.raises(Stalled):
        pool.submit(
            session_on(client).run, partial(over_link, rig.read), partial(over_link, rig.apply), timeout=0.3
        ).result()
    eventually(lambda: "infoloop rescue" not in [thread.name for thread in threading.enumerate()])
    rig.assert_rested()


@pytest.mark.parametrize("returns", [True, False])
@pytest.mark.parametrize(("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_signal_counts_although_read_swallows_it(client, number, raised, returns):
    def swallow():
        with suppress(BaseException):
            signal.raise_signal(number)
        swallowing(lambda: time.sleep(0.01), until=lambda: returns or rig.inputs[-1] == REST)()

    rig, session = Rig(swallow), session_on(client)
    with pytest.raises(raised):
        session.run(rig.read, rig.apply, timeout=600)
    rig.assert_rested()
    assert session.status().status == "running"
