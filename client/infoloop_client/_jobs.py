"""Batch jobs and uploaded files. Arrays travel in binary, both ways."""

import io
import json
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from infoloop_client._connection import Connection, encode
from infoloop_client._errors import InfoloopError, Refused
from infoloop_client._results import Result
from infoloop_client._session import Session
from infoloop_client._values import Array, Log, Notice, table

Columns = str | int | Sequence[str | int]

_PAGE = 200
_POLL_SECONDS = 30.0
_PROGRESS_SECONDS = 0.25


class JobFailed(InfoloopError):
    """The job ended without a result: its data fell short, it passed a limit, or it was cancelled."""


@dataclass(frozen=True)
class Upload:
    """A file on the server. `outputs`, `inputs` and `sample_time` are what a job takes if told nothing."""

    id: str
    name: str
    rows: int
    columns: list[str]
    outputs: list[str]
    inputs: list[str]
    sample_time: float | None
    warnings: list[Notice]
    sample_time_source: str | None = None
    notes: Sequence[str] = ()
    """What was skipped, held or aligned."""

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> "Upload":
        columns, warnings = (
            [column["name"] for column in body["columns"]],
            [Notice(**each) for each in body["warnings"]],
        )
        return cls(
            body["id"],
            body["name"],
            body["rows"],
            columns,
            body["outputs"],
            body["inputs"],
            body["sample_time"],
            warnings,
            body.get("sample_time_source"),
            body.get("notes", ()),
        )


Source = Session | Log | Upload | ArrayLike
"""A session, its log, an upload, or the array of measurements `x`, time first."""


@dataclass(frozen=True)
class Environment:
    """The outputs in one environment, and what is known of its hidden controls."""

    data: Source
    mean: ArrayLike | None = None
    variance: ArrayLike | None = None


class Job:
    """A job on the server. `state`, `progress` and `error` are as last seen; `refresh` looks again."""

    def __init__(self, connection: Connection, body: Mapping[str, Any]) -> None:
        self._connection = connection
        self._path = f"/v1/jobs/{body['id']}"
        self.id: str = body["id"]
        self.kind: str = body["kind"]
        self._see(body)

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.kind}, {self.state}>"

    def refresh(self, wait: float = 0.0) -> None:
        """Read the job's state, after waiting up to `wait` seconds for its end."""
        params, timeout = {"wait": wait, "result": False}, wait + self._connection.timeout
        self._see(self._connection.request("GET", self._path, params=params, timeout=timeout).json())

    def wait(self, timeout: float | None = None, on_progress: Callable[[float], None] | None = None) -> None:
        """Wait for the job to succeed. Raises `JobFailed`, or `InfoloopError` on a timeout, which stops nothing."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while self.state in ("queued", "running"):
            left = deadline - time.monotonic()
            self.refresh(max(0, min(left, _PROGRESS_SECONDS if on_progress else _POLL_SECONDS)))
            if on_progress:
                on_progress(self.progress)
            if left <= 0 and self.state in ("queued", "running"):
                raise InfoloopError("timeout", f"job {self.id} is still {self.state} after {timeout:g} s")
        if self.error:
            raise JobFailed(self.error.code, self.error.message)

    def result(self, timeout: float | None = None, on_progress: Callable[[float], None] | None = None) -> Result:
        """`wait`, then fetch the result."""
        self.wait(timeout, on_progress)
        return Result.parse(self._connection.request("GET", f"{self._path}/result", params={"format": "npz"}).content)

    def series(
        self,
        name: Literal["sources", "noise", "states", "projection", "controls"],
        data: Source | None = None,
        u: ArrayLike | None = None,
        *,
        groups: int | Sequence[int] = (),
        outputs: Columns | None = None,
        inputs: Columns | None = None,
    ) -> Array:
        """What an isa job finds in its own data, or in new `data`: a row for each of the data's.

        `groups` are positions in the result's `groups`. The `projection` of one is what the sensors would show of that
        subspace alone. `controls` are those of an lti-ica job, after a column of environments: their labels
        if those are numbers, and otherwise their positions in the result's `environments`.
        """
        self.wait()
        path, params = f"{self._path}/series/{quote(name, safe='')}", {"format": "npz", "groups": _several(groups)}
        if data is None:
            response = self._connection.request("GET", path, params=params)
        else:
            body = _archive(_source(data, u) | {"outputs": _several(outputs), "inputs": _several(inputs)})
            response = self._connection.request("POST", path, params=params, repeatable=True, **body)
        with np.load(io.BytesIO(response.content)) as archive:
            return archive["values"]

    def check(
        self,
        data: Source,
        u: ArrayLike | None = None,
        *,
        outputs: Columns | None = None,
        inputs: Columns | None = None,
        report: str | os.PathLike[str] | None = None,
    ) -> Result:
        """Check a fit's model against another log: `scores.simulation` is the fit there, in percent.

        `outputs` and `inputs` choose columns whose names are not the model's. `report` is an HTML file for the plot.
        """
        self.wait()
        body = _source(data, u) | {"outputs": _several(outputs), "inputs": _several(inputs)}
        return _check(self._connection, f"{self._path}/check", body, report)

    def simulate(self, u: ArrayLike, x: ArrayLike | None = None) -> Result:
        """A free run of a fit's whole model, as `x` with a row for each row of `u`, and `warnings`.

        It starts at rest under the first input, or from the state that the first few measured rows `x` suggest.
        """
        self.wait()
        body = _archive({"u": table(u)} | ({} if x is None else {"x": table(x)}))
        path, params = f"{self._path}/simulate", {"format": "npz"}
        return Result.parse(self._connection.request("POST", path, params=params, repeatable=True, **body).content)

    def linearise(self, u: ArrayLike) -> Result:
        """A fit's `state_space` for small changes about the steady state of inputs `u`, ready for `to_control`."""
        self.wait()
        path = f"{self._path}/linearise"
        body: dict[str, Any] = {
            "content": encode({"u": np.ravel(u).tolist()}),
            "headers": {"Content-Type": "application/json"},
        }
        response = self._connection.request("POST", path, params={"format": "npz"}, repeatable=True, **body)
        with np.load(io.BytesIO(response.content)) as archive:
            model = dict(archive)
        channels = {
            name: np.array(model.pop(name, None)).tolist() for name in ("output_names", "input_names", "sample_time")
        }
        return Result(state_space=Result(**model), **channels)

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write the model of a fit or lti-ica job, with any nonlinear elements, as .json, .npz or .mat."""
        self.wait()
        params = {"format": Path(path).suffix.lower().removeprefix(".")}
        Path(path).write_bytes(self._connection.request("GET", f"{self._path}/model", params=params).content)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the result, with its plots, to one HTML file that needs no server."""
        self.wait()
        Path(path).write_bytes(self._connection.request("GET", f"{self._path}/report").content)

    def cancel(self) -> None:
        self._see(self._connection.request("POST", f"{self._path}/cancel", repeatable=True).json())

    def delete(self) -> None:
        """Stop the job, and remove it with its arrays and its result."""
        self._connection.request("DELETE", self._path)

    def _see(self, body: Mapping[str, Any]) -> None:
        self.state: Literal["queued", "running", "done", "failed"] = body["state"]
        self.progress: float = body["progress"]
        self.error = Notice(**body["error"]) if "error" in body else None


