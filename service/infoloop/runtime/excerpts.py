"""Results hold an excerpt of their data, for plots. When the data is deleted the excerpt goes, and the model stays."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from typing import Any, Literal

import orjson

from infoloop.runtime.jobs import archives
from infoloop.runtime.jobs.queue import Jobs
from infoloop.runtime.jobs.tasks import blob_key, result_key
from infoloop.store import blobs, jobs
from infoloop.store.database import Database
from infoloop.store.jobs import JobRow

# For each kind of job, the places in its result that have a row for each of some samples.
_EXCERPTS = {
    "isa": ("source_sample",),
    "fit": tuple(f"validation.comparison.{name}" for name in ("rows", "measured", "modelled", "whole")),
}
_FORMS: dict[str, Callable[[object], bytes]] = {"json": orjson.dumps, "npz": archives.pack}


async def erase_excerpts(database: Database, queue: Jobs, source: Literal["session", "upload"], id: str) -> None:
    """Cancel the unfinished jobs on a session or an upload, and take its samples out of the others' results."""
    for job in await asyncio.to_thread(jobs.reading, database, source, id):
        if (await queue.cancel(job.id)).state == "done" and job.kind in _EXCERPTS:
            await asyncio.to_thread(_erase, database, job.id)


def _erase(database: Database, job_id: str) -> None:
    while (job := jobs.find(database, job_id)) is not None:
        keys = blobs.keys(database, blob_key(job.id, "result/"))
        stored = {form: blobs.get(database, result_key(job, form)) for form in _FORMS}
        results = {form: _FORMS[form](_emptied(archives.unpack(data), job)) for form, data in stored.items() if data}
        if _replace(database, job, results):
            for key in keys:
                blobs.delete(database, key)
            return


def _emptied(result: dict[str, Any], job: JobRow) -> dict[str, Any]:
    for place in _EXCERPTS[job.kind]:
        *path, name = place.split(".")
        holder = result
        for step in path:
            holder = holder[step]
        if holder.get(name) is not None:
            holder[name] = holder[name][:0]
    return result


def _replace(database: Database, job: JobRow, results: Mapping[str, bytes]) -> bool:
    """Store results as those of a fresh attempt and then switch to that, so that no crash or race can lose them."""
    fresh = job._replace(attempts=secrets.randbits(31))
    for form, data in results.items():
        blobs.put(database, result_key(fresh, form), data)
    if not (switched := jobs.renumber(database, job, fresh.attempts)):
        blobs.delete(database, result_key(fresh))
    return switched
