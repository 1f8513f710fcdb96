"""Worker processes that never delay a plant: low priority, one thread of linear algebra, and no shared lock.

A worker stays warm between calls, can be stopped in the middle of one, and exits when its pipe closes, however its
parent ends. The standard library's pools can do neither of the last two, and Dask's workers may not start them.
"""

import asyncio
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import psutil

from infoloop.notices import DataError

_T = TypeVar("_T")

IDLE = 19
_WATCH_SECONDS = 0.05
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS"), "1"
)
# Otherwise glibc hands each freed array back to the system, and faulting the next one in takes a tenth of a job.
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class WorkerError(Exception):
    """A fault in the called function itself. The message is its traceback."""


@dataclass(frozen=True)
class Limits:
    """What one call may take."""

    seconds: float
    megabytes: float


@dataclass
class Watch:
    """Shared between a call and whoever waits for it."""

    progress: float = 0.0
    cancelled: bool = False

    def __call__(self, progress: float) -> bool:
        self.progress = progress
        return not self.cancelled


class Worker:
    """A process that starts when first needed, and again after it has ended. It takes one call at a time."""

    def __init__(self, niceness: int = IDLE) -> None:
        self._niceness = niceness
        self._process: subprocess.Popen[bytes] | None = None
        self._replies: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()

    def call(
        self, function: Callable[..., _T], args: tuple[Any, ...], limits: Limits, watch: Callable[[float], bool]
    ) -> _T:
        """Return `function(*args)`. `watch` hears the progress often, and ends the call by answering False.

        Raises the function's `DataError`, or one that is `cancelled`, `time_limit`, `memory_limit` or `worker_died`.
        Any other exception becomes a `WorkerError`.
        """
        process = self._started()
        deadline, progress = time.monotonic() + limits.seconds, 0.0
        assert process.stdin
        with suppress(OSError):  # The reader reports the death.
            _send(process.stdin, (function, args))
        while True:
            with suppress(queue.Empty):
                match self._replies.get(timeout=_WATCH_SECONDS):
                    case "progress", fraction:
                        progress = fraction
                    case "result", value:
                        return value
                    case "error", error:
                        raise error
                    case _:
                        raise self._ended("worker_died", f"the worker process ended with status {process.wait()}")
            if not watch(progress):
                raise self._ended("cancelled", "the job was cancelled")
            if time.monotonic() > deadline:
                raise self._ended("time_limit", f"the work took over {limits.seconds:g} s, the server's limit")
            with suppress(psutil.Error):
                if psutil.Process(process.pid).memory_info().rss > limits.megabytes * 2**20:
                    message = f"the work needed over {limits.megabytes:g} MiB, the server's limit"
                    raise self._ended("memory_limit", message)

    def stop(self) -> None:
        """End the process now."""
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            assert process.stdin
            with suppress(OSError):
                process.stdin.close()

    def _ended(self, code: str, message: str) -> DataError:
        self.stop()
        return DataError(code, message)

    def _started(self) -> "subprocess.Popen[bytes]":
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as workers; workers._serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ONE_THREAD | _REUSE_MEMORY,
            )
            _lower_priority(self._process.pid, self._niceness)
            self._replies = queue.SimpleQueue()
            replies = self._replies
            _listen(self._process.stdout, replies, at_end=lambda: replies.put(("ended", None)))
        return self._process


class Pool:
    """Workers for an event loop, which neither reads their pipes nor waits for them."""

    def __init__(self, size: int, limits: Limits, niceness: int = IDLE) -> None:
        self._limits = limits
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="worker")
        self._workers = [Worker(niceness) for _ in range(size)]
        # The worker that was used last is the warm one.
        self._idle = list(self._workers)
        self._closing = False

    async def call(self, function: Callable[..., _T], *args: Any, watch: Watch | None = None) -> _T:
        """Run `function(*args)` in the next free worker. Cancelling the caller stops the work."""
        watch = watch or Watch()
        try:
            return await asyncio.wrap_future(self._threads.submit(self._call, function, args, watch))
        except asyncio.CancelledError:
            watch.cancelled = True
            raise

    def close(self) -> None:
        """Stop every call and every worker."""
        self._closing = True
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def _call(self, function: Callable[..., _T], args: tuple[Any, ...], watch: Watch) -> _T:
        worker = self._idle.pop()
        try:
            return worker.call(function, args, self._limits, lambda progress: watch(progress) and not self._closing)
        finally:
            self._idle.append(worker)


_parent: IO[bytes] | None = None
_reported = 0.0


def report(progress: float) -> None:
    """From inside a call: tell the caller what fraction is done."""
    global _reported
    if _parent and time.monotonic() - _reported > _WATCH_SECONDS:
        _reported = time.monotonic()
        _send(_parent, ("progress", float(progress)))


def _lower_priority(pid: int, niceness: int) -> None:
    with suppress(psutil.Error, OSError):
        psutil.Process(pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", niceness))
        if sys.platform == "linux" and niceness == IDLE:
            # Linux takes a core for busy however nice its process is, and crowds the server and its plants on another.
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


def _widen(*pipes: int) -> None:
    """Through Linux's usual 64 KiB, a large array costs hundreds of turns between the two processes."""
    if sys.platform == "linux":
        import fcntl

        for pipe in pipes:
            with suppress(OSError):  # The system may allow less.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)


def _send(pipe: IO[bytes], message: object) -> None:
    # Large bytes and arrays go to the pipe with no copy, and so without holding the interpreter's lock.
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def _listen(pipe: IO[bytes] | None, messages: "queue.SimpleQueue[Any]", at_end: Callable[[], object]) -> None:
    def listen() -> None:
        assert pipe
        try:
            with pipe, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    messages.put(pickle.load(pipe))
        finally:
            at_end()

    threading.Thread(target=listen, name="worker pipe", daemon=True).start()


def _serve() -> None:
    global _parent
    # Signals to the whole process group are for the parent, which puts its jobs back in the queue.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _widen(0, 1)
    _parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library's print must not land in the pipe.
    calls: queue.SimpleQueue[tuple[Callable[..., object], tuple[Any, ...]]] = queue.SimpleQueue()
    _listen(sys.stdin.buffer, calls, at_end=lambda: os._exit(0))
    while True:
        _send(_parent, _outcome(*calls.get()))


def _outcome(function: Callable[..., object], args: tuple[Any, ...]) -> tuple[str, object]:
    try:
        return "result", function(*args)
    except DataError as error:
        return "error", error
    except MemoryError:
        return "error", DataError("memory_limit", "the work needed more memory than the machine has")
    except Exception:
        return "error", WorkerError(traceback.format_exc())
