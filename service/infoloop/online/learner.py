"""From a stream of imperfect readings to posteriors."""

import math

import numpy as np

from infoloop.arrays import Array
from infoloop.online.audit import wild_row
from infoloop.online.history import History
from infoloop.online.orders import Archive, OrderSearch
from infoloop.online.posterior import Posterior
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import MAX_ORDER, SessionSpec

RECENT_ROWS = 400
_AUDITS = (20, 32, 64, 128, 256)
_MOST_RESTARTS = 4
# Where orders are chosen, predictions may stand in for missing values at lags beyond this one.
_MEASURED_LAGS = 4


class Learner(Stateful):
    """Keeps `model`, the posterior that the user sees, and under output limits `guard`, which covers every dead time
    up to `max_delay` whatever orders the user gave. Each is None until there are rows enough to choose its orders.

    Outputs are held relative to their first reading, `origin`. Inputs come already scaled.
    """

    def __init__(self, spec: SessionSpec) -> None:
        self.spec = spec
        self.restarts = 0
        self._reset()

    def _reset(self) -> None:
        outputs, inputs, options = len(self.spec.outputs), len(self.spec.inputs), self.spec.model
        self.stated = options.ar_order is not None and options.input_order is not None
        self.model: Posterior | None = None
        self.guard: Posterior | None = None
        if options.ar_order is not None and options.input_order is not None:
            self.model = Posterior(outputs, inputs, options.ar_order, options.input_order)
        self.archive = Archive(self.spec) if self.spec.limited or not self.stated else None
        self.history = History(outputs, inputs, RECENT_ROWS + max(p.depth for p in self._posteriors()))
        self.origin, self.anchored = np.full(outputs, np.nan), False
        self.opening: Array | None = np.full((_AUDITS[-1], outputs + inputs), np.nan)
        self.opened = 0
        self.model_search = OrderSearch(_span(options.ar_order, 0), _span(options.input_order, 1))
        self.guard_search = OrderSearch(_span(None, 2), _span(None, options.max_delay + 1))
        self.next_review, self.guards_turn = 0, False
        # The mean and scale that were expected of the newest reading, and its largest error in those scales.
        self.expected, self.surprise = np.zeros((2, outputs)), math.nan
        # A reading too far from what was expected waits here, with its surprise, for the next to confirm it.
        self.suspect: Array | None = None
        self.suspicion = 0.0
        self.missing = self.wild = 0
        self.information = 0.0

    def observe(self, x: Array, gap: bool = False) -> None:
        """Take a measurement, in which NaN is missing. `gap` says that samples were lost before it."""
        history = self.history
        if gap:
            history.interrupt()
            self.suspect = None
        if not self.anchored:
            self.origin = np.where(np.isnan(self.origin), x, self.origin)
            self.anchored = not np.isnan(self.origin).any()
        history.append(x - self.origin)
        self._screen()
        if history.measured:
            self._learn(history.now - 1, history.known, history.measured)
        if self.archive and history.length >= self.next_review:
            self._review(self.archive)
        if self.opening is not None:
            self._audit(x, gap)

    def hold(self, u: Array) -> None:
        """Set the input that acts from the newest measurement on."""
        self.history.hold(u)
        if self.opening is not None:
            self.opening[self.opened - 1, len(self.origin) :] = u

    def take(self, x: Array, u: Array) -> None:
        """Take a whole log. A row whose input is missing ends a stretch."""
        gap = True
        for reading, held, lost in zip(x, np.nan_to_num(u), np.isnan(u).any(axis=1), strict=True):
            self.observe(reading, gap)
            self.hold(held)
            gap = bool(lost)

    def _posteriors(self) -> list[Posterior]:
        tiers = self.archive.tiers if self.archive else []
        return [posterior for posterior in (self.model, self.guard, *tiers) if posterior]

    def _learn(self, at: int, known: int, measured: int) -> None:
        for posterior in self._posteriors():
            lags = posterior.ar_order
            if not (self.stated and posterior is self.model):
                lags = min(lags, _MEASURED_LAGS, self.model.ar_order if self.model else lags)
            if known > posterior.depth and measured > lags:
                nats = posterior.update(self.history, at, self.spec.model.forgetting)
                self.information += nats if posterior is self.model else 0

    def _judge(self) -> Posterior | None:
        """A posterior that can predict the newest reading."""
        for posterior in (self.guard, self.model, self.archive and self.archive.tiers[0]):
            if posterior and self.history.known > posterior.depth and posterior.freedom >= 4:
                return posterior
        return None

    def _screen(self) -> None:
        """Compare the newest reading with its prediction, which takes its place if it is missing or looks wild."""
        history, judge = self.history, self._judge()
        self.surprise = judge.forecast(history, self.expected) if judge else math.nan
        if self.suspect is not None:
            self._settle(judge, self.suspect)
        if judge and self.surprise <= 7 + 120 / judge.freedom:
            return
        reading = history.x(1)[0]
        if (absent := np.isnan(reading)).any():
            self.missing += 1
            if judge:
                reading[absent], history.measured = self.expected[0, absent], 0
            else:
                reading[absent] = history.rows[history.now - 1, : len(absent)][absent]
                history.interrupt()
        elif judge:
            self.suspect, self.suspicion = reading.copy(), self.surprise
            reading[:], history.measured = self.expected[0], 0

    def _settle(self, judge: Posterior | None, suspect: Array) -> None:
        """Drop the suspect reading if the newest follows better without it; else put it back, and learn from it."""
        history, self.suspect = self.history, None
        if judge and not math.isnan(without := self.surprise):
            place = history.rows[history.now - 1, : len(suspect)]
            stand_in, place[:] = place.copy(), suspect
            self.surprise = judge.forecast(history, self.expected)
            if self.surprise < without or without > 0.3 * self.suspicion:
                history.measured = int(history.counts[history.now - 2, 1]) + 2
                history.counts[history.now - 1, 1] = history.measured - 1
                self._learn(history.now - 2, history.known - 1, history.measured - 1)
                self.surprise = judge.forecast(history, self.expected)
                return
            place[:] = stand_in
            self.surprise = judge.forecast(history, self.expected)
        self.wild += 1
        if self.opening is not None:
            self.opening[self.opened - 1, : len(suspect)] = np.nan

    def _review(self, archive: Archive) -> None:
        """Choose the orders again, a stage each step: often at first, and ever more rarely unless rows fade."""
        if not self.stated and not (self.guard_search.stage or self.guards_turn):
            self.model = self.model_search.advance(archive, self.model)
            self.guards_turn = self.spec.limited and not self.model_search.stage
        elif self.spec.limited:
            self.guard, self.guards_turn = self.guard_search.advance(archive, self.guard), False
        if not (self.guards_turn or self.model_search.stage or self.guard_search.stage):
            self.next_review = self.history.length + int(archive.tiers[0].weight / 12)

    def _audit(self, x: Array, gap: bool) -> None:
        """Keep the first rows, and start again from them whenever hindsight shows that one was wild."""
        opening, outputs = self.opening, len(x)
        assert opening is not None
        if gap:
            opening[self.opened - 1, outputs:] = np.nan
        opening[self.opened, :outputs] = x
        self.opened += 1
        if self.opened not in _AUDITS:
            return
        xs, us = np.hsplit(opening[: self.opened], [outputs])
        orders = (self.model.ar_order, self.model.input_order) if self.model else (0, 0)
        row = wild_row(xs, us, *np.maximum(orders, 2))
        if row is not None and self.restarts < _MOST_RESTARTS:
            xs[row] = np.nan
            self.restarts += 1
            self._reset()
            self.take(xs, us)
        elif self.opened == _AUDITS[-1]:
            self.opening = None


def _span(stated: int | None, lowest: int) -> range:
    return range(lowest, MAX_ORDER + 2) if stated is None else range(stated, stated + 1)
