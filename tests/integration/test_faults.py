"""Kills, power cuts, a full disk: no acknowledged step is lost or counted twice."""

import json
import resource
import sqlite3
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from infoloop_client import Client, OutOfOrder, Unavailable
from infoloop_client._errors import error_in
from infoloop_sim.rigs import dc_motor
from tests.api.test_steps import socket_of
from tests.bench.soak import soak
from tests.loops import Loop, drive, motor_session


def lose_steps(server, session, first):
    """What a power cut does to SQLite: the last commits never happened."""
    with closing(sqlite3.connect(server.db)) as database, database:
        key = database.execute("SELECT key FROM sessions WHERE id = ?", [session.id]).fetchone()[0]
        database.execute("DELETE FROM steps WHERE session = ? AND t >= ?", [key, first])
        database.execute("DELETE FROM blobs WHERE key LIKE ?", [f"session/{session.id}/snapshot/%"])


def test_loops_go_on_through_kills():
    outcome = soak(kills=3, loops=6)
    assert outcome["steps"] > 0
    assert outcome["loops with a wrong log"] == 0


def test_a_restart_keeps_the_reply_the_prior_and_the_stop(start_server):
    server = start_server()
    earlier = Loop(server).run(100)
    loop = Loop(server, seed=1, start_from={"session": earlier.id}).run(50)
    reply, model = loop.step(), loop.get("/model")
    server.http.delete(earlier.path)
    server.http.post(f"{loop.path}/stop")
    server.kill()
    server.start()
    assert loop.send(loop.last).json() == reply
    assert loop.get("/model") == model
    assert loop.step()["status"] == "finished"
    assert server.stop() == 0
    assert not Path(f"{server.db}-wal").exists()
    assert "error" not in server.log


def test_a_shutdown_ends_a_wait_for_a_job_and_tells_a_request_that_it_cuts_short(start_server):
    server = start_server("--workers", 0)
    id = server.http.post("/v1/isa", json={"x": [[0, 1], [1, 0]]}).raise_for_status().json()["id"]
    with (
        closing(HTTPConnection("127.0.0.1", server.port)) as waiting,
        closing(HTTPConnection("127.0.0.1", server.port)) as endless,
    ):
        waiting.request("GET", f"/v1/jobs/{id}?wait=600")
        endless.request("POST", "/v1/uploads", b"a,b", {"Content-Length": "1000"})
        server.http.get(f"/v1/jobs/{id}?wait=0.2")
        assert server.stop() == 0
        assert json.load(waiting.getresponse())["state"] == "queued"
        cut = endless.getresponse()
        assert cut.status == 503
        assert isinstance(error_in(json.load(cut)), Unavailable)
    assert "Traceback" not in server.log


@pytest.mark.parametrize(("transport", "first_lost"), [("websocket", 30), ("websocket", 0), ("rest", 49)])
def test_the_client_replays_what_the_journal_lost(server, transport, first_lost):
    with Client(server.url, transport=transport) as client:
        session, plant = motor_session(client), dc_motor(0)
        before = drive(session, plant, 50)
        lose_steps(server, session, first_lost)
        # The replayed steps now get other replies than the plant was given.
        session.stop()
        x, u = map(np.vstack, zip(before, drive(session, plant, 5), strict=True))
        log = session.log()
        assert (log.x.tolist(), log.u.tolist()) == (x.tolist(), u.tolist())


