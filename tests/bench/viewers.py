"""What watching costs a loop, and how soon a long session's page opens.

A plant with no output limits, whose steps are the cheapest, steps over a WebSocket. Spells with no viewer and with five
alternate, and a step's time is its round trip in the client.
Sockets stand for viewers on other machines: from another process, they take and parse every frame as a page does.
Tabs are real pages in Chromium, which here share the processors with the server and the plant.
The long session is opened in Chromium, with an empty cache, on a server that has just started.
"""

import asyncio
import json
import multiprocessing
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from websockets.sync.client import connect

from infoloop.online.spec import SessionSpec
from infoloop.runtime.messages import Step
from infoloop.runtime.sessions import SessionLimits, Sessions
from infoloop.store.location import open_migrated
from infoloop_client import Client
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.loop import open_session
from infoloop_sim.rigs import dc_motor
from tests.bench.harness import duration, server, timed
from tests.browsers import chromium
from tests.loops import SPEC

VIEWERS = 5


def rows(quick):
    cases = [(dc_motor(0), 0.002, sockets)]
    if not quick:
        cases += [(dc_motor(0), 0, sockets), (arx_ipa(0), 0.002, sockets), (dc_motor(0), 0.002, tabs)]
    with server() as started, Client(started.url) as client:
        for plant, period, viewers in cases:
            session = open_session(client, plant, limits=False)
            alone, watched = step_times(started.url, session, plant, period, viewers, 2 if quick else 6)
            row = {"plant": plant.name, "pace": duration(period) if period else "flat out", "viewers": viewers.__name__}
            for name, quantile in (("median", 0.5), ("99th percentile", 0.99)):
                before, after = np.quantile(alone, quantile), np.quantile(watched, quantile)
                row |= {f"{name}, alone": duration(before), f"{name}, watched": duration(after)}
                row[f"{name}, ratio"] = after / before
            yield row
    with tempfile.TemporaryDirectory() as folder:
        path, steps = str(Path(folder, "loop.db")), 10_000 if quick else 1_000_000
        yield {"steps": steps} | opening(path, asyncio.run(record(path, steps)))


def step_times(url, session, plant, period, viewers, rounds):
    def spell(seconds):
        times, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            x = plant.read()
            took, reply = timed(lambda: session.step(x))  # noqa: B023
            plant.apply(reply.u)
            times.append(took)
            if (spare := start + period - time.perf_counter()) > 0:
                time.sleep(spare)
        return times

    alone, watched = [], []
    spell(3)
    for _ in range(rounds):
        alone += spell(2.5)
        with viewers(url, session.id):
            watched += spell(2.5)
    return alone, watched


@contextmanager
def sockets(url, id):
    context = multiprocessing.get_context("spawn")
    watching, done = context.Event(), context.Event()
    feed = f"{url.replace('http', 'ws')}/v1/sessions/{id}/watch"
    process = context.Process(target=watch, args=(feed, watching, done), daemon=True)
    process.start()
    assert watching.wait(120)
    yield
    done.set()
    process.join()
    assert process.exitcode == 0


def watch(url, watching, done):
    with ExitStack() as stack:
        viewers = [stack.enter_context(connect(url, proxy=None, max_size=None)) for _ in range(VIEWERS)]
        while not done.is_set():
            for viewer in viewers:
                frame = json.loads(viewer.recv())
                assert "status" in frame
                viewer.send("")
            if "model" in frame:
                watching.set()


@contextmanager
def tabs(url, id):
    with chromium() as browser:
        for _ in range(VIEWERS):
            page = browser.new_page(locale="en-GB")
            page.goto(f"{url}/sessions/{id}")
            page.get_by_role("heading", name="Poles").wait_for()
        yield


def opening(path, id):
    with server("--db", path) as started, chromium() as browser:
        page = browser.new_page(locale="en-GB")
        start, row = time.perf_counter(), {}
        page.goto(f"{started.url}/sessions/{id}", wait_until="commit")
        for name, selector in (("signals drawn", ".readout:not(:empty)"), ("model drawn", ".beside td")):
            page.wait_for_function("selector => document.querySelector(selector)", arg=selector, timeout=0)
            row[name] = duration(time.perf_counter() - start)
        return row


async def record(path, steps):
    """A real session, stepped with no network between the plant and the service."""
    plant = dc_motor(0)
    with open_migrated(path) as database:
        async with Sessions(database, SessionLimits(1, 1 << 30, 600)).running() as sessions:
            id = (await sessions.create(SessionSpec(**SPEC, design={"objective": "prbs"}))).id
            for t in range(steps):
                plant.apply((await sessions.step(id, Step(t=t, x=plant.read())))["u"])
                if t % 100 == 0:
                    await asyncio.sleep(0)  # Snapshots are saved meanwhile.
    return id
