"""Motors of unknown orders step over WebSockets, from one process on the same machine as the server and its database.

Sessions join one by one over the first sixth of the time. A new session's first few hundred steps cost the most; one
that starts from earlier samples is past them. At 10 Hz, ISA jobs on 18 x 50,000 samples follow each other all along.
Latency runs from sending a step to having its reply, once all have joined. Without pause, and with no job, the rate is
the most that one server process can do. Any refused step or failed job ends the benchmark.
"""

import asyncio
import gc
import io
import json
import random
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context

import numpy as np
import uvloop
from websockets.asyncio.client import connect

from infoloop_client import Client
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor
from tests.bench.harness import duration
from tests.servers import Postgres, Server, postgres_programs

# Sessions, whether they have output limits, the samples that they start from, and the seconds between steps.
LABS = {
    "SQLite": [(200, False, 2000, 0.1), (200, False, 0, 0.1), (50, True, 0, 0.1), (16, False, 0, 0), (16, True, 0, 0)],
    "PostgreSQL": [(100, False, 0, 0.1), (16, False, 0, 0)],
}


async def motor(url, seed, period, start, end):
    plant, steps, t = dc_motor(seed), [], 0
    async with connect(url, compression=None, proxy=None) as socket:
        while time.monotonic() < end:
            await asyncio.sleep(start + t * period - time.monotonic())
            sent = time.monotonic()
            await socket.send(json.dumps({"t": t, "x": plant.read()}))
            reply = json.loads(await socket.recv())
            steps.append((sent, time.monotonic() - sent))
            plant.apply(reply["u"])
            t = reply["t"]
    return steps


def separate(url, seconds):
    plant, body, done, end = arx_ipa(0), io.BytesIO(), 0, time.monotonic() + seconds
    u = np.random.default_rng(0).uniform(-0.2, 0.2, (50_000, 18))
    np.savez(body, x=plant.play(u), u=u)
    with Client(url) as client:
        while time.monotonic() < end:
            job = client.request("POST", "/v1/isa", content=body.getvalue()).json()
            while job["state"] in ("queued", "running") and time.monotonic() < end:
                job = client.request("GET", f"/v1/jobs/{job['id']}", params={"wait": 1, "result": False}).json()
            assert job["state"] != "failed", job
            done += job["state"] == "done"
            client.request("DELETE", f"/v1/jobs/{job['id']}")
    return done


async def run_motors(server, ids, period, seconds):
    start, offsets = time.monotonic() + 1, random.Random(0)
    joined, end = start + seconds / 6, start + seconds
    urls = [f"ws://127.0.0.1:{server.port}/v1/sessions/{id}/ws" for id in ids]
    motors = [motor(url, k, period, offsets.uniform(start, joined), end) for k, url in enumerate(urls)]
    sent, latencies = np.concatenate(await asyncio.gather(*motors)).T
    latencies = latencies[(joined <= sent) & (sent < end)]
    tails = {name: duration(np.quantile(latencies, q)) for name, q in {"median": 0.5, "p99": 0.99, "worst": 1}.items()}
    return {"steps a second": len(latencies) / (end - joined), **tails}


def lab(server, sessions, limits, earlier, period, seconds):
    spec, u = dc_motor(0).spec(limits=limits), np.random.default_rng(0).uniform(-12, 12, (earlier, 1))
    if earlier:
        spec["start_from"] = {"x": dc_motor(0).play(u).tolist(), "u": u.tolist()}
    ids = [server.http.post("/v1/sessions", json=spec).json()["id"] for _ in range(sessions)]
    gc.freeze()  # A full collection here would count as latency.
    with ProcessPoolExecutor(1, get_context("spawn")) as other:
        jobs = other.submit(separate, server.url, seconds) if period else None
        figures = uvloop.run(run_motors(server, ids, period, seconds))
        done = jobs and jobs.result()
    return {
        "sessions": sessions,
        "output limits": "yes" if limits else "no",
        "earlier samples": earlier,
        "rate": f"{1 / period:g} Hz" if period else "no pause",
        "ISA jobs done": done,
        **figures,
        "server MB": server.resident_bytes() // 2**20,
    }


def rows(quick):
    for kind in LABS if postgres_programs() and not quick else ["SQLite"]:
        with Postgres() if kind == "PostgreSQL" else nullcontext() as postgres:
            for *sessions, period in LABS[kind][:1] if quick else LABS[kind]:
                with Server(db=postgres and postgres.new_database()) as server:
                    seconds = 30 if period and not quick else 6
                    yield {"database": kind, **lab(server, *sessions, period, seconds)}
