"""The client's front door."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from numbers import Real
from typing import Any
from urllib.parse import quote

from numpy.typing import ArrayLike

from infoloop_client._connection import Connection
from infoloop_client._errors import Refused
from infoloop_client._session import Session
from infoloop_client._values import Input, Output, Status, table

_PAGE = 200


class Client(Connection):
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
        start_from: Session | str | tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Session:
        """Start an experiment. An output with no limits may be just its name; what is left out, the service chooses.

        `start_from` is earlier data from the same plant: a session or its id, or the arrays (x, u) of a log.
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
            start_from=None if start_from is None else self._earlier(start_from),
        )
        return Session(self, Status.parse(self.request("POST", "/v1/sessions", json=body).json()))

    def attach(self, id: str) -> Session:
        """A session that exists already, to read it or to go on from its next step."""
        return Session(self, Status.parse(self.request("GET", f"/v1/sessions/{quote(id, safe='')}").json()))

    def sessions(self) -> Iterator[Status]:
        """All sessions, the newest first."""
        offset = 0
        while page := self.request("GET", "/v1/sessions", params={"limit": _PAGE, "offset": offset}).json()["sessions"]:
            yield from map(Status.parse, page)
            offset += len(page)

    def _earlier(self, source: Session | str | tuple[ArrayLike, ArrayLike]) -> dict[str, Any]:
        if isinstance(source, tuple):
            return {"x": table(source[0]), "u": table(source[1])}
        return {"session": source if isinstance(source, str) else source.id}


def _channel(channel: Input | Output) -> dict[str, Any]:
    return _given(**asdict(channel))


def _given(**fields: Any) -> dict[str, Any]:
    """The fields that are not None. JSON would make null of a NaN, and so drop a limit in silence."""
    for name, value in fields.items():
        if isinstance(value, Real) and not math.isfinite(value):
            raise Refused("not_finite", f"{name} is {value}; give a finite number, or leave it out")
    return {name: value for name, value in fields.items() if value is not None}
