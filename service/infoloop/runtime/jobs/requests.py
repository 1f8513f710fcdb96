"""What a user asks of a job. These models are the bodies of the job routes, and the command line fills in the same."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, StrictBool, ValidationError, WithJsonSchema, model_validator

from infoloop.arrays import Array
from infoloop.batch.series import MAX_MAGNITUDE, as_table
from infoloop.fields import Count, Name, Number, Positive, Strict
from infoloop.notices import DataError
from infoloop.online.spec import MAX_ORDER
from infoloop.runtime.jobs.archives import unpack
from infoloop.tables.table import MAX_COLUMNS

MAX_PARTS = 256
_FINDINGS = 100
_MOST_MODEL_BYTES = 1 << 22
_MOST_STATES = 1100  # the largest order of a fit, with its longest dead times

Kind = Literal["isa", "fit", "lti-ica"]


class InvalidRequest(DataError):
    """Pydantic's findings without the data that its own error holds, so that they are cheap to send from a worker."""

    def __init__(self, findings: Sequence[Mapping[str, Any]]) -> None:
        super().__init__("invalid_request", findings[0]["msg"])
        self.findings = findings
        self.args = (findings,)


def _matrix(values: object) -> Array:
    if isinstance(values, list):
        cells = itertools.chain.from_iterable(row if isinstance(row, list) else [row] for row in values)
        numeric = set(map(type, cells)) <= {float, int, type(None)}
    else:
        numeric = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    if not numeric:
        raise ValueError("must be rows of numbers, with null where one is missing")
    table = as_table(values, "the table")
    if not table.size:
        raise ValueError("holds no numbers")
    if table.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"has {table.shape[1]} columns; give a row for each sample, and at most {MAX_COLUMNS} channels"
        )
    return table


def _coefficients(values: object) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.ndim > 2 or not np.all(np.abs(array) < MAX_MAGNITUDE):
        raise ValueError("must be a vector or a matrix of finite numbers")
    if max(array.shape, default=0) > _MOST_STATES:
        raise ValueError(f"may have at most {_MOST_STATES} rows and columns")
    return array.astype(np.float64)


_CELL = {"type": ["number", "null"]}
_ROWS = {"type": "array", "minItems": 1, "items": {"anyOf": [{"type": "array", "items": _CELL}, _CELL]}}
Matrix = Annotated[Any, PlainValidator(_matrix), WithJsonSchema(_ROWS)]
Coefficients = Annotated[Any, PlainValidator(_coefficients), WithJsonSchema({"type": "array"})]
Reference = Name | Annotated[Count, Field(ge=1)]
References = Annotated[list[Reference], Field(max_length=MAX_COLUMNS)]
Names = Annotated[list[Name], Field(max_length=MAX_COLUMNS)]
Order = Annotated[Count, Field(ge=0, le=MAX_ORDER)]
Delay = Annotated[Count, Field(ge=0)]
Size = Annotated[Order, Field(ge=1)]


