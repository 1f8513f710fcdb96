"""Every feature by every route, at a tenth of the usual size, the usual size, and ten times that.

Times are medians after a warm-up, taken in turns. REST sends arrays as JSON with plain httpx; the client sends them in
binary; the command line is a new process that reads a CSV file. Library memory is the peak of a fresh process that
loads the data and makes one call. The session is the DC motor, with limits and unknown orders. Each run draws new
data, unless SEED is set. `--quick` runs only the smallest size.

Peers take turns with the library, on the same data. FastICA and picard get the least-squares residuals at the true
orders and our grouping, and both are timed with them. They and SIPPY stop short of our accuracy, so the like-for-like
option, `method="ica"` or `polish=False`, is timed too. The `isa`, `fit` and `step` benchmarks have the accuracies.
"""

import io
import itertools
import json
import os
import secrets
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import orjson
import psutil
from websockets.sync.client import connect

from infoloop_client import Client
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.loop import open_session
from infoloop_sim.rigs import dc_motor, random_plant
from infoloop_sim.server import INFOLOOP, local_server
from infoloop_sim.sources import heavy_tailed
from tests.bench.harness import duration, in_fresh_process, interleaved, peak_megabytes, timed

ROUTES = ("library", "REST", "WebSocket", "client", "command line")
JSON = {"Content-Type": "application/json"}
USUAL_STEPS = 20_000
SEED = int(os.environ.get("SEED") or secrets.randbelow(10**6))


def rows(quick):
    yield {"seed": str(SEED)}
    with local_server():
        pass  # Kernels are compiled once for an installation, not at each start.
    start = interleaved({"help": partial(command, "--help"), "serve": start_up}, rounds=2)
    for name, what in (("help", "infoloop --help"), ("serve", "infoloop serve: start, first answer and stop")):
        yield {"start-up": what, "time": duration(start[name])}

    peaks, rivals = [], step_peers()
    for scale in (0.1,) if quick else (0.1, 1, 10):
        with (
            tempfile.TemporaryDirectory() as folder,
            local_server() as server,
            Client(server.url, timeout=900) as client,
            httpx.Client(base_url=server.url, timeout=900, trust_env=False) as http,
        ):
            bench = Bench(Path(folder), client, http, rounds=3 if scale == 1 else 1)
            yield from bench.session(round(USUAL_STEPS * scale))
            for kind, (usual, make) in DATA.items():
                tables = make(round(usual * scale))
                yield from bench.job(kind, tables)
                rivals += job_peers(kind, *tables[0], bench.rounds)
            workers = [peak_megabytes(child.pid) or 0 for child in psutil.Process(server.process.pid).children(True)]
            peak = {"server, MB": peak_megabytes(server.process.pid), "largest worker, MB": max(workers, default=None)}
            peaks.append({"peak over all of the above": f"{scale:g} x usual", **peak})
    yield from peaks
    yield from rivals


class Bench:
    def __init__(self, folder, client, http, rounds):
        self.folder, self.client, self.http, self.rounds = folder, client, http, rounds

    def session(self, steps):
        from infoloop.online import Experiment
        from infoloop.online.spec import SessionSpec

        experiment = Experiment(SessionSpec(**dc_motor().spec()))
        session, over_rest, over_socket = (open_session(self.client, dc_motor()) for _ in range(3))
        path, size = f"/v1/sessions/{session.id}", f"{steps:,} steps"
        address = f"ws{self.client.url.removeprefix('http')}/v1/sessions/{over_socket.id}/ws"
        with connect(address, compression=None, proxy=None) as socket:

            def by_socket(t, x):
                socket.send(json.dumps({"t": t, "x": x}))
                return json.loads(socket.recv())["u"]

            def by_rest(t, x):
                return self.http.post(f"/v1/sessions/{over_rest.id}/steps", json={"t": t, "x": x}).json()["u"]

            loops = {
                "library": looped(lambda _, x: experiment.step(x).u),
                "REST": looped(by_rest),
                "WebSocket": looped(by_socket),
                "client": looped(lambda _, x: session.step(x).u),
            }
            for _ in range(steps - 1100):
                loops["library"](), loops["client"]()
            yield line("step, with the simulated plant's", size, interleaved(loops, rounds=10, repeat=100))

        def asked(*words):
            return partial(command, *words, "--url", self.client.url)

        model = {"library": lambda: experiment.estimate().model(), "client": session.model}
        yield self.row("model", size, model, f"{path}/model", asked("sessions", "model", session.id))
        yield self.row("log", size, {"client": session.log}, f"{path}/log", asked("sessions", "log", session.id))
        report = asked("report", session.id, "--output", self.folder / "report.html")
        saved = {"client": partial(session.save_report, self.folder / "report.html")}
        yield self.row("report of a session", size, saved, f"{path}/report", report)

    def job(self, kind, tables):
        """`tables` are (x, u): one, or for lti-ica one for each environment, with no columns in u."""
        x, u = tables[0]
        size = f"{len(tables) * len(x):,} x {x.shape[1] + u.shape[1]}"
        files = [self.folder / f"{kind}-{index}.csv" for index in range(len(tables))]
        inputs = [f"u{i}" for i in range(u.shape[1])]
        header = ",".join([*(f"x{i}" for i in range(x.shape[1])), *inputs])
        for file, table in zip(files, tables, strict=True):
            np.savetxt(file, np.hstack(table), "%.9g", ",", header=header, comments="")
        if kind == "lti-ica":
            body, options = {"environments": [{"x": x} for x, _ in tables]}, []
            start = partial(self.client.lti_ica, [x for x, _ in tables])
        else:
            body, options = {"x": x, "u": u}, ["--inputs", ",".join(inputs)]
            start = partial(getattr(self.client, kind), x, u)

        def by_rest():
            content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
            job = self.http.post(f"/v1/{kind}", content=content, headers=JSON).raise_for_status().json()
            while job["state"] != "done":
                job = self.http.get(f"/v1/jobs/{job['id']}", params={"wait": 30}).json()
                assert job["state"] != "failed", job

        calls = {"library": partial(analyse, kind, tables), "REST": by_rest, "client": lambda: start().result()}
        memory = in_fresh_process(analyse, kind, tables)[1]
        yield self.row(kind, size, calls, None, partial(command, kind, *files, *options), memory)

        job = start()
        job.wait()
        path = f"/v1/jobs/{job.id}"
        report = partial(command, "report", job.id, "--output", self.folder / "report.html", "--url", self.client.url)
        saved = {"client": partial(job.save_report, self.folder / "report.html")}
        yield self.row(f"report of {kind}", size, saved, f"{path}/report", report)
        if kind == "fit":
            export = {"client": partial(job.save_model, self.folder / "model.mat")}
            yield self.row("export of a model", size, export, f"{path}/model?format=mat")
        if kind == "isa":
            export = {"client": partial(job.series, "sources")}
            yield self.row("export of sources", size, export, f"{path}/series/sources")
            upload = {
                "library": partial(read, files[0]),
                "REST": lambda: self.http.post("/v1/uploads", content=files[0].read_bytes()).raise_for_status(),
                "client": partial(self.client.upload, files[0]),
            }
            shell = partial(command, "uploads", "add", files[0], "--url", self.client.url)
            yield self.row("upload of a CSV file", size, upload, None, shell, in_fresh_process(read, files[0])[1])

    def row(self, feature, size, calls, path=None, shell=None, memory=None):
        if path:
            calls["REST"] = lambda: self.http.get(path).raise_for_status()
        seconds = interleaved(calls, self.rounds)
        return line(feature, size, seconds | ({"command line": timed(shell)[0]} if shell else {}), memory)


