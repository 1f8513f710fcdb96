import json
import os
import subprocess
import sys
import time

import psutil
import pytest
from click.testing import CliRunner
from PIL import Image

from infoloop_sim import cli, papers
from infoloop_sim.papers import Panel, Point
from infoloop_sim.sweep import parallel, sweep

SMALL = Point(steps=1500, ar_order=1, input_order=1)


def test_the_full_mode_spans_the_papers_range():
    points = [point for panels in papers.panels(quick=False).values() for panel in panels for point in panel.points]
    assert {point.database for point in points} == {"3d-geom", "abc", "faces"}
    assert {point.ar_order for point in points} == {3, 5, 10, 20, 50}
    assert {point.input_order for point in points} == {1, 3, 5, 10, 20, 50}
    assert max(point.steps for point in points) == 100_000


def test_a_figure_is_made_and_then_resumed_from_a_torn_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(papers, "panels", lambda quick: {"figure-2": [Panel("small", "steps", {"a": [SMALL]})] * 2})
    journal = tmp_path / "runs.jsonl"
    earlier = json.dumps({"trial": repr(SMALL), "seed": 0, "scores": {"paper": 0.77, "infoloop": 0.66}})
    journal.write_text(f"{earlier}\n{earlier[:30]}")
    arguments = ["reproduce", "figure-2", "--runs", "2", "--workers", "1", "--out", str(tmp_path)]
    assert CliRunner().invoke(cli.main, arguments, catch_exceptions=False).exit_code == 0

    assert Image.open(tmp_path / "figure-2.png").width > 1000
    assert "(77%) |" in (tmp_path / "figure-2.md").read_text("utf-8")
    _, _, added = journal.read_text().splitlines()
    assert json.loads(added)["seed"] == 1
    assert json.loads(added)["scores"]["infoloop"] < 0.02

    assert sweep([SMALL], 2, journal, map)[SMALL][1] == json.loads(added)["scores"]
    assert len(journal.read_text().splitlines()) == 3


def test_a_terminated_sweep_leaves_no_process_and_no_database(tmp_path):
    command = [sys.executable, "-m", "infoloop_sim", "reproduce", "figure-2", "--full", "--workers", "1"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        while not any(tmp_path.glob("infoloop-*/infoloop.db")):
            assert process.poll() is None
            time.sleep(0.1)
        (server,) = (each for each in psutil.Process(process.pid).children(True) if "serve" in each.cmdline())
        process.terminate()
    assert not server.is_running()
    assert not any(tmp_path.glob("infoloop-*"))


def test_a_sweep_runs_on_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, parallel(scheduler=cluster.scheduler_address) as spread:
        (scores,) = sweep([SMALL], 1, tmp_path / "runs.jsonl", spread)[SMALL]
        assert cluster.scheduler.n_tasks == 1
    assert scores["infoloop"] < scores["paper"] < 0.5
