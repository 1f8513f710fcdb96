"""What an operator can set. Each field is a flag of `infoloop serve`, and an environment variable."""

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
