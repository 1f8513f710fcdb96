"""Real servers on loopback, for tests and benchmarks: infoloop and PostgreSQL."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx

from infoloop_sim.server import INFOLOOP, free_port, wait_until_healthy


class Server:
    """`infoloop serve` with these flags, on a database of its own unless given one. A restart keeps the port."""

    def __init__(self, *flags, db=None, env=None, scheme="http", verify=False):
        self._folder = tempfile.TemporaryDirectory(prefix="infoloop-")
        self._env, self._verify = {**os.environ, **(env or {})}, verify
        self.db = str(db or Path(self._folder.name, "loop.db"))
        self.log_file = Path(self._folder.name, "server.log")
        self.port = free_port()
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.command = [*INFOLOOP, "serve", "--port", str(self.port), "--db", self.db]
        self.command += map(str, flags)
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False, verify=verify)
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        self._folder.cleanup()

    @property
    def log(self):
        return self.log_file.read_text()

    def start(self):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, start_new_session=True, env=self._env)
        try:
            wait_until_healthy(self.url, self.process, verify=self._verify)
        except RuntimeError as error:
            self.kill()
            error.add_note(self.log)
            raise
        return self

    def kill(self):
        """kill -9, for the server and its workers."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        """Shut down gracefully, and return the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def resident_bytes(self):
        return int(self.metric("process_resident_memory_bytes"))

    def metric(self, name):
        lines = self.http.get("/metrics").raise_for_status().text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


def postgres_programs():
    """The folder with PostgreSQL's server programs, or None. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    """A new PostgreSQL cluster in a temporary folder."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="infoloop-postgres-")
        # PostgreSQL does not run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._databases = 0
        self.port = free_port()

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder.name, self._user)
        self._run(
            "initdb", "-D", "data", "-U", "infoloop", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"
        )
        self.start()
        return self

    def __exit__(self, *_):
        with suppress(subprocess.CalledProcessError):
            self.crash()
        self._folder.cleanup()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-D", "data", "--mode=immediate")

    def new_database(self):
        self._databases += 1
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "infoloop", f"lab{self._databases}")
        return f"postgresql://infoloop@127.0.0.1:{self.port}/lab{self._databases}"

    def _run(self, program, *arguments):
        command = [postgres_programs() / program, *arguments]
        subprocess.run(command, cwd=self._folder.name, user=self._user, check=True, stdout=subprocess.DEVNULL)
