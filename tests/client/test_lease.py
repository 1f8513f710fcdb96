"""Only one program at a time drives a plant."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from infoloop_client import Refused
from tests.client.test_run import Rig, fail, session_on
from tests.loops import eventually

PROGRAM = """
import sys
from infoloop_client import Client
with Client(sys.argv[1], transport=sys.argv[3]) as client:
    client.attach(sys.argv[2]).run(lambda: [0, 0], lambda u: print(*u, flush=True))
"""


def assert_refused(session):
    rig = Rig()
    with pytest.raises(Refused, match="in_use"):
        session.run(rig.read, rig.apply)
    assert (len(rig.inputs), rig.times) == (1, [])


@pytest.mark.parametrize(("transport", "end"), [("websocket", signal.SIGKILL), ("rest", signal.SIGTERM)])
def test_a_second_program_is_refused_until_the_first_has_ended(server, client, transport, end):
    id = session_on(client, sample_time=1).id
    with subprocess.Popen([sys.executable, "-c", PROGRAM, server.url, id, transport], stdout=subprocess.PIPE) as first:
        try:
            assert first.stdout.readline()
            assert_refused(client.attach(id))
            with pytest.raises(Refused, match="in_use"):
                client.attach(id).step([0, 0])
            assert first.stdout.readline()
            assert first.poll() is None
        finally:
            first.send_signal(end)
            first.communicate()
    session, rig = client.attach(id), Rig()
    with pytest.raises(RuntimeError, match="cable"):
        session.run(rig.read, rig.apply, realtime=False, on_step=lambda _: fail())
    assert session.log().gap[-1]


def test_a_loop_that_holds_no_lease_is_not_taken_over(client):
    session, done = session_on(client, sample_time=1, max_steps=None), threading.Event()

    def own_loop():
        while not done.wait(0.2):
            session.step([0, 0])

    with ThreadPoolExecutor() as pool:
        stepping = pool.submit(own_loop)
        try:
            eventually(lambda: session.t)
            assert_refused(client.attach(session.id))
        finally:
            done.set()
        stepping.result()


def test_a_run_that_has_ended_lets_the_next_begin_at_once(client, caplog):
    session, rig = session_on(client), Rig(fail)
    with pytest.raises(RuntimeError, match="cable"):
        session.run(rig.read, rig.apply)
    client.attach(session.id).run(rig.read, rig.apply)
    rig.assert_rested()
    assert "another program" not in caplog.text
