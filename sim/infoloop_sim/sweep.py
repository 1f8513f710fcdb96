"""Many random runs of many trials: in parallel, and resumed after an interruption."""

import contextlib
import importlib
import json
import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from infoloop_client import Client
from infoloop_sim.server import exit_on_termination, local_server

Scores = dict[str, float]
Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Like `map`, but its results may come in any order."""


class Trial(Protocol):
    """One point of a figure or a table. It is hashable, and its repr says all that its scores depend on."""

    def run(self, client: Client, seed: int) -> Scores: ...


@contextlib.contextmanager
def parallel(workers: int | None = None, scheduler: str | None = None) -> Iterator[Map]:
    """A `map` over the Dask cluster at `scheduler`, or else over local processes. Leaving it ends their work."""
    if scheduler:
        distributed: Any = importlib.import_module("distributed")
        with distributed.Client(scheduler) as cluster:
            yield lambda function, items: (
                future.result() for future in distributed.as_completed(cluster.map(function, items, pure=False))
            )
    else:
        with multiprocessing.get_context("spawn").Pool(workers, initializer=_leave_ending_to_parent) as pool:
            yield pool.imap_unordered


def _leave_ending_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_on_termination()


def sweep(trials: Sequence[Trial], runs: int, journal: Path, spread: Map, batch: int = 1) -> dict[Any, list[Scores]]:
    """The scores of each trial on seeds 0 to `runs` - 1. Runs already in `journal` are not made again.

    `batch` runs share the start of a server, and are what an interruption can cost each worker.
    """
    done = _read(journal)
    wanted = [(trial, seed) for seed in range(runs) for trial in dict.fromkeys(trials)]
    missing = [(trial, seed) for trial, seed in wanted if (repr(trial), seed) not in done]
    batches = [missing[start : start + batch] for start in range(0, len(missing), batch)]
    with tqdm(total=len(wanted), initial=len(wanted) - len(missing), unit="run", disable=None) as bar:
        for records in spread(_run, batches):
            with journal.open("a") as file:
                # The leading line break keeps a record apart from one that an interruption cut short.
                file.writelines("\n" + json.dumps(record) for record in records)
            bar.update(len(records))
    done = _read(journal)
    return {trial: [done[repr(trial), seed] for seed in range(runs)] for trial in trials}


def _run(batch: Sequence[tuple[Trial, int]]) -> list[dict[str, Any]]:
    """Each batch has a server to itself, so that a sweep scales with its workers."""
    with threadpool_limits(1), local_server() as server, Client(server.url) as client:
        return [{"trial": repr(trial), "seed": seed, "scores": trial.run(client, seed)} for trial, seed in batch]


def _read(journal: Path) -> dict[tuple[str, int], Scores]:
    done = {}
    for line in journal.read_text().splitlines() if journal.exists() else []:
        with contextlib.suppress(json.JSONDecodeError):
            record = json.loads(line)
            done[record["trial"], record["seed"]] = record["scores"]
    return done