class JobMethods(Connection):
    """Each method that starts a job returns at once; `Job.result` waits. Options left out are found from the data.

    `outputs`, `inputs` and `time` choose columns of a session or an upload, by name or by number from 1. With arrays,
    `outputs` and `inputs` name the columns.
    """

    def isa(
        self,
        data: Source,
        u: ArrayLike | None = None,
        *,
        outputs: Columns | None = None,
        inputs: Columns | None = None,
        time: str | int | None = None,
        dims: Sequence[int] | None = None,
        ar_order: int | None = None,
        input_order: int | None = None,
        method: Literal["likelihood", "ica", "jfd"] = "likelihood",
        seed: int = 0,
    ) -> Job:
        """Separate the hidden independent subspaces that drive the outputs."""
        options = {"dims": dims, "ar_order": ar_order, "input_order": input_order, "method": method, "seed": seed}
        return self._start("isa", _source(data, u) | options, outputs, inputs, time)

    def fit(
        self,
        data: Source | None = None,
        u: ArrayLike | None = None,
        *,
        experiments: Sequence[Session | Log | Upload | tuple[ArrayLike, ArrayLike]] | None = None,
        outputs: Columns | None = None,
        inputs: Columns | None = None,
        time: str | int | None = None,
        order: int | None = None,
        delay: int | Sequence[int] | None = None,
        feedthrough: bool | None = None,
        sample_time: float | None = None,
        polish: bool = True,
        motor: bool = False,
        nonlinear: bool = True,
        seed: int = 0,
    ) -> Job:
        """Fit a process model and a state-space model to one log, or to several `experiments`.

        Those are sessions, uploads or pairs (x, u). A list of tables for each of `data` and `u` will do too.
        """
        if isinstance(data, list) and isinstance(u, list) and len(data) == len(u) > 0 and np.ndim(data[0]) == 2:
            experiments = [*zip(data, u, strict=True), *(experiments or ())]
            data = u = None
        body = _source(data, u)
        if experiments is not None:
            body["experiments"] = [_source(*each) if isinstance(each, tuple) else _source(each) for each in experiments]
        options = {"order": order, "delay": delay, "feedthrough": feedthrough, "sample_time": sample_time}
        options |= {"polish": polish, "motor": motor, "nonlinear": nonlinear, "seed": seed}
        return self._start("fit", body | options, outputs, inputs, time)

    def check(
        self,
        model: str | os.PathLike[str],
        data: Source,
        u: ArrayLike | None = None,
        *,
        outputs: Columns | None = None,
        inputs: Columns | None = None,
        report: str | os.PathLike[str] | None = None,
    ) -> Result:
        """As `Job.check`, for a model that was saved as .json or .npz."""
        if Path(model).suffix.lower() == ".npz":
            with np.load(model) as archive:
                saved = {name: array.tolist() for name, array in archive.items()}
        elif Path(model).suffix.lower() == ".json":
            saved = json.loads(Path(model).read_bytes())
        else:
            raise Refused("bad_model", "the client reads a model from .json or .npz; `infoloop check` reads .mat too")
        body = _source(data, u) | {"model": saved, "outputs": _several(outputs), "inputs": _several(inputs)}
        return _check(self, "/v1/check", body, report)

    def lti_ica(
        self,
        environments: Session | Upload | Sequence[Environment | Source],
        n_inputs: int | None = None,
        *,
        environment: str | int | None = None,
        outputs: Columns | None = None,
        time: str | int | None = None,
        order: int | None = None,
        seed: int = 0,
    ) -> Job:
        """Recover hidden controls from a log for each environment, or from one whose rows are labelled.

        A session with the objective `environments` labels its own rows; for an upload, `environment` is the column.
        """
        if isinstance(environments, Session | Upload):
            body = _source(environments)
        else:
            parts = [each if isinstance(each, Environment) else Environment(each) for each in environments]
            body = {"environments": [_source(p.data) | {"mean": p.mean, "variance": p.variance} for p in parts]}
        options = {"n_inputs": n_inputs, "environment": environment, "order": order, "seed": seed}
        return self._start("lti-ica", body | options, outputs, None, time)

    def job(self, id: str) -> Job:
        """A job that exists already."""
        return Job(self, self.request("GET", f"/v1/jobs/{quote(id, safe='')}", params={"result": False}).json())

    def jobs(self) -> Iterator[Job]:
        """All jobs, the newest first."""
        return (Job(self, body) for body in self._listing("jobs"))

    def upload(
        self, path: str | os.PathLike[str], *, sheet: str | None = None, decimal: Literal[".", ","] | None = None
    ) -> Upload:
        """Send a file, to use in any number of jobs."""
        params = {"name": Path(path).name, "sheet": sheet, "decimal": decimal}
        return Upload.parse(self.request("POST", "/v1/uploads", content=Path(path).read_bytes(), params=params).json())

    def find_upload(self, id: str) -> Upload:
        """An upload that exists already."""
        return Upload.parse(self.request("GET", f"/v1/uploads/{quote(id, safe='')}").json())

    def uploads(self) -> Iterator[Upload]:
        """All uploads, the newest first."""
        return map(Upload.parse, self._listing("uploads"))

    def delete_upload(self, upload: Upload) -> None:
        self.request("DELETE", f"/v1/uploads/{upload.id}")

    def _listing(self, what: str) -> Iterator[dict[str, Any]]:
        offset = 0
        while page := self.request("GET", f"/v1/{what}", params={"limit": _PAGE, "offset": offset}).json()[what]:
            yield from page
            offset += len(page)

    def _start(
        self, kind: str, body: dict[str, Any], outputs: Columns | None, inputs: Columns | None, time: str | int | None
    ) -> Job:
        arrays = all("x" in part for part in _parts(body).values() if part.keys() & {"x", "session", "upload"})
        keys = ("output_names", "input_names") if arrays else ("outputs", "inputs")
        columns = dict(zip(keys, map(_several, (outputs, inputs)), strict=True))
        return Job(self, self.request("POST", f"/v1/{kind}", **_archive(body | columns | {"time": time})).json())


