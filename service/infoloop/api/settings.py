"""What an operator can set. Each field is a flag of `infoloop serve`, and an environment variable."""

import os
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    db: str = field(default="infoloop.db", repr=False)
    allowed_hosts: tuple[str, ...] = ()
    token: str | None = field(default=None, repr=False)
    view_token: str | None = field(default=None, repr=False)
    max_sessions: int = 100_000
    session_memory: int = 2048
    """In MiB."""
    idle_seconds: float = 600.0
    workers: int = max(1, min(4, (os.cpu_count() or 1) - 1))
    max_queued_jobs: int = 100
    job_seconds: float = 3600.0
    job_memory: int = 8192
    """In MiB."""
    dask: str | None = None
