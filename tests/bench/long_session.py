"""One motor session of a million steps: the server's memory on the way, and then what such a session costs."""

import io
from pathlib import Path

from infoloop_client import Client
from infoloop_sim.rigs import dc_motor
from tests.bench.harness import duration, timed
from tests.servers import Server


def rows(quick):
    steps, plant = 20_000 if quick else 1_000_000, dc_motor(0)
    with Server() as server, Client(server.url) as client:
        session = client.attach(server.http.post("/v1/sessions", json=plant.spec()).json()["id"])
        for mark in (steps // 100, steps // 10, steps // 2, steps):
            while session.t < mark:
                plant.apply(session.step(plant.read()).u)
            yield {
                "steps": mark,
                "server MB": server.resident_bytes() / 2**20,
                "database MB": Path(server.db).stat().st_size / 2**20,
            }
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
