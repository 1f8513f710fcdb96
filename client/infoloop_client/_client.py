"""The client's front door."""

import io
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from infoloop_client._environments import EnvironmentMethods
from infoloop_client._errors import Refused
from infoloop_client._jobs import JobMethods, Upload
from infoloop_client._session import Session
from infoloop_client._values import Input, Log, Output, Status, table

Earlier = Session | Log | Upload | str | os.PathLike[str] | tuple[ArrayLike, ArrayLike] | Mapping[str, Any]

_JSON_VALUES = 20_000


class Client(EnvironmentMethods, JobMethods):
    """Talks to an infoloop server. `Connection` lists the arguments."""

    def session(
        self,
        inputs: Input | Sequence[Input],
        outputs: Output | str | Sequence[Output | str],
        *,
        name: str | None = None,
        sample_time: float | None = None,
        max_steps: int | None = None,
        relative_error: float | None = None,
        ar_order: int | None = None,
        input_order: int | None = None,
        forgetting: float | None = None,
        max_delay: int | None = None,
        objective: str | None = None,
        horizon: int | None = None,
        risk: float | None = None,
        switch_rate: float | None = None,
        period: int | None = None,
        environment_steps: int | None = None,
        seed: int | None = None,
        start_from: Earlier | None = None,
    ) -> Session:
        """Start an experiment. An output with no limits may be just its name; what is left out, the service chooses.

        `start_from` is earlier data from the same plant: a session or its id, a log, the arrays (x, u), an upload or
        a file whose columns have the channels' names, or the API's own form, which can name other columns.
        """
        spec = {
            "name": name,
            "sample_time": sample_time,
            "inputs": _channels(Input, inputs),
            "outputs": _channels(Output, outputs),
            "model": {
                "ar_order": ar_order,
                "input_order": input_order,
                "forgetting": forgetting,
                "max_delay": max_delay,
            },
            "design": {
                "objective": objective,
                "horizon": horizon,
                "risk": risk,
                "switch_rate": switch_rate,
                "period": period,
                "environment_steps": environment_steps,
            },
            "stop": {"max_steps": max_steps, "relative_error": relative_error},
            "seed": seed,
        }
        return self.create_session(spec, start_from=start_from)

    def create_session(self, spec: Mapping[str, Any], *, start_from: Earlier | None = None) -> Session:
        """Start the experiment that `spec` describes in the API's form, such as the `spec` in another's status."""
        body = _given({**spec, "start_from": None})
        with self._earlier(spec.get("start_from") if start_from is None else start_from) as earlier:
            created = self.request("POST", "/v1/sessions", json=body | {"start_from": earlier})
        return Session(self, Status.parse(created.json()))

    def attach(self, id: str) -> Session:
        """A session that exists already, to read it or to go on from its next step."""
        return Session(self, Status.parse(self.request("GET", f"/v1/sessions/{quote(id, safe='')}").json()))

    def sessions(self) -> Iterator[Status]:
        """All sessions, the newest first."""
        return map(Status.parse, self._listing("sessions"))

    @contextmanager
    def _earlier(self, source: Earlier | None) -> Iterator[Mapping[str, Any] | None]:
        """The API's `start_from`. Files and long arrays go as an upload that lasts until the session has its copy."""
        match source.with_gaps() if isinstance(source, Log) else source:
            case None:
                yield None
            case Mapping() as given:
                yield given
            case Session(id=id):
                yield {"session": id}
            case Upload(id=id):
                yield {"upload": id}
            case str(id) if id.isalnum():
                yield {"session": id}
            case str() | os.PathLike() as path:
                with self._lent(self.upload(path)) as upload:
                    yield upload
            case (x, u):
                x, u = table(x), table(u)
                if x.shape[:1] != u.shape[:1]:
                    raise Refused("wrong_shape", f"start_from has x {x.shape} and u {u.shape}; each needs a row a step")
                if x.size + u.size <= _JSON_VALUES:
                    yield {"x": x, "u": u}
                    return
                file = io.BytesIO()
                np.savez(file, x=x, u=u)
                uploaded = Upload.parse(self.request("POST", "/v1/uploads", content=file.getvalue()).json())
                with self._lent(uploaded) as upload:
                    yield upload | {"outputs": ["x"], "inputs": ["u"], "time": "none"}
            case _:
                raise Refused("invalid_request", "start_from is a session, a log, an upload, a file or the pair (x, u)")

    @contextmanager
    def _lent(self, upload: Upload) -> Iterator[dict[str, Any]]:
        try:
            yield {"upload": upload.id}
        finally:
            self.delete_upload(upload)


def _channels(kind: type[Input | Output], given: Any) -> list[dict[str, Any]]:
    """One channel may stand for a list of one, and a name for an output without limits."""
    channels: list[Any] = [given] if isinstance(given, str | Input | Output) else given
    channels = [Output(each) if isinstance(each, str) and kind is Output else each for each in channels]
    if wrong := [each for each in channels if not isinstance(each, kind)]:
        raise Refused("invalid_request", f"expected {kind.__name__}(name, min, max), and got {wrong[0]!r}")
    return [asdict(each) for each in channels]


def _given(value: Any, name: str = "") -> Any:
    """A spec without the fields that are None, and with a count such as `60 / 0.01` as an integer."""
    match value:
        case Mapping():
            return {field: _given(each, field) for field, each in value.items() if each is not None}
        case list() | tuple():
            return [_given(each, name) for each in value]
        case float() | np.floating() if not math.isfinite(value):
            # JSON would make null of it, and so drop a limit in silence.
            raise Refused("not_finite", f"{name} is {value}; give a finite number, or leave it out")
        case float() | np.floating() if value.is_integer() and abs(float(value)) < 2**53:
            return int(value)
    return value