def _check(connection: Connection, path: str, body: dict[str, Any], report: str | os.PathLike[str] | None) -> Result:
    request = _archive(body)

    def fetch(form: str) -> bytes:
        return connection.request("POST", path, params={"format": form}, repeatable=True, **request).content

    if report is not None:
        Path(report).write_bytes(fetch("html"))
    return Result.parse(fetch("npz"))


def _several(chosen: Columns | None) -> list[Any] | None:
    """One name or number stands for a list of it."""
    return None if chosen is None else np.atleast_1d(np.array(chosen, dtype=object)).tolist()


def _source(data: Source | None, u: ArrayLike | None = None) -> dict[str, Any]:
    inputs = {} if u is None else {"u": table(u)}
    if isinstance(data, Session | Upload):
        return {"session" if isinstance(data, Session) else "upload": data.id} | inputs
    if isinstance(data, Log):
        return _source(*data.with_gaps()) | inputs
    if isinstance(data, str | os.PathLike):
        raise Refused("invalid_request", "give a session (client.attach), an upload (client.upload) or an array")
    return inputs if data is None else {"x": table(data)} | inputs


def _parts(body: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The objects in a request that may hold arrays, by their places."""
    lists = ("experiments", "environments")
    return {"": body} | {f"{name}.{k}.": part for name in lists for k, part in enumerate(body.get(name, []))}


def _archive(body: dict[str, Any]) -> dict[str, Any]:
    """The content and headers of a request, as an npz archive of its arrays and the JSON of all else."""
    arrays = {place + name: part.pop(name) for place, part in _parts(body).items() for name in "xu" if name in part}
    buffer = io.BytesIO()
    np.savez(buffer, json=np.array(encode(body)), **arrays)
    return {"content": buffer.getvalue(), "headers": {"Content-Type": "application/x-npz"}}
