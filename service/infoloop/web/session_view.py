"""The numbers that a session's page shows. Their cost does not grow with the session's length."""

from contextlib import suppress

import numpy as np

from infoloop.arrays import Array
from infoloop.notices import DataError, Notice
from infoloop.online.estimate import ArxModel, Estimate
from infoloop.online.spec import SessionSpec
from infoloop.runtime.encoding import encode
from infoloop.runtime.log import Log, LogReader
from infoloop.systems.responses import Band, Responses

RECENT_ROWS = 300
HISTORY_ROWS = 2000
# A report is made once, so it can afford more.
REPORT_ROWS = 20_000
_HISTORY_VALUES_A_ROW = 10
_FORECAST_STEPS = 100
_NORMAL_95 = 1.96


def recent(reader: LogReader, model: ArxModel | None) -> bytes:
    """The latest rows, with the band in which `model` expects each measurement, given the rows before it."""
    lead = max(model.ar_order, model.input_order) if model else 0
    log = reader.read(reader.rows(-RECENT_ROWS - lead))
    columns = _signals(log)
    if model:
        mean = one_step(model, columns["x"], columns["u"])
        half = _NORMAL_95 * np.sqrt(model.noise_covariance.diagonal())
        columns |= {"lower": mean - half, "upper": mean + half}
    return encode({name: column[-RECENT_ROWS:].T for name, column in columns.items()})


def history(reader: LogReader, most: int) -> bytes:
    """Every `stride`-th row of the whole run, with its error: at most `most` rows, and fewer for many channels."""
    channels = len(reader.spec.inputs) + len(reader.spec.outputs)
    rows = reader.rows(max_rows=min(most, most * _HISTORY_VALUES_A_ROW // channels))
    log = reader.read(rows)
    columns = _signals(log) | {"relative_error": log.with_gaps(log.relative_error)}
    return encode({name: column.T for name, column in columns.items()} | {"stride": rows.step})


def knowledge(spec: SessionSpec, estimate: Estimate, t: int) -> tuple[ArxModel | None, bytes]:
    """The model at step `t`, and the JSON of its outline, its responses, and its forecast with the inputs at rest."""
    try:
        model, responses = estimate.model(), estimate.responses()
    except DataError as error:
        return None, without_model(error)
    outline = {name: getattr(model, name) for name in ("ar_order", "input_order", "samples", "warnings")}
    steps = min(round(responses.time[-1] / (spec.sample_time or 1)), _FORECAST_STEPS)
    forecast = None
    with suppress(DataError):  # Just after a gap, the present state is not known.
        forecast = estimate.predict([[channel.rest for channel in spec.inputs]] * steps)
    return model, encode(outline | {"t": t, "responses": _shortened(responses), "forecast": forecast})


def without_model(error: DataError) -> bytes:
    """Every session starts with too few samples, so only another cause is worth a warning."""
    return encode({"warnings": [] if error.code == "too_few_samples" else [Notice(error.code, error.message)]})


def one_step(model: ArxModel, x: Array, u: Array) -> Array:
    """Row t is `offset + sum_i F_i x[t-1-i] + sum_j B_j u[t-1-j]`; NaN where a row that it needs is missing."""
    mean = np.tile(model.offset, (len(x), 1))
    for table, matrices in ((x, model.F), (u, model.B)):
        for lag, matrix in enumerate(matrices, 1):
            mean[:lag] = np.nan
            mean[lag:] += table[:-lag] @ matrix.T
    return mean


def _shortened(responses: Responses) -> dict[str, object]:
    """Single precision is more than a plot can show, and halves what each viewer is sent."""
    bands = {name: vars(band) for name, band in vars(responses).items() if isinstance(band, Band)}
    return vars(responses) | {
        name: {edge: curve.clip(-1e38, 1e38).astype(np.float32, order="C") for edge, curve in band.items()}
        for name, band in bands.items()
    }


def _signals(log: Log) -> dict[str, Array]:
    """Where samples were lost, a row of NaN breaks the lines and the lags."""
    gaps = np.flatnonzero(log.gap)
    t = np.insert(log.t.astype(float), gaps, log.t[gaps] - 0.5)
    return {"t": t, "x": log.with_gaps(log.x), "u": log.with_gaps(log.u)}
