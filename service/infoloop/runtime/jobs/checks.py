"""Checking, simulating and linearising a fit or a saved model: the one path of the API and the command line."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from infoloop.batch.nonlinear import running
from infoloop.batch.nonlinear.model import NonlinearModel
from infoloop.batch.nonlinear.result import Simulation
from infoloop.notices import DataError
from infoloop.runtime.jobs import archives
from infoloop.runtime.jobs.requests import Data, InvalidRequest, SavedModel
from infoloop.runtime.jobs.results import Outcome
from infoloop.systems.state_space import StateSpace
from infoloop.tables.exports import ModelFormat, write_model
from infoloop.tables.records import Record

_MATRICES = ("A", "B", "C", "D", "input_offset", "output_offset")


@dataclass(frozen=True)
class Model:
    """A state-space model, with what is known of its channels."""

    system: StateSpace
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    sample_time: float | None
    stability: Any = None
    nonlinear: NonlinearModel | None = None

    @classmethod
    def of_fit(cls, fit: Outcome) -> Self:
        fit.require("a model to check, simulate or linearise", "fit")
        result, channels = fit.result, (fit.output_names, fit.input_names, fit.sample_time)
        return cls(result.state_space, *channels, result.stability, result.nonlinear_model)

    @classmethod
    def of_saved(cls, saved: SavedModel) -> Self:
        order, outputs, inputs = round(np.size(saved.A) ** 0.5), len(saved.output_names), len(saved.input_names)
        shapes = (order, order), (order, inputs), (outputs, order), (outputs, inputs), (inputs,), (outputs,)
        arrays = [getattr(saved, name) for name in _MATRICES]
        for name, array, shape in zip(_MATRICES, arrays, shapes, strict=True):
            if array.size != np.prod(shape) or (
                array.size and np.squeeze(array).shape != np.squeeze(np.empty(shape)).shape
            ):
                raise DataError("bad_model", f"{name} has the shape {array.shape}, where the model needs {shape}")
        system = StateSpace(*map(np.reshape, arrays, shapes))
        nonlinear = None if saved.nonlinear_model is None else _nonlinear(saved.nonlinear_model, outputs, inputs)
        return cls(system, tuple(saved.output_names), tuple(saved.input_names), saved.sample_time, None, nonlinear)

    @classmethod
    def read(cls, content: bytes) -> Self:
        """From a file that `--model` or `--save` wrote."""
        try:
            fields = _fields(content)
            fields = fields | fields.get("state_space", {})
            saved = SavedModel.checked({name: fields.get(name) for name in SavedModel.model_fields})
        except (DataError, AttributeError, TypeError, ValueError, OSError) as error:
            cause = f"{error.findings[0]['loc'][0]}: {error.message}" if isinstance(error, InvalidRequest) else error
            raise DataError("bad_model", f"this is not a model that a fit has saved ({cause})") from None
        return cls.of_saved(saved)

    def simulate(self, u: Any, x: Any) -> Simulation:
        return running.simulate(self.system, self.nonlinear, u, x, self.output_names, self.input_names)

    def linearised(self, u: Sequence[float], form: ModelFormat) -> bytes:
        """A model file for small changes about the steady state of inputs `u`."""
        system = running.linearise(self.system, self.nonlinear, u, self.input_names)
        channels = {"output_names": self.output_names, "input_names": self.input_names, "sample_time": self.sample_time}
        return write_model(archives.as_dict(system) | channels, form)

    def check(self, data: Data, load: Callable[[Data], Sequence[Record]]) -> Outcome:
        """The model's channels are chosen from the log's table, unless `data` makes its own choice."""
        from infoloop.batch.fit import check

        empty = Outcome("check", None, self.output_names, self.input_names, self.sample_time)
        (record,) = load(empty.for_new_data(data))
        if sorted(record.output_names + record.input_names) == sorted(self.output_names + self.input_names):
            record = record.arranged(self.output_names, self.input_names)
        if self.sample_time and record.sample_time and abs(record.sample_time / self.sample_time - 1) > 0.05:
            raise DataError(
                "wrong_sample_time",
                f"the log was sampled every {record.sample_time:g} s, and the model is for {self.sample_time:g} s",
            )
        names = {"output_names": record.output_names, "input_names": record.input_names}
        result = check(
            self.system, record.x, record.u, nonlinear_model=self.nonlinear, stability=self.stability, **names
        )
        return replace(empty, result=replace(result, warnings=(*record.warnings, *result.warnings)))


def _nonlinear(saved: dict[str, Any] | str, outputs: int, inputs: int) -> NonlinearModel:
    adapter = TypeAdapter(NonlinearModel)
    try:
        model = adapter.validate_json(saved) if isinstance(saved, str) else adapter.validate_python(saved)
    except ValidationError as error:
        first = error.errors()[0]
        raise DataError("bad_model", f"nonlinear_model.{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if not model.is_well_formed(outputs, inputs):
        raise DataError("bad_model", "the blocks of nonlinear_model are not those of a fit with these channels")
    return model


def _fields(content: bytes) -> Any:
    if content.startswith(b"MATLAB"):
        from scipy.io.matlab import MatReadError, loadmat

        try:
            fields = loadmat(io.BytesIO(content), simplify_cells=True)
        except MatReadError as error:
            raise ValueError(error) from None
        names = {
            key: [str(name).rstrip() for name in np.atleast_1d(fields[key])] for key in fields if key.endswith("_names")
        }
        return fields | names
    fields = archives.unpack(content)
    for key in ("output_names", "input_names", "sample_time", "nonlinear_model"):
        if isinstance(fields.get(key), np.ndarray):
            fields[key] = fields[key].tolist()
    return fields
