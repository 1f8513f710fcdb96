"""The columns of a session's exported log. They carry enough for the file to stand in for the session."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from infoloop.tables.names import escape


class LogColumns(NamedTuple):
    """The names of a log's own columns: `loop_step` and so on, with more underscores if a channel has such a name."""

    step: str
    gap: str
    environment: str
    sample_time: str
    plant_time: str
    server_time: str

    @classmethod
    def beside(cls, channels: Sequence[str]) -> Self:
        """Names with more underscores than any of these channels has in its own."""
        return cls._with(_most_underscores(channels) + 1)

    @classmethod
    def among(cls, names: Sequence[str]) -> Self | None:
        """Those of the table with this header, or None if it is no log."""
        own = cls._with(max(_most_underscores(names), 1))
        return own if own.step in names and own.gap in names else None

    def roles(self, names: Sequence[str]) -> tuple[list[int], list[int]]:
        """The positions of the outputs and of the inputs in the header."""
        gap = names.index(self.gap)
        channels = [k for k, name in enumerate(names) if name not in self]
        return [k for k in channels if k < gap], [k for k in channels if k > gap]

    @classmethod
    def _with(cls, underscores: int) -> Self:
        return cls._make(f"loop{'_' * underscores}{field}" for field in cls._fields)


_OWN_NAME = re.compile(f"loop(_+)({'|'.join(LogColumns._fields)})")


def log_header(outputs: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """The outputs stand between the step and the gap flag, the inputs between that and the environment."""
    step, gap, *others = LogColumns.beside([*outputs, *inputs])
    return [step, *map(escape, outputs), gap, *map(escape, inputs), *others]


def _most_underscores(names: Sequence[str]) -> int:
    return max((len(match[1]) for name in names if (match := _OWN_NAME.fullmatch(name))), default=0)
