"""The queue under faults, through real servers, a real PostgreSQL and a real Dask scheduler."""

import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from infoloop_client import Client, InfoloopError, JobFailed
from tests.logs import mixture
from tests.servers import free_port

X = mixture(500)[0]


def start(client):
    return client.isa(X, ar_order=0, method="ica")


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def hold_a_job(client, process):
    """A job that keeps running, because the newest worker under `process` is suspended. Returns both."""
    start(client).wait()
    worker = max(psutil.Process(process.pid).children(), key=lambda child: child.create_time())
    worker.suspend()
    job = start(client)
    until(lambda: job.refresh() or job.state == "running")
    return job, worker


def test_cancelling_and_a_dead_worker_fail_only_their_own_jobs(start_server):
    server = start_server("--workers", 1, "--max-queued-jobs", 2)
    with Client(server.url, patience=0) as client:
        held, worker = hold_a_job(client, server.process)
        waiting, unwanted = start(client), start(client)
        with pytest.raises(InfoloopError, match="queue_full"):
            start(client)
        assert server.metric('infoloop_jobs{state="queued"}') == 2
        assert server.http.get(f"/v1/jobs/{held.id}/series/sources").status_code == 409
        with pytest.raises(InfoloopError, match="timeout"):
            waiting.wait(0.05)
        unwanted.cancel()
        worker.kill()
        with pytest.raises(JobFailed, match="worker_died"):
            held.wait()
        assert waiting.result().demixing.shape == (3, 3)
        with pytest.raises(JobFailed, match="cancelled"):
            unwanted.wait()

        held, worker = hold_a_job(client, server.process)
        held.cancel()
        until(lambda: not worker.is_running())
        assert (held.state, held.error.code) == ("failed", "cancelled")


def test_a_job_past_the_servers_time_limit_fails(start_server):
    with Client(start_server("--job-seconds", 0).url) as client, pytest.raises(JobFailed, match="time_limit"):
        start(client).wait()


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_jobs_and_results_survive_a_restart(start_server, end):
    server = start_server("--workers", 1)
    with Client(server.url) as client:
        held, _ = hold_a_job(client, server.process)
        waiting = start(client)
        getattr(server, end)()
        server.start()
        first = list(client.jobs())[-1]
        for job in (held, waiting):
            np.testing.assert_array_equal(job.result().demixing, first.result().demixing)
        assert first.series("sources").shape == X.shape


def test_servers_on_one_postgresql_share_the_queue(start_server, postgres):
    front, first = start_server("--workers", 0, db=postgres), start_server("--workers", 1, db=postgres)
    with Client(front.url) as client:
        held, _ = hold_a_job(client, first.process)
        second, third = (start_server("--workers", 1, db=postgres) for _ in range(2))
        jobs = [start(client) for _ in range(8)]
        first.kill()
        results = [job.result().demixing for job in (held, *jobs)]
        np.testing.assert_array_equal(results, [results[0]] * 9)
        for job in (held, *jobs):
            until(lambda job=job: job.id in second.log + third.log)
            assert (front.log + first.log + second.log + third.log).count(job.id) == 1


@pytest.fixture
def dask(tmp_path):
    """A scheduler's address, and the process of its one worker."""
    pytest.importorskip("distributed")
    port, quiet = free_port(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        for arguments in (["scheduler", "--port", str(port)], ["worker", address, "--no-nanny", "--nthreads", "1"]):
            command = [sys.executable, "-m", "dask", *arguments, *quiet]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        yield address, process


def test_dask_runs_the_same_job_and_can_cancel_it(start_server, dask, client):
    import distributed

    address, dask_worker = dask
    with Client(start_server("--dask", address).url) as remote:
        held, worker = hold_a_job(remote, dask_worker)
        with distributed.Client(address) as observer:
            until(observer.call_stack)
        held.cancel()
        until(lambda: not worker.is_running())
        np.testing.assert_array_equal(start(remote).result().demixing, start(client).result().demixing)
        with pytest.raises(JobFailed, match="too_few_samples"):
            remote.isa(X[:3]).wait()
