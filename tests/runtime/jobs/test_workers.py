import asyncio
import os
import subprocess
import sys
import time

import psutil
import pytest

from infoloop.notices import DataError
from infoloop.runtime.jobs.workers import Limits, Pool, Worker, WorkerError

LIMITS = Limits(seconds=120, megabytes=4000)


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.stop()


def run(worker, code, limits=LIMITS, watch=lambda _: True):
    return worker.call(eval, (code, {}), limits, watch)


def test_a_worker_stays_warm_at_the_lowest_priority_with_one_thread(worker):
    pid = run(worker, "__import__('os').getpid()")
    assert run(worker, "print('noise') or __import__('os').getpid()") == pid != os.getpid()
    assert psutil.Process(pid).nice() == 19
    assert sys.platform != "linux" or os.sched_getscheduler(pid) == os.SCHED_IDLE
    pools = run(worker, "__import__('numpy') and __import__('threadpoolctl').threadpool_info()")
    assert {pool["num_threads"] for pool in pools} == {1}


@pytest.mark.parametrize(
    ("code", "limits", "expected"),
    [
        ("__import__('time').sleep(100)", Limits(0.2, 4000), "time_limit"),
        ("[b'x' * (300 << 20), __import__('time').sleep(100)]", Limits(120, 200), "memory_limit"),
        ("__import__('os')._exit(3)", LIMITS, "worker_died"),
        ("1 / 0", LIMITS, "ZeroDivisionError"),
    ],
)
def test_a_failure_is_named_and_the_next_call_works(worker, code, limits, expected):
    with pytest.raises((DataError, WorkerError), match=expected):
        run(worker, code, limits)
    assert run(worker, "6 * 7") == 42


def test_progress_arrives_and_can_end_the_call(worker):
    code = "[__import__('sys').modules['infoloop.runtime.jobs.workers'].report(0.25), __import__('time').sleep(100)]"
    with pytest.raises(DataError, match="cancelled"):
        run(worker, code, watch=lambda progress: progress != 0.25)


def test_a_caller_that_gives_up_frees_its_worker():
    async def main():
        pool = Pool(1, LIMITS)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pool.call(time.sleep, 1000), 0.1)
        assert await pool.call(pow, 2, 5) == 32
        pool.close()

    asyncio.run(main())


def test_a_busy_worker_exits_when_its_parent_is_killed():
    script = """
import os, time
from infoloop.runtime.jobs.workers import Limits, Worker
worker, limits = Worker(), Limits(1000, 1000)
pid = worker.call(os.getpid, (), limits, lambda _: True)
worker.call(time.sleep, (1000,), limits, lambda _: not print(pid, flush=True))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        assert psutil.pid_exists(int(parent.stdout.readline()))
        parent.kill()
        # The worker shares this pipe, which therefore closes only when it has gone.
        assert parent.communicate(timeout=60)[1] == b""
