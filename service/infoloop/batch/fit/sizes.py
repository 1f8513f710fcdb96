"""How large a search a record can bear: its orders, its lengths of past, and whether to polish."""

import numpy as np

from infoloop.batch.fit.record import Record

SEARCH_ROWS = 8_000
_LADDER = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 56, 64)
_MOST_PARAMETERS = 600
_MOST_REGRESSORS = 300


def search_rows(record: Record) -> int:
    """How many rows the search looks at."""
    return max(SEARCH_ROWS // record.x.shape[1], SEARCH_ROWS // 3)


def can_polish(record: Record, order: int | None) -> bool:
    """Whether a Gauss-Newton step, whose cost grows as the cube of the parameters, is affordable."""
    outputs = record.x.shape[1]
    return (2 * outputs if order is None else order) * (record.u.shape[1] + 2 * outputs + 2) <= _MOST_PARAMETERS


def orders(record: Record, given: int | None, quick: bool) -> list[int]:
    """The orders to try."""
    if given is not None:
        return [given]
    inputs, outputs = record.u.shape[1], record.x.shape[1]
    largest = min(max(10 if quick else 12, 3 * outputs), max(record.counts.sum() // (2 * (inputs + outputs)), 1))
    return [order for order in _LADDER if order <= largest and (quick or can_polish(record, order))]


def row_budget(record: Record, order: int | None, delay: int = 0) -> tuple[int, int]:
    """How many rows have enough unbroken past for this order and dead time, and how many a fit needs."""
    past = shortest_horizon(record, order)
    rows = min(int(np.count_nonzero(record.age >= delay + 2 * past - 1)), int(record.counts.min()))
    return rows, 2 * (past + 1) * (record.u.shape[1] + record.x.shape[1]) + 4


def shortest_horizon(record: Record, order: int | None) -> int:
    """The least past that can show this many states."""
    return max(1, -(-(order or 0) // record.x.shape[1]))


def horizon(record: Record, order: int | None, quick: bool = False) -> int:
    """The longest past that leaves a few windows to each regressor."""
    channels, least = record.u.shape[1] + record.x.shape[1], shortest_horizon(record, order)
    affordable = max(_MOST_REGRESSORS // ((4 if quick else 2) * channels), 4)
    longest = min(20 if quick else 30, affordable)
    for past in range(longest, least, -1):
        if np.count_nonzero(record.age >= 2 * past - 1) >= past * (4 * channels + 3):
            return past
    return least


def horizons(record: Record, order: int | None) -> list[int]:
    """A short, a middling and a long past, rising."""
    longest, least = horizon(record, order), shortest_horizon(record, order)
    return sorted({max(longest // 6, least), max(2 * longest // 5, min(2, longest), least), longest})
