"""A private server, for commands that were given none."""

import contextlib
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import httpx

INFOLOOP = (sys.executable, "-m", "infoloop")


class Server(NamedTuple):
    url: str
    process: subprocess.Popen[bytes]


def exit_on_termination() -> None:
    """Make SIGTERM an exception, so that a private server is stopped on the way out."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until_healthy(
    url: str, process: subprocess.Popen[bytes], timeout: float = 600, *, verify: ssl.SSLContext | bool = False
) -> None:
    """Raises RuntimeError if the server exits or the time runs out first."""
    deadline = time.monotonic() + timeout
    with httpx.Client(trust_env=False, verify=verify) as http:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if http.get(f"{url}/healthz").is_success:
                    return
            time.sleep(0.05)
    raise RuntimeError(f"the server at {url} did not start")


@contextlib.contextmanager
def local_server(*options: str) -> Iterator[Server]:
    """`infoloop serve` on a free loopback port. Its database goes with it, and its log shows only if it fails."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(prefix="infoloop-") as folder, Path(folder, "server.log").open("w+") as log:
        command = [*INFOLOOP, "serve", "--port", str(port), "--db", str(Path(folder, "infoloop.db")), *options]
        process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_until_healthy(url, process)
            yield Server(url, process)
        except Exception as error:
            if process.poll():
                error.add_note(f"The server exited with status {process.returncode}:\n{Path(log.name).read_text()}")
            raise
        finally:
            process.terminate()
            process.wait()
