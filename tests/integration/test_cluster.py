"""Two real servers on one PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from infoloop_client import Client, Input, Refused
from infoloop_sim.rigs import dc_motor
from tests.client.test_lease import assert_refused
from tests.loops import Loop, drive, eventually, motor_session
from tests.servers import Server


@pytest.fixture(scope="module")
def pair(postgres_server):
    url = postgres_server.new_database()
    # Both find the database empty.
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        yield list(pool.map(stack.enter_context, [Server(db=url), Server(db=url)]))


def test_any_server_takes_any_step(pair):
    alone, shared = Loop(pair[0]).run(100), Loop(pair[0])
    for choice in np.random.default_rng(0).integers(2, size=100):
        reply = shared.step(pair[choice])
        assert shared.send(shared.last, pair[1 - choice]).json() == reply
    assert shared.u == alone.u
    shared.step(pair[0])
    assert shared.get("/model", pair[1]) == shared.get("/model", pair[0])


def test_racing_writers_never_both_win(pair):
    loop, winners = Loop(pair[0]), []
    with ThreadPoolExecutor() as pool:
        for t in range(60):
            answers = list(pool.map(loop.send, [{"t": t, "x": [k, t]} for k in (0, 1)], pair))
            statuses = [answer.status_code for answer in answers]
            assert sorted(statuses) == [200, 409]
            winners.append([statuses.index(200), t])
    assert [row["x"] for row in loop.rows()] == winners
    assert loop.get("/model", pair[0]) == loop.get("/model", pair[1])


def test_a_stop_and_a_deletion_reach_the_other_server_at_once(pair):
    loop = Loop(pair[0]).run(20)
    pair[1].http.post(f"{loop.path}/stop")
    assert loop.step()["status"] == "finished"
    pair[1].http.delete(loop.path)
    assert loop.send({"t": 21, "x": [0, 0]}).status_code == 404
    assert loop.send(loop.last).status_code == 404


def test_all_servers_honour_a_lease(pair):
    with Client(pair[0].url) as here, Client(pair[1].url) as there:
        id, plant = here.session(Input("voltage", -12, 12), ["current", "speed"], max_steps=20).id, dc_motor(0)
        there.attach(id).step([0, 0])

        def intrude(reply):
            if reply.t == 5:
                with pytest.raises(Refused, match="in_use"):
                    there.attach(id).step([0, 0])
                assert_refused(there.attach(id))

        here.attach(id).run(plant.read, plant.apply, on_step=intrude, timeout=60)
        assert there.attach(id).status().status == "finished"


def test_a_lost_database_refuses_steps_until_it_is_back(pair, postgres_server):
    loop, twin = Loop(pair[0]).run(20), Loop(pair[0]).run(40)
    postgres_server.crash()
    try:
        refused = loop.send({"t": 20, "x": [5.0, 5.0]})
        assert (refused.status_code, refused.json()["code"]) == (503, "storage_unavailable")
        assert pair[0].http.get("/healthz").status_code == 503
    finally:
        postgres_server.start()
    eventually(lambda: all(server.http.get("/healthz").is_success for server in pair))
    assert loop.run(20).u == twin.u
    loop.assert_logged()


def test_a_client_moves_on_when_its_server_dies(pair):
    with Client([server.url for server in pair]) as client:
        session, plant = motor_session(client), dc_motor(0)
        before = drive(session, plant, 30)
        pair[0].kill()
        x, u = map(np.vstack, zip(before, drive(session, plant, 30), strict=True))
        log = session.log()
    pair[0].start()
    assert client.url == pair[1].url
    assert (log.x.tolist(), log.u.tolist()) == (x.tolist(), u.tolist())
