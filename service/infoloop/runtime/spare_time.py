"""Work for the event loop that no plant is waiting for yet."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable

# After this long the loop looks for steps again.
_SLICE_SECONDS = 3e-4


class SpareTime:
    """Runs chores in order, each once however often it was added, and lets every step that has come go first."""

    def __init__(self) -> None:
        self._chores: OrderedDict[Callable[[], None], None] = OrderedDict()

    def add(self, chore: Callable[[], None]) -> None:
        if not self._chores:
            asyncio.get_running_loop().call_soon(self._work)
        self._chores[chore] = None

    def _work(self) -> None:
        end = time.perf_counter() + _SLICE_SECONDS
        try:
            while self._chores and time.perf_counter() < end:
                self._chores.popitem(last=False)[0]()
        finally:
            if self._chores:
                asyncio.get_running_loop().call_soon(self._work)
