"""What HTTP adds to an ISA job, and how long a live session waits while the server takes large bodies."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import orjson
import psutil

from infoloop.batch.isa import isa
from infoloop.tables.exports import write_series
from infoloop_client import Client, Input
from infoloop_sim.arx_ipa import arx_ipa
from tests.bench.harness import duration, interleaved, server


def rows(quick):
    x, u = logged(5_000 if quick else 50_000)
    with server() as running, Client(running.url) as client:
        body = orjson.dumps({"x": x, "u": u}, option=orjson.OPT_SERIALIZE_NUMPY)
        calls = {
            "library": lambda: isa(x, u),
            "client, binary": lambda: client.isa(x, u).result(),
            "JSON": lambda: client.job(client.request("POST", "/v1/isa", content=body).json()["id"]).result(),
        }
        seconds = interleaved(calls, rounds=1 if quick else 15)
        used = {name: min(processor_seconds(call) for _ in range(2)) for name, call in calls.items()}
        for name, taken in seconds.items():
            row = {f"isa, 18 x {len(x):,}": name, "time": duration(taken), "ratio": taken / seconds["library"]}
            yield row | {"ratio of processor time, all processes": used[name] / used["library"]}

        session = client.session([Input("u", -1, 1)], ["x"], ar_order=1, input_order=1, horizon=1)
        # The load comes from another process, so that it shares no interpreter with the steps that are timed.
        with ProcessPoolExecutor(1, get_context("spawn")) as other:
            other.submit(prepare, x, u).result()
            for load in LOADS:
                waits = step_until(session, other.submit(run_load, load, running.url))
                cells = {"median step": np.median(waits), "p99": np.quantile(waits, 0.99), "longest": max(waits)}
                yield {"beside": load, "steps": len(waits)} | {name: duration(wait) for name, wait in cells.items()}


def processor_seconds(call):
    def used():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return sum(sum(process.cpu_times()[:2]) for process in family)

    before = used()
    call()
    return used() - before


def logged(count):
    plant = arx_ipa(7)
    u = plant.inputs[0]["max"] * np.random.default_rng(0).choice([-1.0, 1.0], (count, len(plant.inputs)))
    return plant.play(u), u


def step_until(session, load):
    rng, waits = np.random.default_rng(0), []
    while not load.done():
        start = time.perf_counter()
        session.step([rng.standard_normal()])
        waits.append(time.perf_counter() - start)
        time.sleep(0.002)
    load.result()
    return waits


DATA = {}


def prepare(x, u):
    DATA["json"] = orjson.dumps({"x": x, "u": u}, option=orjson.OPT_SERIALIZE_NUMPY)
    DATA["csv"] = write_series(np.hstack([x, u]), [f"c{k}" for k in range(36)], "csv")


def json_job(client):
    client.job(client.request("POST", "/v1/isa", content=DATA["json"]).json()["id"]).wait()


LOADS = {
    "nothing": lambda _: time.sleep(1),
    "a job sent as JSON": json_job,
    "an upload": lambda client: client.request("POST", "/v1/uploads", content=DATA["csv"]),
    "a download": lambda client: client.request("GET", f"/v1/jobs/{next(client.jobs()).id}/series/sources"),
}


def run_load(name, url):
    with Client(url) as client:
        for _ in range(3):
            LOADS[name](client)
