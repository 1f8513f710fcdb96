"""JSON out: dataclasses, pydantic models and NumPy arrays, with null for NaN."""

import numpy as np
import orjson
from pydantic import BaseModel


def encode(content: object) -> bytes:
    return orjson.dumps(content, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, BaseModel):
        return value.model_dump()
    raise TypeError(f"{type(value).__name__} has no JSON form")
