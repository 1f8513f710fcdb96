"""What benchmarks share: timing, peak memory, a real server, and tables."""

import contextlib
import multiprocessing
import os
import platform
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from infoloop_sim.server import local_server


def timed(call):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def interleaved(calls, rounds=5, repeat=1):
    """The median seconds of each call in a dict. They take turns, so that a busy spell hits all alike.

    Each turn is `repeat` calls, timed one by one. A first round, which pays for imports and caches, is left out.
    """
    turns = [{name: [timed(call)[0] for _ in range(repeat)] for name, call in calls.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(seconds for turn in turns[1:] for seconds in turn[name]) for name in calls}


def peak_megabytes(pid="self"):
    """The most memory that a live process has held."""
    status = Path(f"/proc/{pid}/status")
    if not status.exists():  # macOS tells only of this process, in bytes
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20 if pid == "self" else None
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10


def in_fresh_process(function, *args):
    """Call a module-level function in a new interpreter. Returns its result and that process's peak megabytes."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result(), pool.submit(peak_megabytes).result()


@contextlib.contextmanager
def server(*options):
    """`infoloop serve` on a free loopback port, with a database of its own. It has `url` and `pid`."""
    with local_server(*options) as started:
        yield SimpleNamespace(url=started.url, pid=started.process.pid)


def duration(seconds):
    """Three figures in a fitting unit."""
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{_cell(seconds * scale)} {unit}"


def markdown(rows):
    """Lines of Markdown tables, as the rows come. Other keys start another table."""
    columns = None
    for row in rows:
        if list(row) != columns:
            columns = list(row)
            yield f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}"
        yield f"| {' | '.join(map(_cell, row.values()))} |"


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.read_text().partition("model name")[2] if cpuinfo.exists() else ""
    processor = named.partition("\n")[0].strip("\t: ") or platform.machine()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start"
    )


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"
    return "" if value is None else f"{value:,}" if type(value) is int else str(value)
