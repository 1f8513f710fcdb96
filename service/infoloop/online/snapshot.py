"""Saving a running experiment as plain arrays, and bringing it back.

A snapshot is a cache of the journal, not a stored format: it is valid only for the very code that wrote it.
"""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import orjson
from numpy.typing import NDArray

from infoloop.notices import DataError, Notice

Snapshot = Mapping[str, NDArray[Any]]


class Stateful:
    """An object whose public attributes are numbers, strings, notices, float arrays, such objects, or lists.

    Attributes that start with an underscore are left out of a snapshot, so they must be `cached_property`s of the
    others. An object that is reachable by two paths comes back as two, so only one that never changes may be.
    """

    kinds: ClassVar[dict[str, type["Stateful"]]] = {}

    def __init_subclass__(cls) -> None:
        Stateful.kinds[cls.__name__] = cls


def pack(root: Stateful, context: Sequence[object]) -> Snapshot:
    """Flatten `root` into a JSON outline and one array of all its numbers. What is in `context` is only referred to."""
    places = {id(item): place for place, item in enumerate(context)}
    numbers: list[NDArray[Any]] = []

    def outline(value: object) -> object:
        if id(value) in places:
            return {"context": places[id(value)]}
        if isinstance(value, Stateful):
            fields = {name: outline(field) for name, field in vars(value).items() if name[0] != "_"}
            return {"kind": type(value).__name__, "fields": fields}
        if isinstance(value, Notice):
            return {"notice": [value.code, value.message]}
        if isinstance(value, np.ndarray | float):
            numbers.append(np.ravel(value))
            return {"shape": np.shape(value)}
        return [outline(item) for item in value] if isinstance(value, list) else value

    text = orjson.dumps([_code_digest(), outline(root)])
    return {"outline": np.frombuffer(text, np.uint8), "numbers": np.concatenate(numbers)}


def unpack(snapshot: Snapshot, context: Sequence[object]) -> Any:
    """Rebuild what `pack` was given."""
    digest, root = orjson.loads(snapshot["outline"].tobytes()) if "outline" in snapshot else (None, None)
    if digest != _code_digest():
        raise DataError("stale_snapshot", "another version of infoloop wrote this snapshot; replay the journal")
    numbers = snapshot["numbers"]

    def build(node: Any) -> Any:
        nonlocal numbers
        match node:
            case {"kind": kind, "fields": fields}:
                rebuilt = object.__new__(Stateful.kinds[kind])
                vars(rebuilt).update({name: build(field) for name, field in fields.items()})
                return rebuilt
            case {"shape": shape}:
                values, numbers = np.split(numbers, [int(np.prod(shape))])
                return values.reshape(shape).copy() if shape else float(values[0])
            case {"notice": parts}:
                return Notice(*parts)
            case {"context": place}:
                return context[place]
            case list():
                return [build(item) for item in node]
        return node

    return build(root)


@cache
def _code_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
