"""Choosing the orders from the data as it comes."""

from functools import lru_cache

import numpy as np

from infoloop.arrays import Indices
from infoloop.online.estimation import factor
from infoloop.online.estimation.history import lag_columns
from infoloop.online.estimation.posterior import Posterior
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import MAX_ORDER, SessionSpec

# Deep archives have at most about this many columns, unless stated orders or max_delay need more.
_COLUMNS = 160

_Range = tuple[int, int]


class Archive(Stateful):
    """Posteriors of more lags than a model is likely to need. Every model of lower orders can be read from them.

    A deep posterior must skip more rows at the start and after each gap, so shallower ones run beside it, and are
    dropped once it has caught up.
    """

    def __init__(self, spec: SessionSpec) -> None:
        outputs, inputs, model = len(spec.outputs), len(spec.inputs), spec.model
        affordable = max(_COLUMNS // (outputs + inputs), 4 if outputs + inputs <= 64 else 2)
        delayed = model.max_delay + 1 if spec.limited else min(model.max_delay + 1, _COLUMNS // inputs)
        depths = [(2, 2), (6, 6), (12, delayed + 3)]
        if model.forgetting > 0.996:
            depths.append((48, delayed + 27))
        orders = {
            (
                max(min(ar_order, affordable), model.ar_order or 0),
                max(min(input_order, max(affordable, delayed)), model.input_order or 0),
            )
            for ar_order, input_order in depths
        }
        self.tiers = [Posterior(outputs, inputs, *pair, filtered=spec.limited > 0) for pair in sorted(orders)]

    def best(self, input_order: int) -> Posterior | None:
        """The deepest tier that has seen a fair share of the data, among those of `input_order` or more."""
        while len(self.tiers) > 1 and self.tiers[1].samples > 40 and _seen(self.tiers[1], self.tiers[0]) > 0.8:
            del self.tiers[0]
        deep_enough = [tier for tier in self.tiers if tier.input_order >= input_order]
        fair = [tier for tier in deep_enough if _seen(tier, deep_enough[0]) >= 0.6]
        return fair[-1] if fair else None


def _seen(tier: Posterior, shallower: Posterior) -> float:
    """The share of another tier's rows. It counts as none if the input moved only in the others, as in a step test."""
    return tier.samples / shallower.samples if tier.samples and tier.excited >= shallower.excited else 0.0


class OrderSearch(Stateful):
    """Looks for the orders of least corrected AIC, a stage at a time so that no step waits for all of it.

    It raises both orders together, then varies each alone. Sensor noise calls for orders above the plant's own, and
    dead time for an input order above the AR order.
    """

    def __init__(self, lowest: list[int], stated: list[int | None], spare: int = 0, filtered: bool = False) -> None:
        """`lowest` and `stated` are pairs of the AR order and the input order. `spare` lags are added to the best.

        A `filtered` model may take the filtered regressors, which hold a slow mode in far fewer columns than lags do.
        """
        self.lowest = [least if order is None else order for least, order in zip(lowest, stated, strict=True)]
        self.highest = [2 * MAX_ORDER if order is None else order for order in stated]
        self.orders, self.spare, self.filtered, self.stage = self.lowest, spare, filtered, 0

    @property
    def under_way(self) -> bool:
        return self.stage > 0

    def advance(self, archive: Archive, present: Posterior | None) -> Posterior | None:
        """Run one stage. Returns `present` until the last, which may replace it."""
        stage, self.stage = self.stage, 0
        if not (tier := archive.best(self.lowest[1])):
            return present
        highest = min(self.highest[0], tier.ar_order), min(self.highest[1], tier.input_order)
        orders = list(map(min, self.orders, highest))
        if stage == 3:
            return self._final(tier, np.minimum(np.add(orders, self.spare), highest).tolist(), present)
        ar_range, input_range = zip(self.lowest, highest, strict=True)
        if stage == 1:
            # An input effect that is delayed may have gone unseen, and the AR order with it.
            ar_range = (min(max(orders[0], 2, self.lowest[0]), highest[0]),) * 2
        elif stage == 2:
            input_range = orders[1], orders[1]
        found = _best_nested(tier, ar_range, input_range, self.filtered)
        if found or stage:
            self.orders, self.stage = found or orders, stage + 1
        return present

    def _final(self, tier: Posterior, orders: list[int], present: Posterior | None) -> Posterior:
        """A posterior of these orders, with filtered regressors if they are allowed and clearly lower the AIC."""
        if present and not self.filtered and [present.ar_order, present.input_order] == orders:
            return present
        best = tier.reduced(orders[0], orders[1], self.filtered)
        if self.filtered:
            plain = best.reduced(orders[0], orders[1], filtered=False)
            earned = (_volume(plain) - _volume(best)) * best.freedom > 3 * (best.size - plain.size) * tier.outputs
            best = best if earned else plain
        return present if present and np.array_equal(present.columns, best.columns) else best


def _volume(posterior: Posterior) -> float:
    return factor.residual_volumes(posterior.factor, posterior.energy, posterior.outputs)[-1]


def _best_nested(tier: Posterior, ar_range: _Range, input_range: _Range, filtered: bool) -> list[int] | None:
    """The best of models that each contain the one before. One factor, with its columns in that order, scores all."""
    outputs, rows = tier.outputs, tier.weight
    orders, sizes, columns = _nested(outputs, tier.inputs, ar_range, input_range, filtered)
    if not (count := np.count_nonzero(sizes + sizes // 8 < rows - outputs - 2)):
        return None
    sizes, chosen = sizes[:count], tier.positions(np.concatenate([columns[: sizes[count - 1]], columns[-outputs:]]))
    energy = tier.energy[chosen]
    volumes = factor.residual_volumes(factor.select(tier.factor, tier.energy, chosen), energy, outputs)[sizes]
    return orders[(volumes + (2 * sizes + outputs + 1) * outputs / (rows - outputs - 1 - sizes)).argmin()].tolist()


@lru_cache(1024)
def _nested(
    outputs: int, inputs: int, ar_range: _Range, input_range: _Range, filtered: bool
) -> tuple[Indices, Indices, Indices]:
    """Orders that rise together through their ranges, their models' sizes, and the columns in their order of entry."""
    lowest, highest = np.transpose([ar_range, input_range])
    orders = np.clip(np.arange(highest.max() + 1)[:, None], lowest, highest)
    ar_order, input_order = orders[-1]
    x_entry = np.searchsorted(orders[:, 0], np.arange(ar_order), side="right").repeat(outputs)
    u_entry = np.searchsorted(orders[:, 1], np.arange(input_order)[::-1], side="right").repeat(inputs)
    columns = lag_columns(outputs, inputs, ar_order, input_order, filtered)
    entry = np.concatenate([x_entry, u_entry, np.full(outputs, len(orders))])
    fixed = len(columns) - len(entry)
    order_of_entry = np.argsort(np.append(np.zeros(fixed), entry), kind="stable")
    return orders, fixed + orders @ [outputs, inputs], columns[order_of_entry]