class _Checked(Strict):
    @classmethod
    def checked(cls, fields: object) -> Self:
        """Validate, or raise `InvalidRequest`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InvalidRequest(error.errors(include_context=False, include_input=False)[:_FINDINGS]) from None


class Data(_Checked):
    """One log: a session, an upload, or the arrays `x` and `u`."""

    session: Name | None = None
    upload: Annotated[str, Field(min_length=1, max_length=4096)] | None = None
    outputs: References | None = None
    """Columns of the upload or session, by name or by number from 1. Left out: all that have no other role."""
    inputs: References | None = None
    time: Reference | None = None
    """The upload's time column, or "none". Left out: one that is named, or runs, like a clock."""
    x: Matrix | None = None
    """Measurements, time first; null where one is missing. A row of nulls in `x` and `u` is a gap."""
    u: Matrix | None = None
    """Row t holds the input that acted from measurement t on."""
    output_names: Names | None = None
    """Names for the columns of `x`."""
    input_names: Names | None = None

    _parts_field: ClassVar[str | None] = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [name for name in ("session", "upload", "x", self._parts_field) if name]
        if sum(getattr(self, name) is not None for name in sources) != 1:
            raise ValueError(f"give exactly one of {', '.join(sources)}")
        if self.x is None and self.u is not None:
            raise ValueError("u goes with x; to choose columns of a session or an upload, use inputs")
        arrays = [part.x is not None for part in self.parts()]
        if all(arrays) and (self.inputs, self.outputs, self.time) != (None, None, None):
            raise ValueError("inputs, outputs and time choose columns of an upload; name arrays with output_names")
        if not any(arrays) and (self.input_names, self.output_names) != (None, None):
            raise ValueError("input_names and output_names name the columns of arrays; choose columns with outputs")
        if self.u is not None and self.x is not None and len(self.u) != len(self.x):
            raise ValueError(f"x has {len(self.x)} rows and u has {len(self.u)}; give both for every sample")
        return self

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Validate a body that is JSON or an archive."""
        return cls.checked(unpack(body))

    def parts(self) -> Iterator["Data"]:
        """The logs that this names. Each takes the choice of columns made for all, unless it makes its own."""
        shared = ("outputs", "inputs", "time", "output_names", "input_names")
        for part in (getattr(self, self._parts_field) if self._parts_field else None) or [self]:
            yield part.model_copy(update={name: getattr(self, name) for name in shared if getattr(part, name) is None})


class _Job(Data):
    kind: ClassVar[Kind]

    seed: Annotated[Count, Field(ge=0)] = 0


class IsaRequest(_Job):
    """Separate the hidden independent subspaces that drive the outputs. What is left out is found from the data."""

    dims: Annotated[list[Size], Field(min_length=1, max_length=MAX_COLUMNS)] | None = None
    """The size of each subspace."""
    ar_order: Order | None = None
    """0 for no dynamics."""
    input_order: Order | None = None
    method: Literal["likelihood", "ica", "jfd"] = "likelihood"

    kind = "isa"


class FitRequest(_Job):
    """Fit a state-space model to inputs and outputs. What is left out is found from the data."""

    experiments: Annotated[list[Data], Field(min_length=1, max_length=MAX_PARTS)] | None = None
    """Several logs of one plant."""
    order: Order | None = None
    delay: Delay | Annotated[list[Delay], Field(max_length=MAX_COLUMNS)] | None = None
    """Dead time in samples: one for all inputs, or one for each."""
    feedthrough: StrictBool | None = None
    """Whether an input may act on the output of its own row. It never does in a session or its exported log."""
    sample_time: Annotated[Number, Field(ge=1e-12, le=1e12)] | None = None
    """In seconds. Left out: that of the session, or of the time column."""
    polish: StrictBool = True
    """False gives the best direct estimate: sooner, but with no search and no bands."""
    motor: StrictBool = False
    """Also find a DC motor's constants. The input is its voltage; the outputs are its current and its speed."""
    nonlinear: StrictBool = True
    """Whether to look for nonlinear elements, such as a dead band or friction."""

    kind = "fit"
    _parts_field = "experiments"


class SavedModel(_Checked):
    """A state-space model, as `GET /v1/jobs/{id}/model` gives it."""

    A: Coefficients
    B: Coefficients
    C: Coefficients
    D: Coefficients
    input_offset: Coefficients
    output_offset: Coefficients
    output_names: Annotated[Names, Field(min_length=1)]
    input_names: Annotated[Names, Field(min_length=1)]
    sample_time: Positive | None = None
    nonlinear_model: dict[str, Any] | Annotated[str, Field(max_length=_MOST_MODEL_BYTES)] | None = None
    """An object, or its JSON text."""


class CheckRequest(Data):
    """Check a saved model against a log."""

    model: SavedModel


class SimulateRequest(_Checked):
    """A free run of a fit's whole model."""

    u: Matrix
    """Row t holds the input that acts from row t of the outputs on."""
    x: Matrix | None = None
    """The first few measured rows, which set the initial state. Left out: at rest under the first input."""


class LineariseRequest(_Checked):
    """An operating point."""

    u: Annotated[list[Number], Field(min_length=1, max_length=MAX_COLUMNS)]
    """The level at which each input is held."""


class EnvironmentData(Data):
    """The outputs in one environment, and what is known of its hidden controls."""

    mean: Annotated[list[Number], Field(max_length=MAX_ORDER)] | None = None
    variance: Annotated[list[Positive], Field(max_length=MAX_ORDER)] | None = None


class LtiIcaRequest(_Job):
    """Recover hidden controls, and the system that they drive, from outputs in several environments."""

    environments: Annotated[list[EnvironmentData], Field(min_length=1, max_length=MAX_PARTS)] | None = None
    environment: Reference | None = None
    """The column of an upload that labels each row's environment. A session and its exported log have their own."""
    n_inputs: Size | None = None
    order: Size | None = None
    """The number of states."""

    kind = "lti-ica"
    _parts_field = "environments"

    @model_validator(mode="after")
    def _labelled(self) -> Self:
        if self.environment is not None and self.upload is None:
            raise ValueError("environment names a column of an upload")
        return self


Request = IsaRequest | FitRequest | LtiIcaRequest
REQUESTS: dict[str, type[Request]] = {model.kind: model for model in (IsaRequest, FitRequest, LtiIcaRequest)}
