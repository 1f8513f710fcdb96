"""The JSON of WPILib's SysId, and of frc-characterization before it: up to four tests, each a list of rows."""

import codecs
import io
from dataclasses import replace
from typing import IO

import numpy as np
import orjson

from infoloop.notices import DataError
from infoloop.tables.table import Table, assemble, check_size, number_column

_TESTS = ("slow-forward", "slow-backward", "fast-forward", "fast-backward")
_SIDES = [f"{side} {name}" for name in ("voltage", "position", "velocity") for side in ("left", "right")]
# The columns after the time, by the number in a row.
_SYSID = {4: ["voltage", "position", "velocity"], 9: [*_SIDES, "angle", "angular rate"]}
_CHARACTERIZATION = {
    6: ["battery", "autospeed", *_SYSID[4]],
    9: ["battery", "autospeed", *_SIDES],
    10: ["battery", "autospeed", *_SIDES, "angle"],
}
# Parsed, JSON takes over ten times the memory of its text.
_MAX_BYTES = 2**27


def read_sysid(stream: IO[bytes]) -> Table:
    """The tests follow each other as separate runs. The voltages are the inputs."""
    if stream.seek(0, io.SEEK_END) > _MAX_BYTES:
        raise DataError("too_large", f"JSON may have {_MAX_BYTES:,} bytes; save a longer log as CSV")
    stream.seek(0)
    file = orjson.loads(stream.read().removeprefix(codecs.BOM_UTF8))
    if not (tests := {name: np.array(file[name], float) for name in _TESTS if file.get(name)}):
        raise DataError(
            "unreadable_file", "this JSON has none of SysId's tests, such as 'fast-forward'; save it as CSV"
        )
    rows = np.vstack(list(tests.values()))
    check_size(*rows.shape)
    layouts = _CHARACTERIZATION | _SYSID if "sysid" in file else _SYSID | _CHARACTERIZATION
    if (names := layouts.get(rows.shape[1])) is None:
        raise DataError("unreadable_file", f"the tests have {rows.shape[1]} columns, where SysId writes 4 or 9")
    starts = np.cumsum([len(test) for test in tests.values()])[:-1]
    table = assemble(
        (replace(number_column(name, values), starts=starts, is_input=name.endswith("voltage")), None)
        for name, values in zip(["time (s)", *names], rows.T, strict=True)
    )
    notes = [f"the tests {', '.join(tests)} are separate runs"]
    if file.get("unitsPerRotation", 1) != 1:
        notes.append(
            f"positions and velocities are as logged, not multiplied by {file['unitsPerRotation']!s:.20} per rotation"
        )
    return replace(table, notes=tuple(notes))
