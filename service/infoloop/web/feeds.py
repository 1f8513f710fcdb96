"""What the viewers of a session see, computed once for all of them, and only as often as the loops can spare."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from orjson import Fragment

from infoloop.notices import DataError
from infoloop.online.estimate import ArxModel
from infoloop.runtime.encoding import encode
from infoloop.runtime.jobs.workers import Pool
from infoloop.runtime.log import LogReader
from infoloop.runtime.messages import Summary
from infoloop.runtime.sessions import Sessions
from infoloop.store import journal
from infoloop.store.database import Database
from infoloop.store.sessions import Record
from infoloop.web import session_view

_T = TypeVar("_T")

FRAME_SECONDS = 0.25
# Just under a frame, so that a lone viewer always gets news.
_SHARED_SECONDS = 0.8 * FRAME_SECONDS
# After each refresh a part rests for this many times the processor time that it took.
_THREAD_REST, _WORKER_REST = 50, 5
# A model with no more pairs of channels than this takes a small fraction of a second.
_SMALL_PAIRS = 16


class _Part:
    """A piece of the view. `compute` returns its JSON, and the seconds for which to rest before the next."""

    def __init__(self, compute: Callable[[Record], Awaitable[tuple[bytes, float]]], seconds: float) -> None:
        self._compute, self._seconds = compute, seconds
        self._state: Hashable = None
        self._task: asyncio.Task[None] | None = None
        self._error: Exception | None = None
        self._due = 0.0
        self.json: Fragment | None = None

    def refresh(self, record: Record, state: Hashable) -> asyncio.Task[None]:
        """Start a refresh if `state` is news and one is due. Returns the latest, or raises what that failed with."""
        if error := self._error:
            self._task = self._error = None
            raise error
        if not self._task or (self._task.done() and state != self._state and time.monotonic() >= self._due):
            self._state, self._task = state, asyncio.create_task(self._run(record))
        return self._task

    async def _run(self, record: Record) -> None:
        start = time.monotonic()
        try:
            json, rest = await self._compute(record)
        except Exception as error:
            self._error = error
        else:
            self.json, self._due = Fragment(json), max(start + self._seconds, time.monotonic() + rest)


class Feed:
    """One session's view: its `status`, and parts that are each refreshed at their own pace, only when asked."""

    def __init__(self, database: Database, sessions: Sessions, workers: Pool, id: str) -> None:
        self._database, self._sessions, self._workers, self._id = database, sessions, workers, id
        self._model: ArxModel | None = None
        self._latest: tuple[Record, Summary] | None = None
        self._latest_until = 0.0
        self._parts = {
            "recent": _Part(self._recent, _SHARED_SECONDS),
            "history": _Part(self._history, 2.0),
            "crossings": _Part(self._crossings, 1.0),
            "model": _Part(self._knowledge, 1.0),
        }

    async def frame(self, seen: dict[str, Fragment]) -> bytes:
        """The status, and the parts that are not in `seen`, to which they are added. Slow parts come in a later one."""
        if self._latest is None or time.monotonic() > self._latest_until:
            self._latest, self._latest_until = await self._status(), time.monotonic() + _SHARED_SECONDS
        record, status = self._latest
        # The recent rows carry the model's band, so a new model is news to them too.
        states = {"recent": (status.t, self._model and self._model.samples)}
        pending = [part.refresh(record, states.get(name, status.t)) for name, part in self._parts.items()]
        await asyncio.wait(pending, timeout=FRAME_SECONDS / 5)
        news = {name: part.json for name, part in self._parts.items() if part.json and part.json is not seen.get(name)}
        seen |= news
        return _frame(status, news)

    async def whole(self) -> bytes:
        """The status and every part, as they are now."""
        record, status = await self._status()
        parts = {
            "crossings": await self._crossings(record),
            "model": await self._knowledge(record),
            "recent": await self._recent(record),
            "history": await self._history(record, session_view.REPORT_ROWS),
        }
        return _frame(status, {name: Fragment(json) for name, (json, _) in parts.items()})

    async def _status(self) -> tuple[Record, Summary]:
        """From the journal alone, so that it never waits for the session, nor the session for it."""
        record = await self._sessions.find(self._id)
        return record, Summary.of(record, await self._database.call(journal.last, self._database, record.key))

    async def _recent(self, record: Record) -> tuple[bytes, float]:
        return await _in_thread(lambda: session_view.recent(LogReader(self._database, record), self._model))

    async def _history(self, record: Record, rows: int = session_view.HISTORY_ROWS) -> tuple[bytes, float]:
        return await _in_thread(lambda: session_view.history(LogReader(self._database, record), rows))

    async def _crossings(self, record: Record) -> tuple[bytes, float]:
        """A part of its own: it may need the session loaded, and must not wait for a model on a busy machine."""
        return encode((await self._sessions.status(record.id)).crossings), 0.0

    async def _knowledge(self, record: Record) -> tuple[bytes, float]:
        """A worker shares no lock with the loops, but may have to start: so a small first model is made here."""
        status, estimate = await self._sessions.status(record.id), await self._sessions.estimate(record.id)
        spec = status.spec
        here = self._model is None and len(spec.inputs) * len(spec.outputs) <= _SMALL_PAIRS
        call: Callable[..., Awaitable[Any]] = asyncio.to_thread if here else self._workers.call
        try:
            (self._model, json), seconds = await call(_timed, session_view.knowledge, spec, estimate, status.t)
        except DataError as error:  # A lost worker must not take the signals off the page.
            return session_view.without_model(error), 0.0
        return json, _WORKER_REST * seconds


class Feeds:
    """A session's feed lives for as long as it has a viewer."""

    def __init__(self, database: Database, sessions: Sessions, workers: Pool) -> None:
        self._shared = database, sessions, workers
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()

    def __getitem__(self, id: str) -> Feed:
        return self._feeds.setdefault(id, Feed(*self._shared, id))


def _frame(status: Summary, parts: dict[str, Fragment]) -> bytes:
    return encode({"status": status, "now": time.time(), **parts})


async def _in_thread(compute: Callable[[], bytes]) -> tuple[bytes, float]:
    json, seconds = await asyncio.to_thread(_timed, compute)
    return json, _THREAD_REST * seconds


def _timed(function: Callable[..., _T], *args: Any) -> tuple[_T, float]:
    start = time.thread_time()
    return function(*args), time.thread_time() - start
