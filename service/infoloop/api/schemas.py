"""OpenAPI schemas for results that hold NumPy arrays, which pydantic cannot describe."""

import dataclasses
import functools
from typing import Any, get_type_hints

from pydantic import BaseModel, create_model

from infoloop.arrays import Array


@functools.cache
def described(result: type) -> type[BaseModel]:
    """A model with the fields of a dataclass, and a list in place of each array."""
    fields: dict[str, Any] = {name: (_in_json(hint), ...) for name, hint in get_type_hints(result).items()}
    return create_model(result.__name__, __doc__=result.__doc__, **fields)


def _in_json(hint: Any) -> Any:
    if hint == Array:
        return list[Any]
    if hint == Array | None:
        return list[Any] | None
    return described(hint) if isinstance(hint, type) and dataclasses.is_dataclass(hint) else hint
