"""The compose file's own commands, as plain processes. Only addresses, volume paths and run lengths are changed."""

import contextlib
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import httpx
import pytest
import yaml

from infoloop_sim.server import free_port, wait_until_healthy

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


class Stack(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.database = folder, None
        self.ports = {name: free_port() for name in SERVICES}

    def command(self, name, words=None):
        service = SERVICES[name]
        program, *words = words or shlex.split(service["command"])
        changes = {
            r"^postgresql://.*": self.database or "",
            r"^0\.0\.0\.0$": "127.0.0.1",
            r"^(8000|8786)$": str(self.ports[name]),
            r"//127\.0\.0\.1:8000": f"//127.0.0.1:{self.ports[name]}",
            **{rf"//{host}:\d+": f"//127.0.0.1:{port}" for host, port in self.ports.items()},
        }
        for volume, target, *_ in (mount.split(":") for mount in service.get("volumes", [])):
            (self.folder / volume).mkdir(exist_ok=True)
            changes[f"^{target}/"] = f"{self.folder / volume}/"
        for pattern, new in changes.items():
            words = [re.sub(pattern, new, word) for word in words]
        return [Path(sysconfig.get_path("scripts"), program), *words]

    def start(self, name):
        process = self.enter_context(subprocess.Popen(self.command(name), cwd=self.folder))
        self.callback(process.terminate)
        return process

    def serve(self, *names):
        for name, process in {name: self.start(name) for name in names}.items():
            url = f"http://127.0.0.1:{self.ports[name]}"
            wait_until_healthy(url, process)
            subprocess.run(self.command(name, SERVICES[name]["healthcheck"]["test"][1:]), check=True)
            token = {"Authorization": f"Bearer {(self.folder / 'token/token').read_text().strip()}"}
            published = SERVICES[name]["ports"][0].split(":")[1]
            with httpx.Client(base_url=url, trust_env=False) as http:
                assert http.get("/v1/sessions").status_code == 401
                for host in (f"{name}:8000", f"localhost:{published}"):
                    assert http.get("/v1/sessions", headers=token | {"Host": host}).status_code == 200

    def simulate(self, name, steps):
        command = [*self.command(name), "--steps", str(steps)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout


@pytest.fixture
def stack(tmp_path):
    with Stack(tmp_path) as stack:
        yield stack


def test_the_service_and_both_simulators(stack):
    stack.serve("service")
    motor = stack.simulate("motor", 200)
    assert "Watch it at http://localhost:8000/" in motor
    assert re.search(r"steps outside a limit +0\n", motor)
    assert "3, 3, 3, 3, 3, 3" in stack.simulate("arx-ipa", 3000)


def test_the_cluster_profile(stack, postgres):
    pytest.importorskip("distributed")
    stack.database = postgres
    stack.start("scheduler")
    stack.start("worker")
    stack.serve("server-a", "server-b")
    assert "3, 3, 3, 3, 3, 3" in stack.simulate("cluster-arx-ipa", 3000)


def test_ports_are_published_on_loopback_only():
    published = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in published} == {"127.0.0.1"}
