"""Removing what a kill or a full disk left half done, and no user can see or delete."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from infoloop.store import blobs, sessions
from infoloop.store.database import Database, StorageError

# Data is stored before its record. No request takes this long between the two.
_SWEEP_SECONDS = 1800


def sweep(database: Database, suspects: set[str]) -> set[str]:
    """Finish deletions, and remove the blobs of `suspects` if they still have no record. Returns the next suspects."""
    sessions.finish_deletions(database)
    unowned = blobs.unowned(database)
    for prefix in unowned & suspects:
        blobs.delete(database, prefix)
    return unowned - suspects


@asynccontextmanager
async def sweeping(database: Database) -> AsyncIterator[None]:
    """Sweep now and then, for the length of a `with` block."""

    async def repeat() -> None:
        suspects: set[str] = set()
        while True:
            with suppress(StorageError):
                suspects = await database.offload(sweep, database, suspects)
            await asyncio.sleep(_SWEEP_SECONDS)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
