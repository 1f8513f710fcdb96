"""The server's log: one line an event, as JSON for machines or as text for a terminal."""

import logging
import sys
from datetime import UTC, datetime

import orjson

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _Formatter(logging.Formatter):
    def __init__(self, json: bool) -> None:
        super().__init__()
        self._json = json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD and value is not None}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._json:
            event = {"time": time, "level": record.levelname.lower(), "message": record.getMessage(), **fields}
            return orjson.dumps({**event, "traceback": trace} if trace else event, default=str).decode()
        words = [f"{time.astimezone():%X} {record.levelname:7}", record.getMessage()]
        return " ".join([*words, *(f"{name}={value}" for name, value in fields.items())]) + (
            f"\n{trace}" if trace else ""
        )


def configure_logs(level: str, format: str | None) -> None:
    """Log to standard error. Libraries speak only from warnings up, since their details may hold tokens."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(json=format == "json" if format else not sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("infoloop").setLevel(level.upper())
    logging.captureWarnings(True)
