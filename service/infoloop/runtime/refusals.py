"""Kinds of refusal that are not the fault of the data. The API gives each its own HTTP status."""

from infoloop.notices import DataError


class NotFound(DataError):
    """There is no such session, job or upload."""


class Conflict(DataError):
    """The request does not fit the present state."""


class TooLarge(DataError):
    """The request is past a stated limit."""


class Busy(DataError):
    """The service cannot do this now, but may later."""


class OutOfOrder(Conflict):
    """A step that is neither the next one nor a repeat of the last."""

    def __init__(self, t: int, expected_t: int) -> None:
        cause = f"step {t} was already taken with other values" if t == expected_t - 1 else f"t is {t}"
        super().__init__("out_of_order", f"{cause}; the next step is t = {expected_t}")
        self.expected_t = expected_t
