"""The jobs of one server. The queue itself is the database, so it outlives the server and several can share it."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson

from infoloop.notices import DataError
from infoloop.runtime.jobs import tasks
from infoloop.runtime.jobs.requests import Kind
from infoloop.runtime.jobs.workers import Limits, Pool, Watch, WorkerError
from infoloop.runtime.refusals import Busy, Conflict, NotFound
from infoloop.runtime.waiting import wait_at_most
from infoloop.store import blobs, jobs
from infoloop.store.database import Database, StorageError, explain
from infoloop.store.jobs import OPEN, JobRow

_T = TypeVar("_T")

# How soon a server learns what another has done, and how often it shows that its own jobs are alive.
POLL_SECONDS = 0.25
_IDLE_POLL_SECONDS = 1.0
# A running job that has shown no life for this long has lost its server.
LEASE_SECONDS = 5.0
MAX_ATTEMPTS = 3
_CLERKS = 2
_CLERK_SECONDS = 600
# Someone waits for a clerk's answer, so on a busy machine it must not starve as a job may.
_CLERK_NICENESS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobSettings:
    workers: int
    max_queued: int
    limits: Limits
    scheduler: str | None = None


class Jobs:
    """Takes requests, and runs its share of the queue.

    Work that a request waits for, such as parsing a body or writing a download, goes to `clerks`: workers apart from
    those of the jobs, so that it never queues behind one.
    """

    def __init__(self, database: Database, settings: JobSettings) -> None:
        self.clerks = Pool(_CLERKS, Limits(_CLERK_SECONDS, settings.limits.megabytes), _CLERK_NICENESS)
        self._workers = Pool(max(settings.workers, 1), settings.limits)
        self._database = database
        self._settings = settings
        self._running: dict[asyncio.Task[None], tuple[JobRow, Watch]] = {}
        self._last_seen: dict[tuple[str, float | None], float] = {}
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Jobs"]:
        """Serve the queue. On the way out, hand unfinished jobs back to it."""
        dispatcher = asyncio.create_task(self._dispatch())
        try:
            yield self
        finally:
            unfinished = [job for job, _ in self._running.values()]
            for task in (dispatcher, *self._running):
                task.cancel()
            await asyncio.gather(dispatcher, *self._running, return_exceptions=True)
            await asyncio.gather(asyncio.to_thread(self.clerks.close), asyncio.to_thread(self._workers.close))
            with suppress(StorageError):
                for job in unfinished:
                    await self._query(jobs.requeue, job)

    async def submit(self, kind: Kind, body: bytes) -> JobRow:
        """Check a request and store it. If it need not queue, its worker starts meanwhile."""
        if await self._query(jobs.waiting) >= self._settings.max_queued:
            raise Busy("queue_full", f"{self._settings.max_queued} jobs are waiting already; try again, or cancel some")
        request, converted = await self.on_database(tasks.admit, kind, body)
        id, archive, job = uuid.uuid4().hex, converted or body, None
        try:
            if not await self._query(jobs.waiting) and self._free_workers():
                self._start(job := await self._query(jobs.add, id, kind, request, True), archive)
            await asyncio.to_thread(blobs.put, self._database, tasks.blob_key(id, "request"), archive)
            job = job or await self._query(jobs.add, id, kind, request, False)
        except StorageError:
            with suppress(StorageError):
                await self._remove(id)
            raise
        self._announce()
        return job

    async def find(self, id: str, wait: float = 0, closing: asyncio.Event | None = None) -> JobRow:
        """The job as soon as it has ended, or as it is after `wait` seconds or once `closing` is set."""
        deadline = time.monotonic() + wait
        while True:
            changed = self._changed
            if not id.isalnum() or (job := await self._query(jobs.find, id)) is None:
                raise NotFound("not_found", f"there is no job {id[:80]!r}")
            if job.state not in OPEN or (left := deadline - time.monotonic()) <= 0 or (closing and closing.is_set()):
                return job
            await wait_at_most(changed, min(left, POLL_SECONDS))

    async def page(self, limit: int, offset: int) -> tuple[list[JobRow], int]:
        """Jobs, the newest first, and how many there are in all."""
        return await asyncio.to_thread(
            lambda: (jobs.page(self._database, limit, offset), sum(jobs.counts(self._database).values()))
        )

    async def result(self, job: JobRow, form: str) -> bytes:
        """A finished job's result, as `json` or `npz`."""
        result = await asyncio.to_thread(blobs.get, self._database, tasks.result_key(_done(job), form))
        if result is None:
            raise NotFound("not_found", f"job {job.id} has been deleted")
        return result

    async def on_result(self, id: str, function: Callable[..., _T], *args: Any) -> _T:
        """`function(stored, *args)` for a finished job, run by a clerk."""
        return await self.clerks.call(
            function, tasks.Stored(self._database.location, _done(await self.find(id))), *args
        )

    async def on_database(self, function: Callable[..., _T], *args: Any) -> _T:
        """`function(location, *args)`, run by a clerk that may read the database."""
        return await self.clerks.call(function, self._database.location, *args)

    async def cancel(self, id: str) -> JobRow:
        """Fail the job, unless it has ended. Whichever server runs it stops its worker at the next heartbeat."""
        await self._query(jobs.cancel, (await self.find(id)).id, _error("cancelled", "the job was cancelled"))
        self._announce()
        return await self.find(id)

    async def delete(self, id: str) -> None:
        await self._remove((await self.cancel(id)).id)

    async def _remove(self, id: str) -> None:
        await asyncio.to_thread(blobs.delete, self._database, tasks.blob_key(id))
        await self._query(jobs.delete, id)

    async def _query(self, query: Callable[..., _T], *args: Any) -> _T:
        return await self._database.call(query, self._database, *args)

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _dispatch(self) -> None:
        while True:
            changed = self._changed
            try:
                for job, watch in list(self._running.values()):
                    watch.cancelled |= not await self._query(jobs.beat, job, watch.progress)
                await self._recover()
                if self._free_workers():
                    await self._claim()
            except StorageError as error:
                self._last_seen.clear()  # Silence from other servers means nothing while the database is away.
                logger.debug("the job queue is out of reach", extra={"cause": explain(error)})
            await wait_at_most(changed, POLL_SECONDS if self._running else _IDLE_POLL_SECONDS)

    async def _recover(self) -> None:
        """Take back the jobs of dead servers. Silence is timed here, so that the servers' clocks need not agree."""
        running, now = await self._query(jobs.in_state, "running"), time.monotonic()
        self._last_seen = {key: self._last_seen.get(key, now) for key in ((job.id, job.heartbeat) for job in running)}
        for job in running:
            if now - self._last_seen[job.id, job.heartbeat] <= LEASE_SECONDS:
                continue
            if job.attempts < MAX_ATTEMPTS:
                await self._query(jobs.requeue, job)
            else:
                message = f"the job was started {job.attempts} times, and its server was lost; send it again"
                await self._query(jobs.finish, job, _error("server_lost", message))

    def _free_workers(self) -> int:
        return max(self._settings.workers - len(self._running), 0)

    async def _claim(self) -> None:
        for waiting in await self._query(jobs.in_state, "queued", self._free_workers()):
            if job := await self._query(jobs.claim, waiting):
                self._start(job)

    def _start(self, job: JobRow, archive: bytes | None = None) -> None:
        watch = Watch()
        task = asyncio.create_task(self._run(tasks.Stored(self._database.location, job, archive), watch))
        self._running[task] = job, watch
        task.add_done_callback(self._release)

    def _release(self, task: asyncio.Task[None]) -> None:
        job, _ = self._running.pop(task)
        self._announce()
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            # With no heartbeat, the job returns to the queue.
            logger.error("a job could not be run or stored", extra={"job": job.id, "cause": explain(error)})

    async def _run(self, stored: tasks.Stored, watch: Watch) -> None:
        job, settings = stored.job, self._settings
        try:
            result = await self._workers.call(tasks.run, stored, settings.scheduler, settings.limits, watch=watch)
        except DataError as error:
            await self._query(jobs.finish, job, _error(error.code, error.message))
            logger.info("job failed", extra={"job": job.id, "kind": job.kind, "code": error.code})
            return
        except WorkerError:
            await self._query(
                jobs.finish, job, _error("internal_error", "infoloop failed; the server's log has the details")
            )
            logger.exception("job failed", extra={"job": job.id, "kind": job.kind, "code": "internal_error"})
            return
        for form, data in result.items():
            await asyncio.to_thread(blobs.put, self._database, tasks.result_key(job, form), data)
        if await self._query(jobs.finish, job):
            logger.info("job done", extra={"job": job.id, "kind": job.kind})
        else:
            await asyncio.to_thread(blobs.delete, self._database, tasks.result_key(job))


def _error(code: str, message: str) -> str:
    return orjson.dumps({"code": code, "message": message.encode(errors="replace").decode()}).decode()


def _done(job: JobRow) -> JobRow:
    if job.state != "done":
        raise Conflict("no_result", f"job {job.id} is {job.state}, so it has no result")
    return job
