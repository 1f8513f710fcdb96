import asyncio
import json

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from infoloop.online import SessionSpec
from infoloop.runtime.jobs.workers import Limits, Pool
from infoloop.runtime.messages import Step
from infoloop.runtime.sessions import SessionLimits, Sessions
from infoloop.store.location import open_migrated
from infoloop.web import session_view
from infoloop.web.feeds import Feeds
from infoloop_sim.rigs import dc_motor
from tests.loops import SPEC, Loop, drive, motor_session


def viewer(server, id):
    return connect(f"ws://127.0.0.1:{server.port}/v1/sessions/{id}/watch", proxy=None)


def view_until(socket, condition):
    view = {}
    for _ in range(500):
        view |= json.loads(socket.recv(60))
        socket.send("")
        if condition(view):
            return view
    raise AssertionError("the condition never held")


def has_band(view):
    return "lower" in view.get("recent", {}) and "history" in view


def test_the_view_holds_the_log_thinned_and_a_band_that_covers_it(server, client):
    session = motor_session(client)
    x, u = drive(session, dc_motor(0), 2 * session_view.HISTORY_ROWS + 1)
    with viewer(server, session.id) as socket:
        view = view_until(socket, has_band)
        assert json.loads(socket.recv(60)).keys() == {"status", "now"}
    recent, history = view["recent"], view["history"]
    assert recent["x"] == x[-session_view.RECENT_ROWS :].T.tolist()
    assert (history["stride"], history["u"]) == (3, u[::3].T.tolist())
    covered = (np.array(recent["lower"]) <= recent["x"]) & (np.array(recent["x"]) <= recent["upper"])
    assert 0.91 < covered.mean() < 0.99


def test_no_line_and_no_prediction_reaches_across_a_gap(server):
    loop = Loop(server).run(40)
    loop.step(gap=True)
    with viewer(server, loop.run(5).id) as socket:
        recent = view_until(socket, has_band)["recent"]
    assert [t for t, x in zip(recent["t"], recent["x"][0], strict=True) if x is None] == [39.5]
    assert [t for t, low in zip(recent["t"], recent["lower"][0], strict=True) if low is None] == [0, 40]


def test_a_slow_viewer_is_dropped_and_the_others_go_on(server):
    loop = Loop(server).run(5)
    with viewer(server, loop.id) as slow:
        assert json.loads(slow.recv(60))["status"]["t"] == 5
        loop.run(5)
        assert json.loads(slow.recv(60))["error"]["code"] == "slow_viewer"
        with pytest.raises(ConnectionClosed):
            slow.recv(60)
    with viewer(server, loop.id) as other:
        assert json.loads(other.recv(60))["status"]["t"] == 10


def test_an_unknown_session_is_an_error_frame(server):
    with viewer(server, "nothing") as socket:
        assert json.loads(socket.recv(60))["error"]["code"] == "not_found"


def test_viewers_share_one_computation_and_an_idle_session_needs_no_more(tmp_path, monkeypatch):
    made, knowledge = [], session_view.knowledge
    monkeypatch.setattr(session_view, "knowledge", lambda *arguments: made.append(1) or knowledge(*arguments))

    async def watch(database):
        sessions, plant = Sessions(database, SessionLimits(1, 1 << 30, 600)), dc_motor(0)
        id = (await sessions.create(SessionSpec(**SPEC))).id
        for t in range(50):
            plant.apply((await sessions.step(id, Step(t=t, x=plant.read())))["u"])
        feeds = Feeds(database, sessions, Pool(1, Limits(60, 1024)))
        viewers = [(feeds[id], {}) for _ in range(5)]
        while not all("model" in seen for _, seen in viewers):
            await asyncio.gather(*(feed.frame(seen) for feed, seen in viewers))
        await asyncio.sleep(1.5)
        return [json.loads(await feed.frame(seen)) for feed, seen in viewers]

    with open_migrated(str(tmp_path / "loop.db")) as database:
        frames = asyncio.run(watch(database))
    assert len(made) == 1
    assert not any("model" in frame for frame in frames)
