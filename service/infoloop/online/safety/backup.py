"""Moving the next input so that going to rest afterwards is safer.

It never counts on a later move. A clever plan for a wrong-way plant cancels one large input with the next, and one
flaw in the model, or a lost connection, then does more harm than rest would have done.
"""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.design.plans import Plans
from infoloop.online.safety.margins import CUSHION, RESERVE, Prospect

# A prediction calls for steering when it enters its margin, but never while it is this many rooms from a limit.
# A vague one must come nearer yet, or even pass the limit, by this share of its margin.
_EARLIEST, _VAGUENESS = 0.4, 0.25
# A move's effect must outweigh this many of its own deviations.
_DOUBT = 1.5
# In rooms: how far one row may always be moved past its alarm, to help others.
_LEEWAY = 0.1


def steered(prospect: Prospect, region: Plans, paths: Array) -> tuple[Array, Array]:
    """The safest way to rest, and its paths, given those of the region's `retreat`."""
    plan, terms = region.retreat, prospect.terms
    alarm, weights, pull = _alarms(paths[0], prospect.uncertainty(paths), terms.limits)
    width = region.first[1] - region.first[0]
    direction = width * (terms.steering[: len(width)] @ pull)
    if not (strongest := np.abs(direction).max()) > 0:
        return plan, paths
    farthest = region.halting(region.nearest(plan[: len(width)] + width * direction / strongest))
    way = prospect.paths(farthest) - paths
    share = _safest_share(paths[0], way, alarm, weights, terms.spans)
    return plan + share * (farthest - plan), paths + share * way


@kernel
def _alarms(mean: Array, margin: Array, limits: Array) -> tuple[Array, Array, Array]:
    """The bounds beyond which each row calls for steering, (2, rows), its weight, and its pull back inside them."""
    alarm, weights, pull = np.empty((2, len(mean))), np.empty(len(mean)), np.empty(len(mean))
    for i in range(len(mean)):
        kept = min(margin[i] + CUSHION * (margin[i] + RESERVE) / 2, _EARLIEST - _VAGUENESS * margin[i])
        alarm[0, i], alarm[1, i], weights[i] = limits[0, i] + kept, limits[1, i] - kept, 1 / (margin[i] + RESERVE) ** 2
        pull[i] = weights[i] * (min(max(mean[i], alarm[0, i]), alarm[1, i]) - mean[i])
    return alarm, weights, pull


@kernel
def _safest_share(mean: Array, way: Array, alarm: Array, weights: Array, spans: Array) -> float:
    """How much of the `way` gives the least weighted sum of squared excesses, while their plain sum over time falls.

    The weights favour near predictions, which are the surest. Alone, they would help a wrong-way plant now at a greater
    cost later, again and again.
    """
    spread = np.zeros(len(mean))
    for s in range(1, len(way)):
        for i in range(len(mean)):
            spread[i] += way[s, i] ** 2
    best, least, allowed, share = 0.0, np.inf, np.inf, 0.0
    while share <= 1:
        danger = total = 0.0
        for i in range(len(mean)):
            moved = mean[i] + share * way[0, i]
            excess = max(moved - alarm[1, i], alarm[0, i] - moved)
            total += spans[i] * max(excess, 0.0) ** 2
            danger += weights[i] * max(excess + share * _DOUBT * np.sqrt(spread[i]), 0.0) ** 2
        if danger >= least or total > allowed:
            break
        best, least, allowed = share, danger, allowed if share else max(total, _LEEWAY**2)
        share = max(1.414 * share, 1 / 256)
    return best
