import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import get_args

import httpx
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from infoloop.online.spec import Objective
from infoloop_client import Input
from infoloop_sim import cli
from infoloop_sim.compare import Curve
from infoloop_sim.hardware import HARDWARE
from infoloop_sim.loop import Run
from infoloop_sim.rigs import RIGS
from infoloop_sim.sources import DATABASES


def score(output, name):
    return float(re.search(rf"{name} +([\d.,e+-]+)", output)[1].replace(",", ""))


@pytest.fixture
def sim(server):
    def invoke(*arguments, status=0):
        result = CliRunner().invoke(cli.main, [*map(str, arguments), "--url", server.url], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


def test_the_choices_are_complete():
    assert set(cli.PLANTS) == {*RIGS, "arx-ipa"}
    assert set(cli.SOURCES) == set(DATABASES)
    assert set(cli.DESIGNS) == {*get_args(Objective), "greedy"}


@pytest.mark.parametrize("name", ["backlash", "reactor"])
def test_nonlinear_rigs_stay_inside_their_limits(sim, name):
    assert score(sim("run", name, "--steps", 500), "steps outside a limit") == 0


@pytest.mark.parametrize("name", [name for name in RIGS if name not in (*HARDWARE, "reactor")])
def test_each_rig_is_identified_inside_its_limits(sim, name):
    output = sim("run", name, "--steps", 1500)
    assert score(output, "steps outside a limit") == 0
    assert score(output, "impulse-response error") < 10


def test_a_session_made_elsewhere_is_driven_in_real_time(sim, client):
    session = client.session([Input("v", -1, 1)], ["i", "w"], sample_time=0.01, max_steps=60)
    assert session.id in sim("run", "motor", "--session", session.id, "--real-time")
    assert session.status().status == "finished"
    assert np.ptp(session.log().plant_time) > 0.5


def test_a_session_with_other_channels_or_with_steps_is_left_alone(sim, client):
    session = client.session([Input("v", -1, 1)], ["i"])
    assert "motor has 1 in and 2 out" in sim("run", "motor", "--session", session.id, status=2)
    assert session.status().t == 0
    session.step([0])
    assert "another plant's steps" in sim("run", "random", "--session", session.id, status=2)
    assert session.status().t == 1


def test_pictures_are_separated(sim, tmp_path):
    options = []
    for index, pattern in enumerate([np.tri(4), 1 - np.pad(np.ones((2, 2)), 1)]):
        Image.fromarray(pattern == 0).save(tmp_path / f"{index}.png")
        options += ["--image", tmp_path / f"{index}.png"]
    assert score(sim("run", "arx-ipa", "--steps", 3000, *options), "Amari index") < 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "motor", "--sources", "abc"], "only arx-ipa"),
        (["run", "arx-ipa", "--image", __file__], "twice or more"),
        (["run", "arx-ipa", "--image", __file__, "--image", __file__], "cannot identify image"),
        (["run", "motor", "--session", "none", "--steps", "5"], "its own stop"),
        (["run", "motor", "--session", "none"], "not_found"),
        (["run", "motor", "--relative-error", "2"], "relative_error"),
        (["compare", "motor", "--figure", "missing/a.png"], "folder that exists"),
    ],
)
def test_a_mistake_is_named(server, arguments, cause):
    result = CliRunner().invoke(cli.main, [*arguments, "--url", server.url], catch_exceptions=False)
    assert result.exit_code
    assert cause in result.output


def test_compare_covers_every_design(sim, tmp_path):
    output = sim("compare", "resonant", "--steps", 400, "--runs", 1, "--no-limits", "--figure", tmp_path / "a.png")
    errors = {design: score(output, f"\n{design}") for design in cli.DESIGNS}
    assert errors["parameters"] < errors["noise"]
    assert Image.open(tmp_path / "a.png").width > 500


def test_the_manuals_example_runs(server, monkeypatch, capsys):
    monkeypatch.setenv("INFOLOOP_URL", server.url)
    page = (Path(__file__).parents[2] / "docs/simulator.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert float(capsys.readouterr().out.strip("%\n")) < 5


def test_a_target_counts_as_reached_only_once_the_error_stays_below_it():
    curve = Curve([10, 20, 30, 40], [Run(None, None, None, None, np.array([np.nan, 0.01, 0.03, 0.015]))])
    assert [curve.steps_to(target) for target in (0.05, 0.02, 0.01)] == [20, 40, None]


def test_the_demo_scores_both_plants_and_stays_open_until_interrupted(tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER", "true")
    command = [sys.executable, "-m", "infoloop", "demo", "--open"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            output = ""
            while "until Ctrl-C" not in output and (line := demo.stdout.readline()):
                output += line
            url = re.search(r"http://\S+", output)[0]
            assert httpx.get(f"{url}/v1/sessions", trust_env=False).json()["total"] == 7
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert score(output, "steps outside a limit") == 0
    assert score(output, "impulse-response error") < 2
    assert score(output, "Amari index") < 0.55
    assert Image.open(tmp_path / "infoloop-demo.png").width > 1000
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)
