"""The JSON response."""

from fastapi.responses import JSONResponse

from infoloop.runtime.encoding import encode


class Json(JSONResponse):
    """Takes dataclasses, pydantic models and NumPy arrays, and gives null for NaN."""

    def render(self, content: object) -> bytes:
        return encode(content)
