"""Column names on their way into and out of spreadsheets."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]$")


def escape(name: str) -> str:
    """Keep a spreadsheet from running `name` as a formula, by the apostrophe that marks text."""
    return f"'{name}" if _FORMULA.match(name) else name


def unescape(name: str) -> str:
    """The inverse of `escape`."""
    return name[1:] if name.startswith("'") and _FORMULA.match(name) else name


def split_unit(name: str) -> tuple[str, str]:
    """`Heater 1 (%)` as `("Heater 1", "%")`. The unit is empty where the name has none."""
    match = _UNIT.search(name)
    return (name[: match.start()], match[1].strip()) if match else (name, "")


def with_unit(name: str, unit: str) -> str:
    """The inverse of `split_unit`, unless the name has a unit already."""
    return f"{name} ({unit})" if name and unit and not split_unit(name)[1] else name
