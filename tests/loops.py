"""Closing loops over plain HTTP, and reading what they leave behind."""

import csv
import io
import time

import numpy as np

from infoloop_client import Input, Output
from infoloop_sim.rigs import dc_motor

SPEC = {
    "sample_time": 0.01,
    "inputs": [{"name": "voltage", "min": -12, "max": 12}],
    "outputs": [{"name": "current"}, {"name": "speed"}],
    "model": {"ar_order": 1, "input_order": 1},
}


class Loop:
    """A motor on a new session. `x` and `u` are what the plant really saw."""

    def __init__(self, server, seed=0, **spec):
        self.server = server
        self.plant = dc_motor(seed)
        self.id = server.http.post("/v1/sessions", json=SPEC | spec).raise_for_status().json()["id"]
        self.path = f"/v1/sessions/{self.id}"
        self.x, self.u = [], []

    def send(self, message, server=None):
        return (server or self.server).http.post(f"{self.path}/steps", json=message)

    def step(self, server=None, **fields):
        message = {"t": len(self.x), "x": self.plant.read(), **fields}
        reply = self.send(message, server).raise_for_status().json()
        self.last = message
        self.x.append(message["x"])
        self.u.append(reply["u"])
        self.plant.apply(reply["u"])
        return reply

    def run(self, steps):
        for _ in range(steps):
            self.step()
        return self

    def get(self, route="", server=None, **query):
        return (server or self.server).http.get(self.path + route, params=query).raise_for_status().json()

    def rows(self, **query):
        return self.get("/log", format="json", **query)["rows"]

    def csv(self):
        return list(csv.DictReader(io.StringIO(self.server.http.get(f"{self.path}/log").text)))

    def assert_logged(self):
        rows = self.rows()
        assert [row["x"] for row in rows] == self.x
        assert [row["u"] for row in rows] == self.u


def motor_session(client, max_change=None, **options):
    inputs = [Input("voltage", -12, 12, max_change=max_change)]
    return client.session(inputs, ["current", Output("speed")], **({"ar_order": 1, "input_order": 1} | options))


def drive(session, plant, steps):
    """Step with the client. Returns the (x, u) that the plant saw."""
    x, u = [], []
    for _ in range(steps):
        x.append(plant.read())
        u.append(session.step(x[-1]).u)
        plant.apply(u[-1])
    return np.array(x), np.array(u)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
