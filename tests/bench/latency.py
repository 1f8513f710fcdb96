"""A durable step on loopback, beside a bare FastAPI echo of the same message. The ways take turns, 100 steps each.

The raw socket sends and parses JSON with the standard library, as a user's own loop would. Tails are of that socket.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
from websockets.sync.client import connect

from infoloop_client import Client
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor
from infoloop_sim.server import free_port, wait_until_healthy
from tests.bench.harness import duration, timed
from tests.servers import Server

ECHO = """
import sys, fastapi, pydantic, uvicorn
app = fastapi.FastAPI()
app.get("/healthz")(lambda: True)
Step = pydantic.create_model("Step", t=int, x=list[float])
@app.websocket("/")
async def echo(socket: fastapi.WebSocket):
    await socket.accept()
    async for text in socket.iter_text():
        await socket.send_text(Step.model_validate_json(text).model_dump_json())
uvicorn.run(app, port=int(sys.argv[1]), log_level="error")
"""

CASES = {
    "motor, orders given": (dc_motor, {"limits": False, "model": {"ar_order": 1, "input_order": 1}}),
    "motor, orders unknown, output limits": (dc_motor, {}),
    "18 x 18, horizon 1": (arx_ipa, {"design": {"horizon": 1}}),
    "18 x 18, looking ahead": (arx_ipa, {}),
}


@contextmanager
def echo_server():
    port = free_port()
    with subprocess.Popen([sys.executable, "-c", ECHO, str(port)]) as process:
        try:
            wait_until_healthy(f"http://127.0.0.1:{port}", process)
            yield f"ws://127.0.0.1:{port}/"
        finally:
            process.terminate()


class Raw:
    def __init__(self, socket):
        self.socket, self.t = socket, 0

    def __call__(self, x):
        self.socket.send(json.dumps({"t": self.t, "x": x}))
        self.t += 1
        return json.loads(self.socket.recv()).get("u")


def measure(server, echo_url, make_plant, fields, rounds):
    def new_session():
        return server.http.post("/v1/sessions", json=make_plant(0).spec(**fields)).raise_for_status().json()["id"]

    with (
        connect(echo_url, compression=None, proxy=None) as echo,
        connect(f"ws://127.0.0.1:{server.port}/v1/sessions/{new_session()}/ws", proxy=None) as socket,
        Client(server.url) as client,
        Client(server.url, transport="rest") as rest_client,
    ):
        session, rest_session = client.attach(new_session()), rest_client.attach(new_session())
        ways = {
            "echo": Raw(echo),
            "raw": Raw(socket),
            "client": lambda x: session.step(x).u,
            "rest": lambda x: rest_session.step(x).u,
        }
        plants, times = {way: make_plant(0) for way in ways}, {way: [] for way in ways}
        for _ in range(rounds):
            for way, step in ways.items():
                for _ in range(10 if way == "rest" else 100):
                    x, start = plants[way].read(), time.perf_counter()
                    u = step(x)
                    times[way].append(time.perf_counter() - start)
                    plants[way].apply(u or plants[way].rest)
    return {way: np.array(seconds[len(seconds) // 10 :]) for way, seconds in times.items()}


def rows(quick):
    with Server() as server, echo_server() as echo_url:
        for name, (make_plant, fields) in CASES.items():
            times = measure(server, echo_url, make_plant, fields, 15 if quick else 150)
            median = {way: np.median(seconds) for way, seconds in times.items()}
            yield {
                "plant": name,
                "echo": duration(median["echo"]),
                "step": duration(median["raw"]),
                "over the echo": median["raw"] / median["echo"],
                "p99.9 over the median": np.quantile(times["raw"], 0.999) / median["raw"],
                "the echo's": np.quantile(times["echo"], 0.999) / median["echo"],
                "client over raw": median["client"] / median["raw"],
                "REST": duration(median["rest"]),
            }
        starts = []
        for _ in range(1 if quick else 5):
            server.stop()
            starts.append(timed(server.start)[0])
        help_command = [sys.executable, "-m", "infoloop", "--help"]
        yield {
            "warm start": duration(np.median(starts)),
            "--help": duration(timed(lambda: subprocess.run(help_command, capture_output=True, check=True))[0]),
        }
