"""A job's result: as JSON, as an archive, and as the series and models that users download."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

import numpy as np
import orjson

from infoloop.arrays import Array
from infoloop.notices import DataError
from infoloop.runtime.jobs import archives
from infoloop.runtime.jobs.requests import Data, Kind
from infoloop.tables.exports import ModelFormat, write_model
from infoloop.tables.records import Reading, Record

Separated = Literal["sources", "noise", "states", "projection"]

_RESULT_TYPES = {"isa": ("isa", "IsaResult"), "fit": ("fit", "FitResult"), "lti-ica": ("lti_ica", "LtiIcaResult")}


@dataclass(frozen=True)
class Outcome:
    """A library's result, with what is known of the channels that it is about."""

    kind: Kind | Literal["check"]
    result: Any
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    sample_time: float | None
    readings: tuple[Reading, ...] = ()
    """What was read from each log."""
    environments: tuple[str, ...] = ()
    """Of lti-ica: what the data call each environment."""

    def to_json(self) -> bytes:
        """One object, with the result's fields and the names side by side, and null for NaN."""
        return orjson.dumps(self._fields(), default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)

    def to_archive(self) -> bytes:
        return archives.pack(self._fields())

    @classmethod
    def from_archive(cls, kind: Kind, archive: bytes) -> "Outcome":
        fields = archives.unpack(archive)
        module, name = _RESULT_TYPES[kind]
        result = archives.rebuild(getattr(import_module(f"infoloop.batch.{module}"), name), fields)
        return archives.rebuild(cls, fields | {"kind": kind, "result": result})

    def model(self, form: ModelFormat) -> bytes:
        """The state-space model as a file: A, B, C, D, the offsets, the names, the sample time and any elements."""
        self.require("a state-space model", "fit", "lti-ica")
        fields = archives.as_dict(self.result.state_space) | self._channels()
        if nonlinear := getattr(self.result, "nonlinear_model", None):
            fields["nonlinear_model"] = nonlinear if form == "json" else orjson.dumps(nonlinear).decode()
        return write_model(fields, form)

    def controls(self) -> tuple[Array, list[str]]:
        """The hidden controls of all environments in one table, and its column names."""
        self.require("controls", "lti-ica")
        parts = [np.insert(part, 0, k, axis=1) for k, part in enumerate(self.result.controls)]
        return np.vstack(parts), ["environment", *self.input_names]

    def for_new_data(self, data: Data) -> Data:
        """`data`, with this result's channels chosen from its table unless it makes its own choice."""
        if data.x is not None:
            return data
        chosen = {"outputs": data.outputs or self.output_names, "inputs": data.inputs or self.input_names}
        return data.model_copy(update=chosen)

    def separate(self, what: Separated, record: Record, groups: Sequence[int] = ()) -> tuple[Array, list[str]]:
        """A table with a row for each of the record's, and its column names.

        `sources` are the hidden noise, `noise` is that as it reaches the sensors, `states` are the hidden states, and
        `projection` is those as they reach the sensors. `groups` are positions in the result's `groups`; none means
        all. Rows that need a past which the record lacks are NaN.
        """
        self.require(what, "isa")
        result = self.result
        found, needed = (record.x.shape[1], record.u.shape[1]), (len(self.output_names), len(self.input_names))
        if found != needed:
            raise DataError("bad_shape", f"the data has {found} outputs and inputs, where the result is for {needed}")
        if unknown := [group for group in groups if not 0 <= group < len(result.groups)]:
            raise DataError("unknown_group", f"there is no group {unknown[0]}; they are 0 to {len(result.groups) - 1}")
        chosen = list(dict.fromkeys(groups or range(len(result.groups))))
        numbered = [(row, f"{group}.{k}") for group in chosen for k, row in enumerate(result.groups[group])]
        rows, labels = zip(*(numbered if groups else sorted(numbered)), strict=True)
        match what:
            case "sources":
                values, names = result.sources(record.x, record.u)[:, rows], [f"source {label}" for label in labels]
            case "states":
                values, names = result.hidden_states(record.x)[:, rows], [f"state {label}" for label in labels]
            case "noise":
                values, names = (
                    result.sources(record.x, record.u)[:, rows] @ result.mixing[:, rows].T,
                    [*self.output_names],
                )
            case "projection":
                values, names = sum(result.back_project(record.x, group) for group in chosen), [*self.output_names]
        return values[~record.inserted], names

    def _channels(self) -> dict[str, Any]:
        return {"output_names": self.output_names, "input_names": self.input_names, "sample_time": self.sample_time}

    def _fields(self) -> dict[str, Any]:
        labels = {"environments": self.environments} if self.environments else {}
        return archives.as_dict(self.result) | self._channels() | {"readings": self.readings} | labels

    def require(self, what: str, *kinds: Kind) -> None:
        """Refuse to give `what` unless the job is of one of these kinds."""
        if self.kind not in kinds:
            raise DataError("wrong_job", f"only {' and '.join(kinds)} jobs give {what}; this one is {self.kind}")
