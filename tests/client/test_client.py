import threading

import numpy as np
import pytest

from infoloop_client import Client, InfoloopError, Input, NotFound, OutOfOrder, Output, Refused, Unavailable
from infoloop_sim.rigs import dc_motor
from infoloop_sim.server import free_port
from tests.loops import drive, motor_session


@pytest.mark.parametrize("transport", ["websocket", "rest"])
def test_a_session_from_start_to_deletion(server, transport):
    with Client(server.url, transport=transport) as client:
        session = motor_session(client, name="bench", sample_time=np.float32(0.5))
        x, u = drive(session, dc_motor(0), 100)
        with pytest.raises(Refused, match="current, speed"):
            session.step([1.0])
        assert session.step((None, np.float32(1)), applied=3, time=9).t == 101
        log = session.log()
        np.testing.assert_array_equal(log.x, [*x, [np.nan, 1]])
        np.testing.assert_array_equal(log.u[:-1], [*u[:-1], [3]])
        assert session.log(start=-2).t.tolist() == [99, 100]
        assert session.model().F_interval.shape == (1, 2, 2, 2)
        assert next(client.sessions()).name == "bench"
        assert session.stop().status == "stopping"
        assert client.attach(session.id).step(x[0]).status == "finished"
        with pytest.raises(OutOfOrder):
            session.step(x[1])
        session.delete()
        with pytest.raises(NotFound):
            session.status()


@pytest.mark.parametrize("rows", [200, 30_000])
def test_a_session_starts_from_arrays_of_any_length(client, rows):
    plant, u = dc_motor(0), np.random.default_rng(0).uniform(-12, 12, rows)
    session = motor_session(client, start_from=(plant.play(u[:, None]), u))
    np.testing.assert_allclose(session.model().F, plant.arx()[0], atol=0.02)
    session.step(plant.read())
    assert session.predict([1, 2, 3]).upper.shape == (3, 2)
    assert session.responses()
    assert motor_session(client, start_from=session).model().samples == session.model().samples


def test_a_model_without_past_measurements_keeps_its_shape(client):
    session = motor_session(client, ar_order=0)
    drive(session, dc_motor(0), 30)
    assert session.model().F.shape == (0, 2, 2)


@pytest.mark.parametrize("limit", [np.nan, np.inf, np.float32("nan")])
def test_a_limit_that_is_not_finite_is_never_dropped(client, limit):
    with pytest.raises(Refused, match="finite"):
        client.session([Input("u", -1, 1)], [Output("y", max=limit)])


def test_a_wrong_address_is_reported_at_once(server):
    nowhere = f"http://127.0.0.1:{free_port()}"
    with Client(nowhere, patience=1e6) as client, pytest.raises(Unavailable, match="infoloop serve"):
        motor_session(client)
    with Client([nowhere, server.url]) as client:
        assert motor_session(client).t == 0
    with pytest.raises(InfoloopError, match="http://"):
        Client("rig:8000")


@pytest.mark.parametrize("same_measurement", [True, False])
def test_a_reply_lost_to_an_interrupt_is_neither_repeated_nor_mistaken(client, monkeypatch, same_measurement):
    session = motor_session(client)
    _, u = drive(session, dc_motor(0), 10)

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(session._stepper._socket, "recv", interrupted)
    with pytest.raises(KeyboardInterrupt):
        session.step([1, 2])
    reply, log = session.step([1, 2] if same_measurement else [3, 4]), session.log(start=10)
    if same_measurement:
        assert (reply.t, log.x.tolist(), log.gap.tolist()) == (11, [[1, 2]], [False])
    else:
        assert (reply.t, log.x.tolist(), log.gap.tolist()) == (12, [[1, 2], [3, 4]], [False, True])
        assert log.u[0] == u[-1]


def test_a_lone_channel_and_a_computed_count_mean_what_they_say(client):
    session = client.session(Input("heat", 0, 100), "temp", max_steps=60 / 0.01)
    assert session.outputs == [Output("temp")]
    assert client.create_session(session.status().spec).status().spec["stop"]["max_steps"] == 6000
    for inputs in (["heat"], [("heat", 0, 100)], [Output("heat", 0, 100)]):
        with pytest.raises(Refused, match=r"expected Input\(name, min, max\)"):
            client.session(inputs, ["temp"])


def test_a_masked_value_is_missing_and_what_is_no_number_is_refused(client):
    session = motor_session(client)
    for x in ("12 V", {"current": 1, "speed": 2}, [[1, 2], [3]], np.array([1j, 2])):
        with pytest.raises(Refused, match="real numbers"):
            session.step(x)
    session.step(np.ma.array([1, 99], mask=[False, True]))
    np.testing.assert_array_equal(session.log().x, [[1, np.nan]])


def test_a_log_keeps_its_gaps_as_an_object_and_as_a_file(client, tmp_path):
    session, plant = motor_session(client), dc_motor(0)
    drive(session, plant, 100)
    plant.play(np.full((200, 1), 12.0))
    plant.apply(session.step(plant.read(), gap=True).u)
    drive(session, plant, 100)
    log, uploads = session.log(), list(client.uploads())
    with (tmp_path / "run.csv").open("wb") as file:
        session.write_log(file)
    for source in (log, tmp_path / "run.csv", str(tmp_path / "run.csv")):
        np.testing.assert_allclose(motor_session(client, start_from=source).model().F, session.model().F, atol=1e-5)
    assert list(client.uploads()) == uploads
    assert np.flatnonzero(np.isnan(log.with_gaps()[1])).tolist() == [100]
    assert np.isnan(session.log(max_rows=3).with_gaps()[0][1::2]).all()
    from_log, from_session = (client.fit(data, order=2, polish=False).result() for data in (log, session))
    np.testing.assert_allclose(from_log.poles, from_session.poles, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "http://127.0.0.1:port"}, "HOST:PORT"),
        ({"transport": "ws"}, "'websocket' or 'rest'"),
        ({"token_file": "absent.token"}, "absent.token"),
        ({"token": "secret\nsecret"}, "one line"),
        ({"url": "https://127.0.0.1", "ca_file": "absent.pem"}, "absent.pem"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(InfoloopError, match=cause) as caught:
        Client(**settings)
    assert "secret" not in str(caught.value)


def test_a_wrong_path_and_a_closed_client_are_named(server):
    with Client(f"{server.url}/v1") as client, pytest.raises(NotFound, match="no route POST '/v1/v1/sessions'"):
        motor_session(client)
    with Client(server.url) as client:
        session = motor_session(client)
    for use in (session.model, lambda: session.step([0, 0])):
        with pytest.raises(InfoloopError, match="`with` block"):
            use()


def test_a_full_queue_is_waited_for(start_server):
    server, x = start_server("--workers", 0, "--max-queued-jobs", 1), np.zeros((100, 2))
    with Client(server.url, patience=0) as hasty, Client(server.url) as patient:
        first = hasty.isa(x)
        with pytest.raises(Unavailable, match="queue_full"):
            hasty.isa(x)
        threading.Timer(0.3, first.cancel).start()
        assert patient.isa(x).state == "queued"
        assert patient.job(first.id).state == "failed"