def step_peers():
    from tests.bench.step import Padasip, Recipe, ours, step_times

    peers = {"the paper's recipe": Recipe, "padasip": Padasip}
    loops = {name: (arx_ipa(SEED), peer(18, 18, 3, 0.2).step) for name, peer in peers.items()}
    times = step_times(loops | {"horizon 1": ours(arx_ipa(SEED), design={"horizon": 1})}, 8)
    return against("step", "18 x 18", {name: np.median(values) for name, values in times.items()}, peers)


def job_peers(kind, x, u, rounds):
    from infoloop.batch.fit import fit
    from infoloop.batch.isa import isa
    from infoloop.batch.isa.innovations import residuals
    from infoloop.batch.regression import Lags
    from tests.bench.fit import sippy
    from tests.bench.isa import fast_ica, picard_ica

    def innovations():
        lags = Lags(x, u, 3, 3)
        return residuals(lags.model(lags.factor().solve(lags.width)), x, u, lags.rows)

    if kind == "isa":
        peers = {"FastICA": lambda: fast_ica(innovations()), "picard": lambda: picard_ica(innovations())}
        own = {method: partial(isa, x, u, ar_order=3, input_order=3, method=method) for method in ("ica", "likelihood")}
    elif kind == "fit":
        peers = {"SIPPY": partial(sippy, x, u)}
        own = {"polish=False": partial(fit, x, u, polish=False), "default": partial(fit, x, u)}
    else:
        return []
    return against(kind, f"{len(x):,} x {x.shape[1] + u.shape[1]}", interleaved(peers | own, rounds), peers)


def against(feature, size, seconds, peers):
    best = min(seconds[name] for name in peers)
    return [
        {"beside peers": feature, "size": size, "by": name if name in peers else f"infoloop, {name}"}
        | {"time": duration(time), "over the fastest peer": time / best}
        for name, time in seconds.items()
    ]


def line(feature, size, seconds, memory=None):
    times = {route: duration(seconds[route]) if route in seconds else None for route in ROUTES}
    return {"feature": feature, "size": size, **times, "library, MB": memory}


def looped(step):
    plant, clock = dc_motor(SEED), itertools.count()
    return lambda: plant.apply(step(next(clock), plant.read()))


def command(*words):
    subprocess.run([*INFOLOOP, *map(str, words)], check=True, capture_output=True)


def start_up():
    with local_server():
        pass


def read(file):
    from infoloop.tables.files import read_table

    read_table(io.BytesIO(file.read_bytes()))


def analyse(kind, tables):
    if kind == "isa":
        from infoloop.batch.isa import isa

        isa(*tables[0])
    elif kind == "fit":
        from infoloop.batch.fit import fit

        fit(*tables[0])
    else:
        from infoloop.batch.lti_ica import Environment, lti_ica

        lti_ica([Environment(x) for x, _ in tables])


def logged(plant, count):
    u = plant.inputs[0]["max"] * np.random.default_rng(SEED).choice([-1.0, 1.0], (count, len(plant.inputs)))
    return [(plant.play(u), u)]


def environments(count):
    rng, plant = np.random.default_rng(SEED), arx_ipa(SEED, sources=heavy_tailed((1, 1, 1)), ar_order=1, input_order=1)
    deviations = 10 * (1 + 4 * np.eye(4, 3, -1))
    return [(plant.play(scale * rng.standard_normal((count, 3))), np.empty((count, 0))) for scale in deviations]


DATA = {
    "isa": (50_000, lambda count: logged(arx_ipa(SEED), count)),
    "fit": (10_000, lambda count: logged(random_plant(SEED, inputs=2, outputs=2), count)),
    "lti-ica": (12_000, environments),
}
"""The usual number of rows, and what makes that many."""
