"""The sessions that a server holds in memory, and the event loop's way to them."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from prometheus_client import Counter

from infoloop.arrays import Array
from infoloop.online import Estimate, Experiment
from infoloop.online.spec import SessionSpec
from infoloop.runtime import leases, saved
from infoloop.runtime.commits import Commits
from infoloop.runtime.log import find
from infoloop.runtime.messages import Details, Step, StepReply, Summary, reply_in
from infoloop.runtime.refusals import Busy, Conflict
from infoloop.runtime.session import Session
from infoloop.runtime.spare_time import SpareTime
from infoloop.runtime.waiting import wait_at_most
from infoloop.store import journal, sessions
from infoloop.store.database import Database, StorageError, explain
from infoloop.store.journal import Entry
from infoloop.store.sessions import Record

# A snapshot is due once a load would have to repeat this much computing, plus a share for the snapshot's own size.
_SNAPSHOT_SECONDS = {"live": 0.25, "idle": 0.01}
_SNAPSHOT_SECONDS_PER_BYTE = 5e-8
# After a snapshot the next waits for this many times as long as it took.
_SNAPSHOT_REST = 4
# A session used this recently has a plant waiting on it, and is not put out of memory to make room.
_LIVE_SECONDS = 10.0
_TIDY_SECONDS = 0.25

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SessionLimits:
    max_sessions: int
    """How many sessions the database may hold."""
    memory: int
    """The bytes of state that this server keeps in memory."""
    idle_seconds: float
    """How long an unused session stays in memory."""


class Sessions:
    """Every method runs on the event loop, and hands to a thread whatever could delay another session's step."""

    def __init__(self, database: Database, limits: SessionLimits) -> None:
        self._database = database
        self._limits = limits
        self._append = journal.appender(database)
        self._commits = Commits(database)
        self._spare_time = SpareTime()
        self._held: dict[str, Session] = {}
        # Who may take which step without another look at the lease: whoever took the one before it here.
        self._admitted: WeakKeyDictionary[Session, tuple[str | None, int]] = WeakKeyDictionary()
        self._creating = asyncio.Lock()
        self.crossings = Counter("infoloop_limit_crossings", "Measurements outside an output limit", registry=None)

    @property
    def in_memory(self) -> int:
        return len(self._held)

    @property
    def memory(self) -> int:
        return sum(session.size for session in list(self._held.values()))

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Sessions"]:
        """Save snapshots and let idle sessions go, for the length of a `with` block. At its end all count as idle."""
        done = asyncio.Event()
        tidying = asyncio.create_task(self._tidy(done))
        try:
            yield self
        finally:
            done.set()
            await tidying

    async def create(self, spec: SessionSpec, prior: tuple[Array, Array] | None = None) -> Details:
        """Start a session, from nothing or from the (x, u) of an earlier log."""
        database, id = self._database, secrets.token_hex(8)
        await self._check_room()
        experiment = await asyncio.to_thread(Experiment, spec)
        try:
            if prior:
                await asyncio.to_thread(experiment.learn, *prior)
                await asyncio.to_thread(saved.save_prior, database, id, *prior)
            async with self._creating:
                await self._check_room()
                await database.offload(
                    sessions.create, database, id, spec.model_dump_json(), len(prior[0]) if prior else 0
                )
                if prior:
                    await database.offload(lambda: saved.save_snapshot(database, id, 0, experiment.snapshot()))
                details = await self.status(id)
        except (StorageError, Busy, Conflict):
            await database.offload(sessions.delete, database, id)
            raise
        logger.info("session created", extra={"session": id})
        return details

    def step_at_once(self, id: str, step: Step, holder: str | None = None) -> StepReply | None:
        """The usual case of `step`, in which there is nothing to wait for. After None, `step` must answer."""
        session = self._held.get(id)
        if session is None or session.lock.locked() or session.slow or not self._database.local:
            return None
        entry = session.try_step(step) if self._admitted.get(session) == (holder, step.t) else None
        return None if entry is None or session.unflushed else self._reply(session, entry, holder)

    async def step(self, id: str, step: Step, holder: str | None = None) -> StepReply:
        """Answer a step, unless another holder has the lease. The reply is in the journal when it is returned."""
        if reply := self.step_at_once(id, step, holder):
            return reply
        session = self._held.get(id) or self._hold(await self.find(id))
        async with session.lock:
            if self._admitted.get(session) != (holder, step.t):
                await self._database.call(leases.admit, self._database, id, holder)
            # Threads that compute side by side spend most of their time handing the interpreter to each other.
            draft = None if self._database.local or session.slow else session.draft(step)
            if draft and await self._commits.append(draft[0]):
                return self._reply(session, session.accept(*draft), holder)
            return self._reply(session, await self._database.offload(session.step, step), holder)

    async def claim(self, id: str, holder: str, quiet: float) -> leases.Claim:
        """Take or renew the lease, which reserves the session's steps for its holder."""
        claim = await self._database.call(leases.claim, self._database, id, holder, quiet)
        if (session := self._held.get(id)) and self._admitted.get(session, (holder,))[0] != holder:
            del self._admitted[session]
        return claim

    async def release(self, id: str, holder: str) -> None:
        await self._database.call(leases.release, self._database, id, holder)

    async def find(self, id: str) -> Record:
        return await self._database.call(find, self._database, id)

    async def page(self, limit: int, offset: int) -> tuple[list[Summary], int]:
        """A page of sessions, newest first, and the number of all. It brings none into memory."""

        def read() -> tuple[list[Summary], int]:
            records = sessions.newest(self._database, limit, offset)
            page = [Summary.of(record, journal.last(self._database, record.key)) for record in records]
            return page, sessions.count(self._database)

        return await asyncio.to_thread(read)

    async def status(self, id: str) -> Details:
        record = await self.find(id)
        async with self._current(record) as (session, experiment):
            return session.details(record, experiment)

    async def estimate(self, id: str) -> Estimate:
        """A frozen copy of what the session knows, whose methods may run in a thread."""
        async with self._current(await self.find(id)) as (_, experiment):
            return experiment.estimate()

    async def stop(self, id: str) -> Details:
        record = await self.find(id)
        await self._database.offload(sessions.stop, self._database, id)
        if session := self._held.get(id):
            # This only spares the next step a lost commit, from which it would learn the same.
            async with session.lock:
                session.record = record._replace(stopped=True)
        logger.info("stop requested", extra={"session": id})
        return await self.status(id)

    async def delete(self, id: str) -> None:
        await self.find(id)
        await asyncio.to_thread(sessions.delete, self._database, id)
        self._held.pop(id, None)
        logger.info("session deleted", extra={"session": id})

    def _reply(self, session: Session, entry: Entry, holder: str | None) -> StepReply:
        self._admitted[session] = holder, entry.t + 1
        self._spare_time.add(session.prepare_if_free)
        return reply_in(entry)

    def _hold(self, record: Record) -> Session:
        if record.id not in self._held:
            self._evict(idle=_LIVE_SECONDS, keep=self._limits.memory)
            self._held[record.id] = Session(self._database, record, self._append, self.crossings.inc)
        return self._held[record.id]

    @asynccontextmanager
    async def _current(self, record: Record) -> AsyncIterator[tuple[Session, Experiment]]:
        last = await self._database.call(journal.last, self._database, record.key)
        session = self._hold(record)
        async with session.lock:
            session.used = time.monotonic()
            experiment = session.current(last) or await self._database.offload(session.load)
            if session.slow:
                await self._database.offload(session.prepare)  # Reading the model would do it on the loop.
            yield session, experiment

    async def _check_room(self) -> None:
        if await self._database.offload(sessions.count, self._database) >= self._limits.max_sessions:
            raise Conflict(
                "too_many_sessions",
                f"the limit of {self._limits.max_sessions} sessions is reached; delete some, or raise --max-sessions",
            )
        self._evict(idle=_LIVE_SECONDS, keep=self._limits.memory)
        if self.memory > self._limits.memory:
            raise Busy("out_of_memory", "live sessions fill this server's memory; wait, or raise --session-memory")

    def _evict(self, idle: float, keep: int = -1) -> None:
        """Let go of sessions unused for `idle` seconds, the oldest first, until at most `keep` bytes are held."""
        memory, now = self.memory, time.monotonic()
        if memory <= keep:
            return
        unused = [held for held in self._held.values() if now - held.used >= idle and not held.lock.locked()]
        for session in sorted(unused, key=lambda held: held.used):
            if memory > keep:
                memory -= self._held.pop(session.record.id).size

    async def _save(self, session: Session) -> None:
        async with session.lock:
            if (experiment := session.experiment) is None:
                return
            t, session.unsaved = experiment.t, 0.0
            arrays = await self._database.offload(session.snapshot, experiment)
        await asyncio.to_thread(saved.save_snapshot, self._database, session.record.id, t, arrays)

    async def _save_due(self, done: asyncio.Event) -> None:
        for session in list(self._held.values()):
            start = time.monotonic()
            due = _SNAPSHOT_SECONDS["idle" if done.is_set() or start - session.used >= _LIVE_SECONDS else "live"]
            if session.unsaved > due + _SNAPSHOT_SECONDS_PER_BYTE * session.size:
                await self._save(session)
                # Sessions that began together fall due together.
                await wait_at_most(done, _SNAPSHOT_REST * (time.monotonic() - start))

    async def _tidy(self, done: asyncio.Event) -> None:
        last = False
        while not last:
            await wait_at_most(done, _TIDY_SECONDS)
            last = done.is_set()
            try:
                await self._save_due(done)
            except (StorageError, MemoryError) as error:
                logger.error("cannot save snapshots", extra={"cause": explain(error)})
            self._evict(idle=self._limits.idle_seconds)
