"""The job queue. Each change of state is one conditional statement, so servers that share it cannot both win a job.

A job's `attempts` rises each time it is claimed. A server that has lost its claim finds the number changed.
"""

import time
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from infoloop.store.database import Database
from infoloop.store.schema import jobs

State = Literal["queued", "running", "done", "failed"]
OPEN = ("queued", "running")


class JobRow(NamedTuple):
    id: str
    kind: str
    state: State
    progress: float
    request: str
    error: str | None
    created: float
    started: float | None
    finished: float | None
    heartbeat: float | None
    attempts: int


_ROWS = sa.select(*(jobs.c[name] for name in JobRow._fields))
# These run several times a second on the event loop, and building a statement takes longer than running it.
_FIND = _ROWS.where(jobs.c.id == sa.bindparam("id"))
_IN_STATE = _ROWS.where(jobs.c.state == sa.bindparam("state")).order_by(jobs.c.created).limit(sa.bindparam("limit"))
_UNCHANGED = ("id", "state", "attempts")
_CHANGE = jobs.update().where(*(jobs.c[name] == sa.bindparam(f"old_{name}") for name in _UNCHANGED))


def add(database: Database, job_id: str, kind: str, request: str, claimed: bool) -> JobRow:
    """Queue a job, or, if it is `claimed`, enter it as running."""
    row = JobRow(job_id, kind, "queued", 0.0, request, None, time.time(), None, None, None, 0)
    row = row._replace(**_claim(row)) if claimed else row
    with database.write() as connection:
        connection.execute(jobs.insert(), row._asdict())
    return row


def find(database: Database, job_id: str) -> JobRow | None:
    return next(iter(_select(database, _FIND, id=job_id)), None)


def page(database: Database, limit: int, offset: int) -> list[JobRow]:
    """The newest first."""
    return _select(database, _ROWS.order_by(jobs.c.created.desc(), jobs.c.id).limit(limit).offset(offset))


def in_state(database: Database, state: State, limit: int = 2**31 - 1) -> list[JobRow]:
    """The oldest first."""
    return _select(database, _IN_STATE, state=state, limit=limit)


def reading(database: Database, source: str, id: str) -> list[JobRow]:
    """The jobs whose request has `id` in a field called `source`."""
    return _select(database, _ROWS.where(jobs.c.request.contains(f'"{source}":"{id}"', autoescape=True)))


def waiting(database: Database) -> int:
    with database.read() as connection:
        return connection.execute(sa.select(sa.func.count()).where(jobs.c.state == "queued")).scalar_one()


def counts(database: Database) -> dict[str, int]:
    """The number of jobs in each state."""
    with database.read() as connection:
        return dict(connection.execute(sa.select(jobs.c.state, sa.func.count()).group_by(jobs.c.state)).all())


def claim(database: Database, job: JobRow) -> JobRow | None:
    """Start a queued job, unless another server was first."""
    values = _claim(job)
    return job._replace(**values) if _change(database, job, **values) else None


def beat(database: Database, job: JobRow, progress: float) -> bool:
    """Show that a claimed job is alive. False once the claim is lost, or the job cancelled."""
    return _change(database, job, heartbeat=time.time(), progress=progress)


def finish(database: Database, job: JobRow, error: str | None = None) -> bool:
    """End the job, if it is still as `job` has it."""
    outcome = {"state": "failed", "error": error} if error else {"state": "done", "progress": 1.0}
    return _change(database, job, finished=time.time(), **outcome)


def requeue(database: Database, job: JobRow) -> bool:
    return _change(database, job, state="queued", progress=0.0, started=None, heartbeat=None)


def renumber(database: Database, job: JobRow, attempts: int) -> bool:
    """Give a finished job the result that is stored under another number."""
    return _change(database, job, attempts=attempts)


def cancel(database: Database, job_id: str, error: str) -> None:
    """Fail the job, unless it has ended."""
    statement = jobs.update().where(jobs.c.id == job_id, jobs.c.state.in_(OPEN))
    with database.write() as connection:
        connection.execute(statement.values(state="failed", error=error, finished=time.time()))


def delete(database: Database, job_id: str) -> None:
    with database.write() as connection:
        connection.execute(jobs.delete().where(jobs.c.id == job_id))


def _claim(job: JobRow) -> dict[str, Any]:
    now = time.time()
    return {"state": "running", "started": now, "heartbeat": now, "attempts": job.attempts + 1}


def _select(database: Database, query: sa.Executable, **values: Any) -> list[JobRow]:
    with database.read() as connection:
        return [JobRow(*row) for row in connection.execute(query, values)]


def _change(database: Database, job: JobRow, **values: Any) -> bool:
    old = {f"old_{name}": getattr(job, name) for name in _UNCHANGED}
    with database.write() as connection:
        return connection.execute(_CHANGE, old | values).rowcount == 1
