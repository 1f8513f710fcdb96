"""What a plant and the service say to each other, and its form in the journal."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, Self, cast

import orjson
from pydantic import ConfigDict, Field, StrictBool
from typing_extensions import TypedDict

from infoloop.fields import WHOLE, Count, Number, Strict
from infoloop.notices import Notice
from infoloop.online.spec import MAX_CHANNELS, SessionSpec
from infoloop.store.journal import Entry
from infoloop.store.sessions import Record

Status = Literal["running", "recovering", "stopping", "finished"]


class Step(Strict):
    """One measurement."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"t": 0, "x": [0.1, 0.0]}]})

    t: Annotated[Count, Field(ge=0), WHOLE]
    """Counts from 0. Repeating the last step is harmless, and returns the same reply."""
    x: Annotated[list[Number | None], Field(max_length=MAX_CHANNELS)]
    """A value for each output; null where one is missing."""
    applied: Annotated[list[Number], Field(max_length=MAX_CHANNELS)] | None = None
    """The input that really acted before this measurement, if it was not the last reply."""
    time: Number | None = None
    """The plant's clock, in seconds. It goes into the log."""
    gap: StrictBool = False
    """Whether samples were lost before this one."""

    def journalled(self) -> tuple[bytes, bytes | None, bool, float | None]:
        """The `x`, `applied`, `gap` and `plant_time` of this step's entry."""
        x = [math.nan if value is None else value for value in self.x]
        return pack(x), None if self.applied is None else pack(self.applied), self.gap, self.time

    def repeats(self, entry: Entry) -> bool:
        return self.t == entry.t and self.journalled() == (entry.x, entry.applied, entry.gap, entry.plant_time)


class StepReply(TypedDict):
    """The input to apply now, and to hold until the next measurement, which is step `t`."""

    t: int
    u: Sequence[float]
    status: Status
    relative_error: NotRequired[float]
    notice: NotRequired[Notice]


def reply_in(entry: Entry) -> StepReply:
    """A first reply and a repeated one both come from the entry, so they cannot differ."""
    reply: StepReply = {"t": entry.t + 1, "u": unpack(entry.u), "status": cast(Status, entry.status)}
    if entry.relative_error is not None:
        reply["relative_error"] = entry.relative_error
    if entry.notice is not None:
        reply["notice"] = Notice(**orjson.loads(entry.notice))
    return reply


@dataclass(frozen=True)
class Summary:
    """Where a session stands. `t` is its next step; times are seconds since 1970."""

    id: str
    name: str | None
    t: int
    status: Status
    relative_error: float | None
    notice: Notice | None
    created: float
    updated: float
    prior_rows: int
    spec: SessionSpec

    @classmethod
    def of(cls, record: Record, last: Entry | None, **details: object) -> Self:
        spec = SessionSpec.model_validate_json(record.spec)
        reply: StepReply = reply_in(last) if last else {"t": 0, "u": (), "status": "running"}
        return cls(
            id=record.id,
            name=spec.name,
            t=reply["t"],
            status="stopping" if record.stopped and reply["status"] != "finished" else reply["status"],
            relative_error=reply.get("relative_error"),
            notice=reply.get("notice"),
            created=record.created,
            updated=last.server_time if last else record.created,
            prior_rows=record.prior_rows,
            spec=spec,
            **details,
        )


@dataclass(frozen=True)
class Details(Summary):
    """A summary, with the information gained and the number of measurements outside an output limit.

    `warnings` say when and how far limits were crossed, and where an output would run away. `travel` is how far each
    input has been told to move.
    """

    information: float | None
    crossings: int
    warnings: tuple[Notice, ...]
    travel: list[float]


def pack(values: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(values)}d", *values)


def unpack(data: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(data) // 8}d", data)
