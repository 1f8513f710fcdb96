"""Motors (orders unknown, output limits) step over WebSockets at 10 Hz each, from one process on the same machine.

Latency runs from sending a step to having its reply. ISA jobs on 18 x 50,000 samples follow each other all along.
The rows in which each motor steps without pause, with no job, give the most that one server process can do.
"""

import asyncio
import io
import json
import time
from contextlib import nullcontext

import numpy as np
from websockets.asyncio.client import connect

from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor
from tests.bench.harness import duration
from tests.servers import Postgres, Server, postgres_programs


async def motor(url, seed, period, start, end):
    plant, latencies, t = dc_motor(seed), [], 0
    async with connect(url, compression=None, proxy=None) as socket:
        while time.perf_counter() < end:
            await asyncio.sleep(start + t * period - time.perf_counter())
            sent = time.perf_counter()
            await socket.send(json.dumps({"t": t, "x": plant.read()}))
            reply = json.loads(await socket.recv())
            latencies.append(time.perf_counter() - sent)
            plant.apply(reply["u"])  # A refusal has none, and ends the benchmark.
            t = reply["t"]
    return latencies


def separate(server, body, end):
    done = 0
    while time.perf_counter() < end:
        job = server.http.post("/v1/isa", content=body, headers={"Content-Type": "application/x-npz"}).json()
        while job["state"] in ("queued", "running") and time.perf_counter() < end:
            job = server.http.get(f"/v1/jobs/{job['id']}", params={"wait": 1, "result": False}).json()
        assert job["state"] != "failed", job
        done += job["state"] == "done"
    server.http.delete(f"/v1/jobs/{job['id']}")
    return done


async def lab(server, sessions, period, seconds, isa_body):
    ids = [server.http.post("/v1/sessions", json=dc_motor(0).spec()).json()["id"] for _ in range(sessions)]
    start = time.perf_counter() + 2
    motors = [
        motor(
            f"ws://127.0.0.1:{server.port}/v1/sessions/{id}/ws",
            k,
            period,
            start + period * k / sessions,
            start + seconds,
        )
        for k, id in enumerate(ids)
    ]
    jobs = asyncio.to_thread(separate, server, isa_body, start + seconds) if isa_body else asyncio.sleep(0)
    done, *latencies = await asyncio.gather(jobs, *motors)
    latencies = np.concatenate(latencies)
    return {
        "sessions": sessions,
        "rate": f"{1 / period:g} Hz" if period else "no pause",
        "ISA jobs done": done,
        "steps a second": len(latencies) / seconds,
        **{name: duration(np.quantile(latencies, q)) for name, q in {"median": 0.5, "p99": 0.99, "worst": 1}.items()},
        "server MB": server.resident_bytes() // 2**20,
    }


def rows(quick):
    seconds, plant, body = 4 if quick else 30, arx_ipa(0), io.BytesIO()
    u = np.random.default_rng(0).uniform(-0.2, 0.2, (50_000, 18))
    np.savez(body, x=plant.play(u), u=u)
    for kind in ["SQLite"] + (["PostgreSQL"] if postgres_programs() and not quick else []):
        with (
            Postgres() if kind == "PostgreSQL" else nullcontext() as postgres,
            Server(db=postgres and postgres.new_database()) as server,
        ):
            yield {"database": kind, **asyncio.run(lab(server, 200, 0.1, seconds, body.getvalue()))}
            yield {"database": kind, **asyncio.run(lab(server, 16, 0, seconds / 3, None))}
