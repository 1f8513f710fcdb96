"""Committing steps to a database across a network, where a round trip costs far more than a row."""

import asyncio

from infoloop.store import journal
from infoloop.store.database import Database
from infoloop.store.journal import Entry


class Commits:
    """One commit is under way at a time. The steps that come meanwhile share the next, and none waits for company."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._turn = asyncio.Lock()
        self._entries: list[Entry] = []
        self._next: asyncio.Task[set[int]]

    async def append(self, entry: Entry) -> bool:
        """As `journal.appender`'s function. A session may have only one entry waiting."""
        if not self._entries:
            self._next = asyncio.create_task(self._commit())
        self._entries.append(entry)
        return entry.session in await asyncio.shield(self._next)

    async def _commit(self) -> set[int]:
        async with self._turn:
            entries, self._entries = self._entries, []
            return await self._database.offload(journal.append_together, self._database, entries)
