"""The sample time among an instrument's settings, under any of its usual names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from infoloop.tables.times import SECONDS

_PERIOD = (
    r"sampl(?:e|ing)[ _]?(?:interval|period|time)|(?:time|log|logging|scan)[ _]?(?:step|interval|increment)"
    r"|delta[ _]?[xt]|[tx]_?inc(?:r|rement)?|tinterval"
)
_RATE = r"sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?)|scan[ _]?rate"
# These are settings only where they stand alone: `Ts = 0.1` is one, but `Trigger increment, 5` is not.
_SHORT = r"ts|dt|fs|increment|interval"
_NAME = re.compile(rf"(?i)(?:.*\.)?({_PERIOD}|{_RATE}|{_SHORT})(?:[ _]?[(\[]?([a-zµμ/]{{1,12}})[)\]]?)??")
_HERTZ = re.compile(r"(?i)([kmg]?)(?:hz|sa?/s|sps)")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


class Stated(NamedTuple):
    seconds: float
    source: str
    line: str = ""


def is_setting(name: str) -> bool:
    """Whether this is a name for the sample time or the sample rate."""
    return stated_by(name, 1.0) is not None


def stated_by(name: str, value: float, unit: str = "") -> Stated | None:
    """The sample time that a named number states, if it does."""
    if not (match := _NAME.fullmatch(name.strip())) or not 1e-12 <= value <= 1e12:
        return None
    unit, source = match[2] or unit, f"the setting {name.strip()!r}"
    if re.fullmatch(rf"(?i){_RATE}|fs", match[1]):
        hertz = _HERTZ.fullmatch(unit or "Hz")
        return hertz and Stated(1 / value / _PREFIXES[hertz[1].lower()], source)
    if not unit:
        return Stated(value, f"{source}, taken as seconds")
    return Stated(value * SECONDS[unit.lower()], source) if unit.lower() in SECONDS else None


def stated_in(lines: Iterable[str], separator: str) -> list[Stated]:
    """The sample times that lines state, as in `Delta_X<tab>0.004`, `tInc = 1e-6` or `# Sample rate: 2 kHz`."""
    marks = "." if separator == "," else ".,"
    setting = re.compile(
        rf"(?i)(?:\b({_PERIOD}|{_RATE})|(?:^|[,;\t|])[#%/\" ]*({_SHORT}))(\s*[(\[][^()\[\]]{{1,12}}[)\]])?[\s\"=:,;|]+"
        rf"((?>\d+(?:[{marks}]\d+)?(?:e[+-]?\d+)?))(?![-:/.]\d)(?:[ \t\",;]*([a-zµμ/]+)(?![\w=]| =))?"
    )
    found = []
    for line in lines:
        if match := setting.search(line[:1000]):
            name, value, unit = (match[1] or match[2]) + (match[3] or ""), float(match[4].replace(",", ".")), match[5]
            # What follows in the next cell may be a unit, or anything else.
            apart = not re.fullmatch(" *", line[match.end(4) : match.start(5)]) if unit else False
            if stated := stated_by(name, value, unit or "") or (stated_by(name, value) if apart else None):
                found.append(stated._replace(line=line))
    return found
