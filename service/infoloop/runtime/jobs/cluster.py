"""Handing a call to a Dask cluster, where it runs in the same kind of worker, under the same limits, as it would here.

The Dask client lives in the job's local worker, not in the server. When that worker is stopped, the scheduler sees its
client leave and cancels the task, which then stops its own worker.
"""

import functools
import uuid
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import distributed

from infoloop.notices import DataError
from infoloop.runtime.jobs.workers import Limits, Worker, report

_T = TypeVar("_T")

_TOPIC = "infoloop-progress"
_CONNECT_SECONDS = 10
_idle: list[Worker] = []


def call(scheduler: str, function: Callable[..., _T], args: tuple[Any, ...], limits: Limits) -> _T:
    """Return `function(*args)` from the cluster, passing its progress on to `report`."""
    key = f"infoloop-{uuid.uuid4().hex}"

    def hear(event: tuple[float, tuple[str, float]]) -> None:
        _, (task, progress) = event
        if task == key:
            report(progress)

    try:
        if _client(scheduler).status != "running":  # The scheduler has been away since the last job.
            _client.cache_clear()
        client = _client(scheduler)
        client.subscribe_topic(_TOPIC, hear)
        with warnings.catch_warnings(action="ignore"):  # The data is meant to travel with the task.
            future = client.submit(_run, key, function, args, limits, key=key)
        return future.result()
    except distributed.KilledWorker:
        raise DataError("worker_died", "the Dask workers that took this job died") from None
    except (OSError, distributed.client.FutureCancelledError, distributed.client.ClosedClientError) as error:
        raise DataError("cluster_unavailable", f"the Dask scheduler does not answer: {error}") from None


@functools.cache
def _client(scheduler: str) -> Any:
    return distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]


def _run(key: str, function: Callable[..., _T], args: tuple[Any, ...], limits: Limits) -> _T:
    host = distributed.get_worker()
    told = 0.0

    def watch(progress: float) -> bool:
        nonlocal told
        if progress != told:
            host.log_event(_TOPIC, (key, told := progress))
        return getattr(host.state.tasks.get(key), "state", None) == "executing"

    try:
        worker = _idle.pop()
    except IndexError:
        worker = Worker()
    try:
        return worker.call(function, args, limits, watch)
    finally:
        _idle.append(worker)
