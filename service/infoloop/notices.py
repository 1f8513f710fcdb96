"""What infoloop tells its users when data or a request falls short."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """A warning or an error: a stable code, and a message that names the channel or row and the remedy."""

    code: str
    message: str


class DataError(ValueError):
    """The data or the request cannot give a result."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
