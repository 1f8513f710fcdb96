"""A million steps of one motor, orders unknown: the server's memory on the way, then what such a session costs."""

import io
import json
import random
from itertools import pairwise
from pathlib import Path

import numpy as np
from websockets.sync.client import connect

from infoloop_client import Client
from infoloop_sim.rigs import dc_motor
from tests.bench.harness import duration, timed
from tests.servers import Server


def feed(socket, plant, steps):
    """Bursts are quicker than waiting for each reply. So the plant has inputs of its own, sent as `applied`."""
    for burst in np.reshape(steps, (-1, 100)).tolist():
        for t in burst:
            u = [random.uniform(-12, 12)]
            plant.apply(u)
            socket.send(json.dumps({"t": t, "x": plant.read(), "applied": u if t else None}))
        assert [json.loads(socket.recv())["t"] - 1 for _ in burst] == burst


def rows(quick):
    steps, plant = 20_000 if quick else 1_000_000, dc_motor(0)
    with Server() as server, Client(server.url) as client:
        id = server.http.post("/v1/sessions", json=plant.spec(limits=False)).json()["id"]
        with connect(f"ws://127.0.0.1:{server.port}/v1/sessions/{id}/ws", proxy=None, max_queue=None) as socket:
            for start, stop in pairwise([0, steps // 100, steps // 10, steps // 2, steps]):
                feed(socket, plant, range(start, stop))
                sizes = {"server MB": server.resident_bytes(), "database MB": Path(server.db).stat().st_size}
                yield {"steps": stop, **{name: size / 2**20 for name, size in sizes.items()}}
        session = client.attach(id)
        server.kill()
        server.start()
        actions = {
            "first step after kill -9": lambda: session.step(plant.read()),
            "model": session.model,
            "1,000 rows for a plot": lambda: session.log(max_rows=1000),
            "whole log as CSV": lambda: session.write_log(io.BytesIO()),
            "whole log as arrays": session.log,
            "delete": session.delete,
        }
        for name, action in actions.items():
            yield {"action": name, "time": duration(timed(action)[0]), "server MB": server.resident_bytes() / 2**20}
