"""Loops step without pause over both transports while the server is killed (SIGKILL) at random moments and restarted.

Afterwards each session's log must equal, bit for bit, what its plant measured and was given.
"""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from infoloop_client import Client
from infoloop_sim.rigs import dc_motor
from tests.loops import drive, motor_session
from tests.servers import Server


def await_steps(server, count):
    """So that a kill falls among live steps, however slow the machine."""
    deadline = time.monotonic() + 30
    while server.metric("infoloop_step_seconds_count") < count and time.monotonic() < deadline:
        time.sleep(0.02)


def soak(kills, loops):
    done, ready, restarts = threading.Event(), threading.Barrier(loops + 1), []

    def loop(seed):
        with Client(server.url, transport="rest" if seed % 4 == 3 else "websocket", patience=300) as client:
            session, plant = motor_session(client, seed=seed), dc_motor(seed)
            seen = [drive(session, plant, 1)]
            ready.wait(300)
            while not done.is_set():
                seen.append(drive(session, plant, 10))
            x, u = map(np.vstack, zip(*seen, strict=True))
            log = session.log()
            return len(x), np.array_equal(log.x, x) and np.array_equal(log.u, u) and not log.gap.any()

    with Server() as server, ThreadPoolExecutor(loops) as pool:
        results, moments = pool.map(loop, range(loops)), random.Random(0)
        try:
            ready.wait(300)
            for _ in range(kills):
                await_steps(server, moments.randrange(1, 20 * loops))
                server.kill()
                start = time.perf_counter()
                server.start()
                restarts.append(time.perf_counter() - start)
        finally:
            done.set()
        steps, right = zip(*results, strict=True)
    return {
        "kills": kills,
        "loops": loops,
        "steps": sum(steps),
        "loops with a wrong log": right.count(False),
        "median restart, s": float(np.median(restarts)),
    }


def rows(quick):
    yield soak(kills=3 if quick else 100, loops=20)
