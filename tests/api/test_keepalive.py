import asyncio
import json
import sys

from websockets.asyncio.client import connect

from infoloop_sim.server import INFOLOOP
from tests.loops import Loop
from tests.servers import Server

# The command, with uvicorn's defaults for pings cut from 20 s each. What the server sets itself still holds.
HURRIED = """
import functools, uvicorn, infoloop.cli
uvicorn.Config.__init__ = functools.partialmethod(uvicorn.Config.__init__, ws_ping_interval=0.05, ws_ping_timeout=0.05)
infoloop.cli.main()
"""


def test_a_client_that_answers_no_pings_stays_connected():
    async def late_step(url):
        async with connect(url, ping_interval=None, proxy=None) as socket:
            socket.transport.pause_reading()
            await asyncio.sleep(1)
            socket.transport.resume_reading()
            await socket.send(json.dumps({"t": 0, "x": [0, 0]}))
            return json.loads(await socket.recv())

    server = Server()
    server.command[: len(INFOLOOP)] = sys.executable, "-c", HURRIED
    with server:
        assert asyncio.run(late_step(f"ws://127.0.0.1:{server.port}{Loop(server).path}/ws"))["t"] == 1
