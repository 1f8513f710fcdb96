"""Getting control back from a rig's own functions, which may hang or swallow an exception.

They run in the caller's thread, since many drivers work in no other. A second thread keeps their time.
"""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, TypeVar

from infoloop_client._errors import Stalled

_T = TypeVar("_T")

_ENDING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)
]
_LOOK_SECONDS = 0.05
# How long an interrupted function gets to unwind.
_GRACE_SECONDS = 0.5


class _Interruption(BaseException):
    """Raised inside a function that has run out of time. A driver that retries after any `Exception` lets it pass."""


class Watchdog:
    """Turns a signal, or a function that passes its time limit, into an exception.

    The function is interrupted where the platform allows. If it still does not return, the watchdog's thread calls
    `rescue` with its name. That must not block, and is never called after `call` or `disarm` has returned.
    """

    def __init__(self, rescue: Callable[[str], object]) -> None:
        self._rescue = rescue
        self._interrupt: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._calling: str | None = None
        self._deadline = math.inf
        self._overdue = False
        self.ending: BaseException | None = None
        """What the last signal asked for. It stands even if a function has swallowed it."""
        self.holding_back = False
        """Whether a signal is only noted, as on the way to rest."""

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()
        watcher = threading.Thread(target=self._watch, args=[done], name="infoloop watchdog", daemon=True)
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in _ENDING_SIGNALS:
                    _handle(stack, number, self._on_ending)
                # Programs seldom use this one, and it does nothing if it arrives late.
                if sys.platform != "win32" and _handle(stack, signal.SIGURG, self._on_interrupt):
                    caller = threading.get_ident()
                    self._interrupt = lambda: signal.pthread_kill(caller, signal.SIGURG)
            stack.callback(done.set)
            watcher.start()
            yield

    def call(self, name: str, seconds: float, function: Callable[..., _T], *arguments: Any) -> _T:
        """Return `function(*arguments)`, or raise `Stalled` if it takes over `seconds`."""
        self.raise_ending()
        try:
            try:
                self._overdue, self._deadline, self._calling = False, time.monotonic() + seconds, name
                result = function(*arguments)
            finally:
                self.disarm()
        except _Interruption as where:
            raise _stalled(name, seconds) from where
        self.raise_ending()
        if self._overdue:
            raise _stalled(name, seconds)
        return result

    def disarm(self) -> None:
        with self._lock:
            self._calling = None

    def raise_ending(self) -> None:
        if self.ending is not None and not self.holding_back:
            raise self.ending

    def _watch(self, done: threading.Event) -> None:
        while not done.wait(_LOOK_SECONDS):
            with self._lock:
                if self._calling is None or time.monotonic() < self._deadline:
                    continue
                if self._overdue:
                    self._deadline = math.inf
                    self._rescue(self._calling)
                else:
                    self._overdue, self._deadline = True, time.monotonic() + _GRACE_SECONDS
                    self._interrupt()

    def _on_ending(self, number: int, _: FrameType | None) -> None:
        # Outside the rig's functions, an earlier one is already on its way out, and must reach the ramp to rest.
        due = self.ending is None or self._calling is not None
        self.ending = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        if due and not self.holding_back:
            self._deadline = min(self._deadline, time.monotonic() + _GRACE_SECONDS)
            raise self.ending

    def _on_interrupt(self, *_: object) -> None:
        if self._calling is not None and self._overdue:
            raise _Interruption


def _handle(stack: ExitStack, number: int, handler: Callable[[int, FrameType | None], None]) -> bool:
    """Handle a signal until the stack closes, unless the program has its own plans for it."""
    previous = signal.getsignal(number)
    if free := previous in (signal.SIG_DFL, signal.default_int_handler):
        stack.callback(signal.signal, number, previous)
        signal.signal(number, handler)
    return free


def _stalled(name: str, seconds: float) -> Stalled:
    return Stalled("stalled", f"{name} did not return within {seconds:g} s; if it needs longer, give run a timeout")
