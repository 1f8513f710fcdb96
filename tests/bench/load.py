"""Motors of unknown orders step over WebSockets, from one process on the same machine as the server and its database.

Sessions join one by one over the first sixth of the time. A new session's first few hundred steps cost the most; one
that starts from earlier samples is past them. At 10 Hz, an ISA job on 18 x 50,000 samples runs all along: the jobs were
queued beforehand, or each is sent and deleted meanwhile. Latency runs from sending a step to having its reply, once all
have joined. Each plant keeps its clock: a step that a late reply held up has that wait added. Without pause, and with
no job, the rate is the most that one server process can do. Any refused step or failed job ends the benchmark.
"""

import gc
import heapq
import io
import random
import selectors
import socket
import time
from array import array
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context

import numpy as np
import orjson
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from infoloop_client import Client
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor
from tests.bench.harness import duration
from tests.servers import Postgres, Server, postgres_programs

# Sessions, whether they have output limits, the samples that they start from, and how the jobs come.
LABS = {
    "SQLite": [
        (200, False, 1000, "queued"),
        (200, False, 1000, "sent"),
        (200, False, 0, "queued"),
        (150, False, 0, "queued"),
        (75, True, 0, "queued"),
        (16, False, 0, None),
        (16, True, 0, None),
    ],
    "PostgreSQL": [(100, False, 0, "queued"), (16, False, 0, None)],
}


