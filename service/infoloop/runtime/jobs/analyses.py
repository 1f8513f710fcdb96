"""From a request to its result: the one path that the API and the command line share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from infoloop.notices import DataError, listed
from infoloop.runtime.jobs.requests import Data, FitRequest, IsaRequest, LtiIcaRequest, Request
from infoloop.runtime.jobs.results import Outcome
from infoloop.tables.files import naming
from infoloop.tables.records import Record, select
from infoloop.tables.table import Table

Tables = Callable[[Data], Table]
"""Finds the table of a part that names a session or an upload."""
Progress = Callable[[float], None] | None


def load_records(request: Data, tables: Tables) -> list[Record]:
    """A record for each log that the request names, all with the channels of the first."""
    parts, given = list(request.parts()), getattr(request, "sample_time", None)
    records: list[Record] = []
    for number, part in enumerate(parts, 1):
        table = tables(part) if part.x is None else None
        name = (table and table.name) or ((part.session or f"part {number}") if len(parts) > 1 else "")
        with naming(name):
            if table:
                environment, period = getattr(request, "environment", None), given or _sample_time(records)
                record = select(table, part.inputs, part.outputs, part.time, environment, resample_at=period)
            else:
                record = _from_arrays(part)
            record = record.arranged(records[0].output_names, records[0].input_names) if records else record
        if len(parts) > 1:
            named = (replace(each, message=f"{name}: {each.message}") for each in record.warnings)
            record = replace(record, warnings=tuple(named))
        records.append(record)
    with naming(_file_names(records)):
        _sample_time(records)
    return [record.timed(given) for record in records] if given else records


def analyse(request: Request, records: Sequence[Record], progress: Progress = None) -> Outcome:
    """Run the analysis that `request` asks for. Raises `DataError` where the data cannot give a result."""
    first, sample_time = records[0], _sample_time(records)
    shared = {"seed": request.seed, "progress": progress, "output_names": first.output_names}
    shared["input_names"] = first.input_names or None
    result: Any
    with naming(_file_names(records)):
        match request:
            case IsaRequest():
                result = _isa(request, first, shared)
            case FitRequest():
                result = _fit(request, records, shared | {"sample_time": sample_time})
            case LtiIcaRequest():
                result = _lti_ica(request, records, shared)
    input_names = first.input_names
    if isinstance(request, LtiIcaRequest):
        input_names = input_names or _numbered("u", result.state_space.B.shape[1])
    warnings = dict.fromkeys([*(warning for record in records for warning in record.warnings), *result.warnings])
    result, readings = replace(result, warnings=tuple(warnings)), tuple(record.reading() for record in records)
    labels = _environment_labels(records) if isinstance(request, LtiIcaRequest) else ()
    return Outcome(request.kind, result, first.output_names, input_names, sample_time, readings, labels)


def _isa(request: IsaRequest, record: Record, shared: dict[str, Any]) -> object:
    from infoloop.batch.isa import isa

    options = request.model_dump(include={"dims", "ar_order", "input_order", "method"})
    return isa(record.x, record.u if record.input_names else None, **options, **shared)


def _fit(request: FitRequest, records: Sequence[Record], shared: dict[str, Any]) -> object:
    from infoloop.batch.fit import fit

    if not records[0].input_names:
        listing = ", ".join(map(repr, records[0].output_names[:30]))
        raise DataError("no_inputs", f"a fit needs inputs; give u, or say which of {listing} they are")
    feedthrough = request.feedthrough
    if any(record.closed_loop for record in records):
        if feedthrough:
            raise DataError(
                "invalid_request",
                "in a session each input is computed from the same row's output, so feedthrough would fit the "
                "controller, not the plant; leave it out",
            )
        feedthrough = False
    x, u = [record.x for record in records], [record.u for record in records]
    options = request.model_dump(include={"order", "delay", "polish", "motor", "nonlinear"})
    return fit(x, u, feedthrough=feedthrough, **options, **shared)


def _lti_ica(request: LtiIcaRequest, records: Sequence[Record], shared: dict[str, Any]) -> object:
    from infoloop.batch.lti_ica import Environment, lti_ica

    if request.environments is None and records[0].environment is None:
        raise DataError(
            "no_environments",
            "the rows have no environment labels; give a log for each environment, name the environment column, "
            "or run a session with the objective environments",
        )
    environments, labels = [], iter(_environment_labels(records))
    for part, record in zip(request.parts(), records, strict=True):
        for spell in record.environments():
            mean, variance = getattr(part, "mean", None), getattr(part, "variance", None)
            if spell.u.size:  # What was applied fixes the order and the scale of the controls.
                mean, variance = mean or np.nanmean(spell.u, axis=0), variance or np.nanvar(spell.u, axis=0)
            environments.append(Environment(spell.x, mean, variance, next(labels)))
    return lti_ica(environments, request.n_inputs, order=request.order, **shared)


def _environment_labels(records: Sequence[Record]) -> tuple[str, ...]:
    """Those of a labelled log. The environments of several logs are numbered from 0."""
    if len(records) == 1 and records[0].labels:
        return records[0].labels
    return tuple(map(str, range(sum(len(record.labels) or 1 for record in records))))


def _from_arrays(part: Data) -> Record:
    x: Any = part.x
    u = np.empty((len(x), 0)) if part.u is None else part.u
    names = []
    for letter, given, table in (("x", part.output_names, x), ("u", part.input_names, u)):
        if given is not None and len(given) != table.shape[1] and table.shape[1]:
            raise DataError("bad_shape", f"{letter} has {table.shape[1]} columns but {len(given)} names")
        names.append(tuple(given or _numbered(letter, table.shape[1])))
    return Record(x, u, names[0], names[1], inserted=np.zeros(len(u), bool))


def _file_names(records: Sequence[Record]) -> str:
    return listed(dict.fromkeys(record.name for record in records if record.name))


def _numbered(letter: str, count: int) -> tuple[str, ...]:
    return tuple(f"{letter}{k + 1}" for k in range(count))


def _sample_time(records: Sequence[Record]) -> float | None:
    known = [record.sample_time for record in records if record.sample_time]
    if known and max(known) > 1.05 * min(known):
        raise DataError(
            "wrong_sample_time",
            f"the logs were sampled every {min(known):g} s and every {max(known):g} s; one model needs one rate",
        )
    return known[0] if known else None
