"""The manual's examples of analyses, run as they are printed, on the data that they take for granted."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from infoloop.batch.fit import fit
from infoloop.cli import main
from infoloop_client import Client, Input
from infoloop_sim.rigs import dc_motor
from tests import logs
from tests.loops import Loop

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _at_a_users_desk(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INFOLOOP_URL", server.url)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def python(page, **names):
    """Run a page's Python, and return the names that it leaves."""
    for block in blocks(page, "python"):
        exec(block, names)
    return names


def commands(page):
    """Run a page's `infoloop` commands."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("infoloop ")]
    for line in lines:
        result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:])
        assert result.exit_code == 0, (line, result.output)


def test_fitting():
    x, u = logs.heater()
    voltage = np.repeat(np.random.default_rng(0).choice([-12.0, 12.0], (60, 1)), 10, axis=0)
    current, speed = dc_motor().play(voltage).T
    names = python("fit.md", np=np, x=x, u=u, new_u=np.ones((200, 1)), voltage=voltage, current=current, speed=speed)
    assert names["predicted"][-1, 0] == pytest.approx(20 + logs.GAIN, rel=0.01)
    assert names["motor"].resistance.value == pytest.approx(1, rel=0.02)


def test_files(server):
    pytest.importorskip("control")
    (x1, u1), (x2, u2) = logs.heater(seed=1), logs.heater(seed=2)
    logs.write_csv(Path("run.csv"), Q1=u1, Q2=u2, T1=x1, T2=x2)
    np.savetxt("log.dat", np.hstack([x1, u1, u2, logs.heater(seed=3)[1]]))
    Path("exported-session.csv").write_bytes(server.http.get(f"{Loop(server).run(200).path}/log").content)
    commands("files.md")
    assert Path("heater.mat").exists()
    assert logs.gain(python("files.md", result=fit(x1, u1))["plant"]) == pytest.approx(logs.GAIN, rel=0.01)


def test_separation():
    names = python("separation.md")
    assert [len(group) for group in names["result"].groups] == [2, 1]


def test_environments():
    outputs, controls = logs.environments()
    quiet, fan, heater = (np.sqrt(0.05) * x for x in outputs)
    for name, x in {"quiet": quiet, "fan": fan, "heater": heater}.items():
        logs.write_csv(Path(f"{name}.csv"), a=x[:, 0], b=x[:, 1])
    x = np.vstack(outputs)
    logs.write_csv(Path("all.csv"), a=x[:, 0], b=x[:, 1], run=np.repeat([1, 2, 3], len(quiet)))
    commands("environments.md")
    assert Path("controls.csv").exists()
    channels = {"inputs": [Input("voltage", -12, 12)], "outputs": ["current", "speed"]}
    with Client() as client:
        names = python(
            "environments.md", client=client, rig=dc_motor(), quiet=quiet, fan=fan, heater=heater, **channels
        )
    assert logs.best_correlation(controls[0][:-1], names["result"].controls[0]) > 0.99


def test_the_simulator(capsys):
    python("simulator.md")
    assert float(capsys.readouterr().out.strip("%\n")) < 3
