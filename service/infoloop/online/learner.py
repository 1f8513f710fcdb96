"""From a stream of imperfect readings to posteriors."""

import math

import numpy as np

from infoloop.arrays import Array
from infoloop.online.estimation.history import RECENT_ROWS, History
from infoloop.online.estimation.orders import Archive, OrderSearch
from infoloop.online.estimation.posterior import Posterior
from infoloop.online.monitoring.audit import Opening
from infoloop.online.monitoring.innovations import InnovationMonitor
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

_MOST_RESTARTS = 4
# The rows in which a slow mode gets to show, and under output limits, where the inputs start small.
_MATURE, _MATURE_UNDER_LIMITS = 300, 500
# Orders are chosen again when the data have grown by this share, and after a pause: without a model, and with one.
_REVIEW, _PAUSES = 1 / 6, (2, 8)
# The safety model has more lags than the data ask for, so that its uncertainty covers modes that have not shown yet.
# Its search starts from this many states.
_SPARE_LAGS, _SAFETY_STATES = 3, 3
# Where orders are chosen, predictions may stand in for missing values at lags beyond this one.
_MEASURED_LAGS = 4


class Learner(Stateful):
    """Keeps two posteriors, each None until there are rows enough to choose its orders.

    `model` is the one that the user sees. Under output limits `safety_model` chooses its own orders, whatever the user
    gave, and has some to spare. Outputs are held relative to their first reading, `origin`; inputs come scaled.
    """

    def __init__(self, spec: SessionSpec, settings: Settings) -> None:
        self.spec, self.settings, self.restarts = spec, settings, 0
        self._reset()

    def _reset(self) -> None:
        outputs, inputs, options = len(self.spec.outputs), len(self.spec.inputs), self.spec.model
        self.model: Posterior | None = None
        self.safety_model: Posterior | None = None
        if options.ar_order is not None and options.input_order is not None:
            self.model = Posterior(outputs, inputs, options.ar_order, options.input_order)
        self.stated = self.model is not None
        self.archive = Archive(self.spec) if self.spec.limited or not self.stated else None
        self.model_search = OrderSearch([0, 1], [options.ar_order, options.input_order])
        self.safety_search = OrderSearch(
            [max(_SAFETY_STATES // outputs, 1), self.settings.rise],
            [None, None],
            _SPARE_LAGS,
            filtered=True,
        )
        self.next_review, self.safety_turn = 0, False
        self.history = History(outputs, inputs, RECENT_ROWS + max(posterior.depth for posterior in self._posteriors()))
        self.monitor = InnovationMonitor(self.settings, outputs, inputs, self.settings.near_times(options.max_delay))
        self.opening: Opening | None = Opening(self.settings, outputs, inputs)
        self.origin, self.anchored = np.full(outputs, np.nan), False
        self.information, self.absorbed = 0.0, 0

    @property
    def mature(self) -> bool:
        """Whether the orders can be trusted. Chosen on a few rows, they fit the fast modes well and miss the rest."""
        return self.stated or self.history.length >= (_MATURE_UNDER_LIMITS if self.spec.limited else _MATURE)

    def observe(self, x: Array, gap: bool = False) -> None:
        """Judge a measurement, in which NaN is missing. `gap` says that samples were lost before it.

        `absorb` and `review` are to follow before the next one.
        """
        history = self.history
        if gap:
            history.interrupt()
        if not self.anchored:
            self.origin = np.where(np.isnan(self.origin), x, self.origin)
            self.anchored = not np.isnan(self.origin).any()
        history.append(x - self.origin)
        self.monitor.check(history, self._judge())
        if suspect_was_real := self.monitor.suspect_was_real:
            known, measured = history.counts[history.now - 1]
            self._learn(history.now - 2, known, measured)
        if self.opening:
            self.opening.append(x, gap, last_was_wild=suspect_was_real is False)

    def absorb(self) -> None:
        """Learn from the newest measurement, unless that is done."""
        if self.absorbed < (history := self.history).length:
            self.absorbed = history.length
            self._learn(history.now - 1, history.known, history.measured)

    def review(self) -> None:
        """Absorb the newest measurement, and look again at the orders and at the first rows when that is due."""
        self.absorb()
        if self.archive and self.history.length >= self.next_review:
            self._choose_orders(self.archive)
        if self.opening:
            self._audit(self.opening)

    def hold(self, u: Array) -> None:
        """Set the input that acts from the newest measurement on."""
        self.history.hold(u)
        if self.opening:
            self.opening.hold(u)

    def take(self, x: Array, u: Array) -> None:
        """Take a whole log. A row whose input is missing ends a stretch."""
        gap = True
        for reading, held, total in zip(x, np.nan_to_num(u), u.sum(axis=1), strict=True):
            self.observe(reading, gap)
            self.review()
            self.hold(held)
            gap = math.isnan(total)

    def _posteriors(self) -> list[Posterior]:
        tiers = self.archive.tiers if self.archive else []
        return [posterior for posterior in (self.model, self.safety_model, *tiers) if posterior]

    def _judge(self) -> Posterior | None:
        """A posterior that can predict the newest reading."""
        for posterior in (self.safety_model, self.model, self.archive and self.archive.tiers[0]):
            if posterior and self.history.known > posterior.depth and posterior.freedom >= 4:
                return posterior
        return None

    def _learn(self, at: int, known: float, measured: float) -> None:
        """Update each posterior for which the rows up to the one after `at` are whole, and no knock has spoilt them.

        Stated orders without limits get the plain least-squares fit. A memory too short to determine a posterior is
        lengthened.
        """
        model, forgetting = self.model, self.spec.model.forgetting
        if self.archive and self.history.length <= self.monitor.held_until:
            return
        lags = min(_MEASURED_LAGS, model.ar_order if model else _MEASURED_LAGS)
        if model and known > model.depth and measured > (model.ar_order if self.stated else lags):
            self.information += model.update(self.history, at, max(forgetting, 1 - 1 / (2 * model.size)))
        if self.archive and measured > lags:
            for posterior in (self.safety_model, *self.archive.tiers):
                if posterior and known > posterior.depth:
                    posterior.update(self.history, at, max(forgetting, 1 - 1 / (2 * posterior.size + 40)))

    def _choose_orders(self, archive: Archive) -> None:
        """Choose the orders again, a stage each step: often at first, and ever more rarely unless rows fade."""
        if self.stated or self.safety_turn:
            self.safety_model = self.safety_search.advance(archive, self.safety_model)
            self.safety_turn = self.safety_search.under_way
        else:
            self.model = self.model_search.advance(archive, self.model)
            self.safety_turn = self.spec.limited > 0 and not self.model_search.under_way
        if not (self.safety_turn or self.model_search.under_way):
            pause = max(int(_REVIEW * archive.tiers[0].weight), _PAUSES[self.model is not None])
            self.next_review = self.history.length + pause

    def _audit(self, opening: Opening) -> None:
        """Start again from the first rows whenever hindsight shows that one of them was wild."""
        orders = (self.model.ar_order, self.model.input_order) if self.model else (0, 0)
        if self.restarts < _MOST_RESTARTS and (cleaned := opening.cleaned(*orders, self.monitor.resolution)):
            self.restarts += 1
            self._reset()
            self.take(*cleaned)
        elif opening.full:
            self.opening = None
