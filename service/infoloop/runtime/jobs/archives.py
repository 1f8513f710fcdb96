"""JSON with binary arrays: an npz archive whose member `json` has null where each of the other members belongs.

A member is named by its place, as in `x` or `environments.0.x`. Requests, results and uploads all travel and rest so.
"""

import dataclasses
import io
import types
import typing
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from infoloop.notices import DataError
from infoloop.tables.exports import write_npz
from infoloop.tables.files import read_npz

MEDIA_TYPE = "application/x-npz"


def split(tree: object) -> tuple[bytes, dict[str, NDArray[Any]]]:
    """The JSON and the arrays of nested dataclasses, dicts, lists and tuples."""
    arrays = {}

    def without_arrays(node: object, place: str) -> object:
        if isinstance(node, np.ndarray):
            arrays[place[1:]] = node
            return None
        if isinstance(node, list | tuple):
            return [without_arrays(item, f"{place}.{k}") for k, item in enumerate(node)]
        if isinstance(node, dict) or dataclasses.is_dataclass(node):
            return {name: without_arrays(item, f"{place}.{name}") for name, item in as_dict(node).items()}
        return node

    return orjson.dumps(without_arrays(tree, ""), option=orjson.OPT_SERIALIZE_NUMPY), arrays


def pack(tree: object) -> bytes:
    text, arrays = split(tree)
    return write_npz({"json": np.array(text), **arrays})


def unpack(data: bytes) -> Any:
    """The dicts and lists that an archive, or plain JSON, stands for."""
    arrays = read_npz(io.BytesIO(data)) if is_archive(data) else {}
    try:
        tree = orjson.loads(arrays.pop("json", np.array("{}")).item() if is_archive(data) else data)
    except ValueError as error:
        raise DataError("invalid_request", f"the body is not valid JSON ({error})") from None
    for place, array in arrays.items():
        try:
            *path, last = (int(step) if step.isdecimal() else step for step in place.split("."))
            holder = tree
            for step in path:
                holder = holder[step]
            holder[last] = array
        except (LookupError, TypeError, ValueError):
            raise DataError("invalid_request", f"the JSON has no place for the array {place[:80]!r}") from None
    return tree


def is_archive(data: bytes) -> bool:
    return data.startswith(b"PK")


def as_dict(node: Any) -> dict[str, Any]:
    """A dataclass's fields, neither copied nor converted."""
    return (
        node
        if isinstance(node, dict)
        else {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    )


def rebuild(hint: Any, value: Any) -> Any:
    """The dataclass, or other value of type `hint`, that was packed and is now `value`."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if value is None:
        return np.nan if hint is float else None
    if origin in (types.UnionType, typing.Union):
        return rebuild(arguments[0], value)
    if origin is tuple:
        return tuple(map(rebuild, arguments[:1] * len(value) if arguments[-1] is ... else arguments, value))
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        # A result that was stored without some field gets its default.
        stored = [field.name for field in dataclasses.fields(hint) if field.name in value]
        return hint(**{name: rebuild(hints[name], value[name]) for name in stored})
    return value