class Motor:
    """A plant on a bare socket. An event loop's layers would take as much of the two cores as the server does."""

    def __init__(self, server, id, seed, due):
        self.plant, self.t, self.due, self.held_up = dc_motor(seed), 0, due, 0.0
        self.socket = socket.create_connection(("127.0.0.1", server.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.protocol = ClientProtocol(parse_uri(f"ws://127.0.0.1:{server.port}/v1/sessions/{id}/ws"))
        self.protocol.send_request(self.protocol.connect())
        self._flush()
        while self.protocol.state is not State.OPEN:
            self.receive()

    def send(self):
        self.protocol.send_text(orjson.dumps({"t": self.t, "x": self.plant.read()}))
        self.sent = time.monotonic()
        self._flush()

    def receive(self):
        """Whether a reply came. The plant then takes its input."""
        data, t = self.socket.recv(4096), self.t
        assert data, "the server closed the connection"
        self.protocol.receive_data(data)
        for event in self.protocol.events_received():
            if isinstance(event, Frame) and event.opcode is Opcode.TEXT:
                reply = orjson.loads(event.data)
                assert reply.get("t") == t + 1, reply
                self.plant.apply(reply["u"])
                self.t += 1
        self._flush()
        return self.t > t

    def _flush(self):
        for data in self.protocol.data_to_send():
            self.socket.sendall(data)


def drive(motors, period, end):
    """For each step: when it was due, how late it left through the generator's fault, and its latency."""
    steps, waiting = array("d"), sorted((motor.due, k) for k, motor in enumerate(motors))
    with selectors.DefaultSelector() as selector:
        for k, motor in enumerate(motors):
            selector.register(motor.socket, selectors.EVENT_READ, k)
        while selector.get_map():
            ready = selector.select(waiting[0][0] - time.monotonic() if waiting else None)
            now = time.monotonic()
            for key, _ in ready:
                if (motor := motors[key.data]).receive():
                    steps.extend((motor.due, motor.sent - motor.due - motor.held_up, now - motor.sent + motor.held_up))
                    motor.due = motor.due + period if period else now
                    motor.held_up = max(now - motor.due, 0)
                    if motor.due < end:
                        heapq.heappush(waiting, (motor.due, key.data))
                    else:
                        selector.unregister(motor.socket).fileobj.close()
            while waiting and waiting[0][0] <= now:
                motors[heapq.heappop(waiting)[1]].send()
    return np.reshape(steps, (-1, 3)).T


def isa_request():
    plant, body = arx_ipa(0), io.BytesIO()
    u = np.random.default_rng(0).uniform(-0.2, 0.2, (50_000, 18))
    np.savez(body, x=plant.play(u), u=u)
    return body.getvalue()


def send_jobs(url, seconds):
    body, done, end = isa_request(), 0, time.monotonic() + seconds
    with Client(url) as client:
        while time.monotonic() < end:
            job = client.request("POST", "/v1/isa", content=body).json()
            while job["state"] in ("queued", "running") and time.monotonic() < end:
                job = client.request("GET", f"/v1/jobs/{job['id']}", params={"wait": 1, "result": False}).json()
            assert job["state"] != "failed", job
            done += job["state"] == "done"
            client.request("DELETE", f"/v1/jobs/{job['id']}")
    return done


def beside_sent_jobs(server, seconds, measure):
    with ProcessPoolExecutor(1, get_context("spawn")) as other:
        done = other.submit(send_jobs, server.url, seconds + 2)
        return measure() | {"ISA jobs done": done.result()}


def beside_queued_jobs(server, seconds, measure):
    body = isa_request()
    with Client(server.url) as client:
        while server.metric('infoloop_jobs{state="queued"}') < 3 * seconds:
            client.request("POST", "/v1/isa", content=body)
    before, figures = server.metric('infoloop_jobs{state="done"}'), measure()
    assert server.metric('infoloop_jobs{state="queued"}'), "the jobs ran out"
    assert not server.metric('infoloop_jobs{state="failed"}')
    return figures | {"ISA jobs done": int(server.metric('infoloop_jobs{state="done"}') - before)}


def run_motors(server, ids, period, seconds):
    start, offsets = time.monotonic() + 2, random.Random(0)
    joined, end = start + seconds / 6, start + seconds
    motors = [Motor(server, id, k, offsets.uniform(start, joined)) for k, id in enumerate(ids)]
    gc.freeze()  # A full collection here would count as latency.
    before = server.metric("process_cpu_seconds_total")
    due, lateness, latencies = drive(motors, period, end)
    cpu, elapsed = server.metric("process_cpu_seconds_total") - before, time.monotonic() - joined
    latencies = latencies[due >= joined]
    tails = {name: duration(np.quantile(latencies, q)) for name, q in {"median": 0.5, "p99": 0.99, "worst": 1}.items()}
    return {
        "steps a second": len(latencies) / elapsed,
        **tails,
        "sent late, p99": duration(np.quantile(lateness, 0.99)),
        "server CPU a step": duration(cpu / len(due)),
        "server MB": server.resident_bytes() // 2**20,
    }


def lab(server, sessions, limits, earlier, jobs, seconds):
    spec, u = dc_motor(0).spec(limits=limits), np.random.default_rng(0).uniform(-12, 12, (earlier, 1))
    if earlier:
        spec["start_from"] = {"x": dc_motor(0).play(u).tolist(), "u": u.tolist()}
    ids = [server.http.post("/v1/sessions", json=spec).json()["id"] for _ in range(sessions)]
    measure = partial(run_motors, server, ids, 0.1 if jobs else 0, seconds)
    beside = {"queued": beside_queued_jobs, "sent": beside_sent_jobs}
    return {
        "sessions": sessions,
        "output limits": "yes" if limits else "no",
        "earlier samples": earlier,
        "rate": "10 Hz" if jobs else "no pause",
        "jobs": jobs,
        **(beside[jobs](server, seconds, measure) if jobs else measure() | {"ISA jobs done": None}),
    }


def rows(quick):
    for kind in LABS if postgres_programs() and not quick else ["SQLite"]:
        with Postgres() if kind == "PostgreSQL" else nullcontext() as postgres:
            for *sessions, jobs in LABS[kind][:1] if quick else LABS[kind]:
                with Server(db=postgres and postgres.new_database()) as server:
                    yield {"database": kind, **lab(server, *sessions, jobs, 30 if jobs and not quick else 6)}
