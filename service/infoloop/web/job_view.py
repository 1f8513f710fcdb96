"""The numbers that a job's page shows: what its plots need of the result, however long the data was."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from infoloop.notices import DataError
from infoloop.runtime.encoding import encode
from infoloop.runtime.jobs.results import Outcome
from infoloop.runtime.jobs.tasks import Stored
from infoloop.systems.responses import responses
from infoloop.tables.records import Record
from infoloop.web import pages

CheckFormat = Literal["json", "npz", "html"]

EXCERPT_ROWS = 1000
_CONTROL_ROWS = 4000


def view(outcome: Outcome, records: Callable[[], Sequence[Record]], source: str) -> bytes:
    """The JSON that `views/job.js` draws. `source` names the data, and `records` reads it if a plot needs it."""
    result = dict(vars(outcome.result))
    if outcome.kind == "isa":
        result["excerpt"] = None
        with suppress(DataError):  # The data may have been deleted since.
            result["excerpt"] = _excerpt(outcome, records()[0])
    elif outcome.kind == "lti-ica":
        result |= _controls(outcome) | {"responses": responses(result["state_space"], (), outcome.sample_time)}
    return encode(vars(outcome) | {"result": result, "source": source})


def stored_view(stored: Stored, source: str) -> bytes:
    return view(stored.outcome, stored.records, source)


def stored_report(stored: Stored, source: str) -> bytes:
    return pages.report("job", stored_view(stored, source))


def check_report(outcome: Outcome, source: str) -> bytes:
    return pages.report("job", view(outcome, list, source))


def checked(subject: Any, task: Callable[[Any, bytes], Outcome], body: bytes, form: CheckFormat) -> bytes:
    """Run a check of `subject`, and give its result or its report."""
    outcome = task(subject, body)
    if form == "html":
        return check_report(outcome, "another log")
    return outcome.to_json() if form == "json" else outcome.to_archive()


def _excerpt(outcome: Outcome, record: Record) -> dict[str, object]:
    """The sources and the hidden states over the first rows that hold a measurement."""
    first = int(np.isfinite(record.x).all(axis=1).argmax())
    x, u = record.x[first : first + EXCERPT_ROWS], record.u[first : first + EXCERPT_ROWS]
    return {"first": first, "sources": outcome.result.sources(x, u).T, "states": outcome.result.hidden_states(x).T}


def _controls(outcome: Outcome) -> dict[str, object]:
    """The controls of all environments end to end, thinned to every `stride`-th row, and where each one starts."""
    lengths = [len(part) for part in outcome.result.controls]
    stride = -(-sum(lengths) // _CONTROL_ROWS)
    controls = np.vstack(outcome.result.controls)[::stride].T
    return {"controls": controls, "stride": stride, "lengths": lengths}