def test_steps_that_the_client_never_saw_cannot_be_replayed(server, client):
    session = motor_session(client)
    drive(session, dc_motor(0), 10)
    newcomer = client.attach(session.id)
    lose_steps(server, session, 5)
    with pytest.raises(OutOfOrder) as refused:
        newcomer.step([0, 0])
    assert refused.value.expected_t == 5


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_the_step_and_loses_nothing(start_server):
    server = start_server()
    loop, twin = Loop(server).run(40), Loop(server).run(80)
    _, unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (Path(f"{server.db}-wal").stat().st_size, unlimited))
    for _ in range(2):
        refused = loop.send({"t": 40, "x": [5.0, 5.0]})
        assert (refused.status_code, refused.json()["code"]) == (503, "storage_unavailable")
    assert loop.get()["t"] == 40
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert loop.run(40).u == twin.u
    loop.assert_logged()
    assert server.metric('infoloop_steps_refused_total{code="storage_unavailable"}') == 2
    assert server.metric("infoloop_step_seconds_count") == 162
    assert server.metric("infoloop_sessions") == 2


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_limits_hold_under_a_memory_cap(start_server):
    server = start_server("--session-memory", 100)
    loop, cap = Loop(server).run(5), int(server.metric("process_virtual_memory_bytes")) + 2**31
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (cap, cap))
    largest = {
        "inputs": [{"name": f"u{k}", "min": -1, "max": 1} for k in range(64)],
        "outputs": [{"name": f"x{k}"} for k in range(64)],
        "model": {"ar_order": 16, "input_order": 16},
        "design": {"horizon": 256},
    }
    statuses = [server.http.post("/v1/sessions", json=largest).status_code for _ in range(12)]
    assert (statuses[0], statuses[-1]) == (201, 503)
    assert server.http.post("/v1/sessions", json=largest | {"model": {"ar_order": 33}}).status_code == 422
    endless = (b" " * 2**20 for _ in range(50))
    assert server.http.post("/v1/sessions", content=endless).json()["code"] == "too_large"
    cap = int(server.metric("process_virtual_memory_bytes")) + 2**28
    resource.prlimit(server.process.pid, resource.RLIMIT_AS, (cap, cap))
    assert server.http.post("/v1/uploads", content=bytes(200 << 20)).json()["code"] == "out_of_memory"
    loop.run(5).assert_logged()


def test_more_plants_connect_than_the_shell_allows_files(start_server):
    server = start_server()
    loop = Loop(server)
    server.kill()
    server.command = ["sh", "-c", 'ulimit -S -n 64 && exec "$@"', "sh", *server.command]
    server.start()
    with ExitStack() as stack:
        for t in range(100):
            socket = stack.enter_context(socket_of(loop))
            socket.send(json.dumps({"t": t, "x": [0, 0]}))
            assert json.loads(socket.recv())["t"] == t + 1


def test_limit_crossings_are_counted(server):
    before = server.metric("infoloop_limit_crossings_total")
    loop = Loop(server, outputs=[{"name": "current", "max": 3}, {"name": "speed"}]).run(5)
    loop.step(x=[4.0, 0.0])
    loop.send(loop.last)
    assert server.metric("infoloop_limit_crossings_total") - before == loop.get()["crossings"] == 1


def test_a_crossing_and_the_travel_are_reported_and_survive_a_kill(start_server):
    server = start_server()
    inputs = [{"name": "voltage", "min": -12, "max": 12, "resolution": 0.1, "max_travel": 0.5}]
    loop = Loop(server, inputs=inputs, outputs=[{"name": "current", "max": 3}, {"name": "speed"}]).run(300)
    refused = loop.send({"t": 300, "x": loop.plant.read(), "applied": [65535]})
    assert (refused.status_code, "applied for 'voltage'" in refused.json()["message"]) == (422, True)
    loop.step(x=[4.0, 0.0])
    assert loop.step(x=[3.9, 0.0])["status"] == "finished"
    server.kill()
    server.start()
    status = loop.get()
    crossing = {"code": "limit_crossed", "message": "output 'current' read 4 at step 300, 1 beyond its limit of 3"}
    assert status["warnings"] == [crossing] == loop.get("/model")["warnings"][:1]
    assert status["travel"] == [pytest.approx(sum(abs(b - a) for (a,), (b,) in pairwise([[0], *loop.u])))]
    assert 10 < status["travel"][0] <= 0.5 * 302
