"""The client's front door."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from numbers import Real
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from infoloop_client._environments import EnvironmentMethods
from infoloop_client._errors import Refused
from infoloop_client._jobs import JobMethods, Upload
from infoloop_client._session import Session
from infoloop_client._values import Input, Output, Status, table

Earlier = Session | str | Upload | tuple[ArrayLike, ArrayLike] | Mapping[str, Any]

_JSON_VALUES = 20_000


class Client(EnvironmentMethods, JobMethods):
    """Talks to an infoloop server. `Connection` lists the arguments."""

    def session(
        self,
        inputs: Sequence[Input],
        outputs: Sequence[Output | str],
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

        `start_from` is earlier data from the same plant: a session or its id, the arrays (x, u) of a log, an
        upload whose columns have the channels' names, or the API's own form, which can name other columns.
        """
        body = _given(
            name=name,
            sample_time=sample_time,
            inputs=[_channel(channel) for channel in inputs],
            outputs=[_channel(Output(channel) if isinstance(channel, str) else channel) for channel in outputs],
            model=_given(ar_order=ar_order, input_order=input_order, forgetting=forgetting, max_delay=max_delay),
            design=_given(
                objective=objective,
                horizon=horizon,
                risk=risk,
                switch_rate=switch_rate,
                period=period,
                environment_steps=environment_steps,
            ),
            stop=_given(max_steps=max_steps, relative_error=relative_error),
            seed=seed,
        )
        with self._earlier(start_from) as earlier:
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
        """The API's `start_from`. Long arrays go in binary, as an upload that lasts until the session has its copy."""
        match source:
            case str():
                yield {"session": source}
            case Session() | Upload():
                yield {"session" if isinstance(source, Session) else "upload": source.id}
            case (x, u) if np.size(x) + np.size(u) <= _JSON_VALUES:
                yield {"x": table(x), "u": table(u)}
            case (x, u):
                if len(table(x)) != len(table(u)):
                    raise Refused("wrong_shape", "start_from needs as many rows of u as of x")
                file = io.BytesIO()
                np.savez(file, x=table(x), u=table(u))
                upload = Upload.parse(self.request("POST", "/v1/uploads", content=file.getvalue()).json())
                try:
                    yield {"upload": upload.id, "outputs": ["x"], "inputs": ["u"], "time": "none"}
                finally:
                    self.delete_upload(upload)
            case _:
                yield source


def _channel(channel: Input | Output) -> dict[str, Any]:
    return _given(**asdict(channel))


def _given(**fields: Any) -> dict[str, Any]:
    """The fields that are not None. JSON would make null of a NaN, and so drop a limit in silence."""
    for name, value in fields.items():
        if isinstance(value, Real) and not math.isfinite(value):
            raise Refused("not_finite", f"{name} is {value}; give a finite number, or leave it out")
    return {name: value for name, value in fields.items() if value is not None}
