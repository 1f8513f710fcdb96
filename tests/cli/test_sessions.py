import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from infoloop.cli import main
from infoloop_sim.server import free_port
from tests.loops import SPEC, Loop


def infoloop(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def test_sessions_from_the_command_line(server, tmp_path):
    def sessions(*arguments, **options):
        return infoloop("sessions", *arguments, env={"INFOLOOP_URL": server.url}, **options)

    loop = Loop(server, name="motor 7").run(100)
    created = sessions("create", "-", input=json.dumps(SPEC)).stdout.strip()
    assert [line.split()[0] for line in sessions("list", "--limit", 2).stdout.splitlines()] == ["ID", created, loop.id]
    assert "motor 7" in sessions("status", loop.id).stdout
    assert f"voltage {loop.get()['travel'][0]:.4g}" in sessions("status", loop.id).stdout
    assert json.loads(sessions("model", loop.id, "--json").stdout) == loop.get("/model")
    assert f"{loop.get('/model')['B'][0][1][0]:+.6g}" in sessions("model", loop.id).stdout.partition("speed[t+1]")[2]
    assert json.loads(sessions("responses", loop.id, "--json").stdout) == (curves := loop.get("/responses"))
    step, frequency = sessions("responses", loop.id).stdout.partition("voltage to speed")[2].split("Frequency (Hz)")
    assert step.split()[-5:-3] == [f"{curves['time'][-1]:.4g}", f"{curves['step']['value'][-1][1][0]:.4g}"]
    assert f"({curves['magnitude']['lower'][0][1][0]:.4g} to " in frequency.splitlines()[1]
    assert sessions("log", loop.id).stdout == server.http.get(f"{loop.path}/log").text

    for name in ("run.csv", "run.NPZ"):
        sessions("log", loop.id, "-o", tmp_path / name)
    assert np.load(tmp_path / "run.NPZ")["u"].tolist() == loop.u
    for earlier in (loop.id, tmp_path / "run.csv"):
        started = sessions("create", "-", "--start-from", earlier, input=json.dumps(SPEC)).stdout.strip()
        assert json.loads(sessions("status", started, "--json").stdout)["prior_rows"] == 100
    assert "line 1 column 2" in sessions("create", "-", input="{inputs").stderr

    (tmp_path / "plan.csv").write_text("voltage\n1\n2\n3\n")
    printed = np.loadtxt(sessions("predict", loop.id, tmp_path / "plan.csv").stdout.splitlines()[1:], delimiter=",")
    expected = server.http.post(f"{loop.path}/predict", json={"u": [[1], [2], [3]]}).json()
    assert printed.tolist() == np.hstack([expected[name] for name in ("mean", "lower", "upper")]).tolist()

    assert "stopping" in sessions("stop", loop.id).stdout
    assert sessions("delete", loop.id, input="n\n").exit_code == 1
    assert sessions("delete", loop.id, created, "--yes").exit_code == 0
    assert "there is no session" in sessions("status", loop.id).stderr


def test_backup_and_restore_beside_a_running_server(server, start_server, tmp_path):
    loop = Loop(server).run(30)
    assert infoloop("backup", tmp_path / "saved.db", "--db", server.db).exit_code == 0
    assert infoloop("restore", tmp_path / "saved.db", env={"INFOLOOP_DB": str(tmp_path / "new.db")}).exit_code == 0
    assert loop.get("/model", start_server(db=tmp_path / "new.db")) == loop.get("/model")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --host 0.0.0.0", "--token-file"),
        ("serve --view-token-file view", "needs --token-file"),
        ("serve --token-file text", "one line"),
        ("serve --token-file same --view-token-file same", "must differ"),
        ("serve --db mysql://127.0.0.1/lab", "postgresql://"),
        ("serve --db no/such/folder.db", "unable to open"),
        ("serve --db text", "not a database"),
        ("serve --db postgresql://me:secret@127.0.0.1:{port}/lab", ""),
        ("serve --tls-cert text", "TLS certificate"),
        ("sessions list --url http://127.0.0.1:{port}", "infoloop serve"),
    ],
)
def test_a_bad_setting_is_named_in_a_line(arguments, cause, tmp_path):
    (tmp_path / "text").write_text("a\nsecret")
    command = [sys.executable, "-m", "infoloop", *arguments.format(port=free_port()).split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode in (1, 2)
    assert result.stderr.splitlines()[-1].startswith("Error:")
    assert cause in result.stderr
    assert "secret" not in result.stderr


def test_help_imports_nothing_heavy():
    script = "import sys; from infoloop.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "fastapi", "sqlalchemy", "httpx", "pydantic"} & set(imported)
