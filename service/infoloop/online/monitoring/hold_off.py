"""Telling which rows a knock to the rig has spoilt."""

from infoloop.online.estimation.posterior import Posterior
from infoloop.online.snapshot import Stateful

# An error of so many deviations is a shock, to a posterior of so many degrees of freedom.
_SHOCK, _SETTLED = 6.0, 150
# How long a knock is taken to last after a shock.
_LINGERING = 10
# The most rows in a row that are left out, in such spells, and how many each learnt row earns.
_MOST_SPELLS, _EARNED = 3, 0.2


class Aftermath(Stateful):
    """A knock is an input that nobody reported. It spoils every row whose lags reach it, and those rows lie so far from
    the rest that they would decide the fit.

    A plant that has changed goes on giving shocks, and must be learnt. So rows are left out only for a while.
    """

    def __init__(self) -> None:
        self.left, self.skipped = 0, 0.0

    def covers(self, surprise: float, posterior: Posterior) -> bool:
        """Whether to leave out the next row, whose error was `surprise` deviations."""
        spell = posterior.depth + _LINGERING
        self.left = spell if surprise > _SHOCK and posterior.freedom > _SETTLED else max(self.left - 1, 0)
        covered = self.left > 0 and self.skipped < _MOST_SPELLS * spell
        self.skipped = self.skipped + 1 if covered else max(self.skipped - _EARNED, 0.0)
        return covered
