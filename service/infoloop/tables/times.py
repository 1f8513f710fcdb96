"""Which columns tell the time, and in what unit."""

import re
from dataclasses import dataclass

import numpy as np

from infoloop.arrays import Array
from infoloop.notices import Notice
from infoloop.tables.names import split_unit
from infoloop.tables.table import Column

DAY = 86_400.0
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "days"), DAY),
}
_TIME_NAME = re.compile(
    r"(?:t|tout|_?(?:elapsed[ _]?)?time(?:[ _]?stamp)?|date(?:[ _/]?time)?|elapsed|x_value|x-axis|zeit|temps|tiempo"
    r"|(?=second|milli|micro|minutes|hours))"
    rf"(?:[ _/]*(?:in )?({'|'.join(SECONDS)}))?(?:\(\))?"
)
_USUAL_PERIODS = np.array([0.1, 0.2, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600])
_JUDGED_ROWS = 10_000


@dataclass(frozen=True)
class Unit:
    """What a clock counts."""

    seconds: float | None
    """None for rows, or for an unknown unit."""
    reason: str = ""
    """How it is known, where the file does not name it."""
    doubt: Notice | None = None
    cycle: float | None = None
    """Where the clock starts again at midnight."""


def is_time_name(name: str) -> bool:
    """Whether a header's cell is one of the usual words for time."""
    return bool(_TIME_NAME.fullmatch(name.lower().replace("&", "")))


def is_time_unit(unit: str) -> bool:
    """Whether a header's cell is a unit or a format of time. TOA5 files say `TS`."""
    return unit.lower() in SECONDS or bool(re.fullmatch(r"(?i)ts|time|utc|[ymdhs]+(?:[-/.: ][ymdhsf]+)+", unit))


def is_named_time(column: Column) -> bool:
    """Whether the column says that it is time. `T` may as well be a temperature."""
    if column.kind != "number":
        return column.kind == "timestamp"
    stem, unit = _stem_and_unit(column.name)
    if stem.lower() in ("t", "ts", "th", "td", "temps") and not unit:
        return is_ramp(column.values, tolerance=0.5) or (stem == "t" and climbs(column.values))
    if is_time_name(stem):
        return stem.lower() != "t" or unit.lower() in SECONDS
    if unit.lower() in SECONDS or "time" in stem.lower() or _suffix(stem) in ("ms", "us", "millis", "micros"):
        return is_ramp(column.values, tolerance=0.5) or climbs(column.values, stalls=0.99 if unit else 0.1)
    return False


def is_ramp(values: Array, tolerance: float = 0.1) -> bool:
    """Whether the values climb as a clock or a counter does: always, and nearly always by the same step."""
    for part in (values[:100], values[:_JUDGED_ROWS]):
        steps = np.diff(part)
        if len(steps) < 4 or not (steps > 0).all() or np.mean(np.abs(steps / np.median(steps) - 1) < tolerance) < 0.8:
            return False
    return bool((values[1:] > values[:-1]).all())


def climbs(values: Array, stalls: float = 0.1) -> bool:
    """Whether the values never fall, and stand still in at most this share of the rows."""
    steps = np.diff(values)
    return bool(len(steps) and (steps >= 0).all() and np.mean(steps == 0) <= stalls)


def carried(times: Array, cycle: float) -> Array:
    """Times that start again with each cycle, counted on instead."""
    known, counted = ~np.isnan(times), times.copy()
    counted[known] += cycle * np.cumsum(np.diff(times[known], prepend=0) < -cycle / 2)
    return counted


def unit_of_time(clock: Column, given: str = "") -> Unit:
    """The unit that the user has `given`, or that the clock's name states, or else the one that its numbers show."""
    if clock.kind == "timestamp":
        return Unit(1.0)
    stem, unit = _stem_and_unit(clock.name.lower())
    name = _TIME_NAME.fullmatch(stem)
    unit = given or unit or (name and name[1]) or _suffix(stem)
    times = clock.values[:_JUDGED_ROWS][~np.isnan(clock.values[:_JUDGED_ROWS])]
    if unit in SECONDS:
        daily = 0 <= np.fmin.reduce(clock.values) <= 0.01 * DAY / SECONDS[unit]
        daily = daily and 0.99 <= np.fmax.reduce(clock.values) * SECONDS[unit] / DAY <= 1
        return Unit(
            SECONDS[unit], f"in {given} as given" if given else "", cycle=DAY / SECONDS[unit] if daily else None
        )
    steps = np.abs(np.diff(times))
    if not steps.any() or (unit and not name):
        return Unit(None)
    first, period = float(times.min()), float(steps[steps <= 3 * np.median(steps[steps > 0])].mean())
    for scale in (1.0, 1e-3, 1e-6, 1e-9):
        if 1e9 < first * scale < 4e9 and (scale < 1 or _is_usual_in_seconds(np.median(steps))):
            return Unit(scale, "read as Unix time")
    if np.isclose(period * DAY, _USUAL_PERIODS, rtol=0.005).any():
        if 30_000 < first < 80_000 or 720_000 < first < 770_000:
            return Unit(DAY, "read as dates in days")
        if 10 * period < times[0] < 1 and np.fmax.reduce(clock.values) < 1 + 2 * period * len(clock.values):
            doubt = _doubt(clock, "assumed_time_unit", "it was read as a spreadsheet's time of day, in days", "s")
            return Unit(DAY, "read as fractions of a day", doubt, cycle=1.0)
    whole = not (times % 1).any()
    is_axis = (stem.isdigit() or stem == "x") and not (whole and np.median(steps) == 1)
    if unit or not (name or is_axis or "time" in stem):
        return Unit(None)
    return _without_unit(clock, times, period, whole)


def _without_unit(clock: Column, times: Array, period: float, whole: bool) -> Unit:
    """Seconds, unless the numbers may be a microcontroller's `millis()` or `micros()`.

    Those are whole, start wherever its set-up ended, and jitter. Seconds typed or computed lie on a grid from zero.
    """
    step = float(np.median(np.abs(np.diff(times))))
    late = times.min() > period
    if step >= 2 and (not _is_usual_in_seconds(step) or (whole and (late or ((times - times[0]) % step).any()))):
        verdict = f"its steps of {period:.4g} may be s, ms or us, so times are given in samples"
        return Unit(None, doubt=_doubt(clock, "unknown_time_unit", verdict, "ms"))
    doubtful = step >= 5 or (whole and late)
    doubt = _doubt(clock, "assumed_time_unit", f"its steps of {period:.4g} were taken as seconds", "ms")
    return Unit(1.0, "taken as seconds", doubt if doubtful else None)


def _is_usual_in_seconds(period: float) -> bool:
    return bool(period <= 61 or abs(period - 60 * round(period / 60)) <= 1)


def _doubt(clock: Column, code: str, verdict: str, other: str) -> Notice:
    example = f"{split_unit(clock.name)[0]} ({other})"
    return Notice(
        code, f"column {clock.name!r} names no unit of time, and {verdict}; to give one, set time to {example!r}"
    )


def _stem_and_unit(name: str) -> tuple[str, str]:
    """Without the structure that holds it: `run.time` is `time`, and the matrix `run` starts with `1`."""
    stem, unit = split_unit(name)
    return stem.rpartition(".")[2] or stem, unit


def _suffix(stem: str) -> str:
    """The unit that ends a name such as `uptime_ms`, `currentMillis` or `ms`, if any."""
    words = (re.split(r"[_ ]", stem.lower())[-1], stem.lower()[-6:])
    return next((word for word in words if word in SECONDS and len(stem) > 1), "")
