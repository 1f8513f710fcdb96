"""What each rule of the safety method is worth: the `safety` benchmark's hardest cases, with that rule turned off.

A rule that guards pays in crossings. One that frees pays in the room used, here on the stage and on the late plants.
"""

import numpy as np

from infoloop.online.settings import Settings
from tests.bench.safety import trials, workers

NONLINEAR = dict.fromkeys(("dead-band", "backlash", "curved", "heat-cool", "coupled"), 12)
WITHOUT = {
    "nothing": {},
    "the additive increment": {"increment": 1.0},
    "the bound on an untested amplitude's effect": {"exposure": 1e9},
    "the bound on the low-passed input": {"first_low_pass": 1.0},
    "the fill of a poor model": {"nonlinear_fill": 1e9},
    "the backtest": {"usual_peak": 1e9},
    "certainty inside a margin": {"certainty": 0.0},
    "the reserves": {"reserve": 1e-9, "nonlinear_reserve": 1e-9},
    "the cap on far margins": {"far_margin": 1e9},
    "the end of a diverging horizon": {"divergence": 1e9},
}


def rows(quick):
    with workers() as pool:
        for rule, change in WITHOUT.items():
            nonlinear, late, stage = (
                trials(
                    pool,
                    {kind: count // 6 if quick else count for kind, count in cases.items()},
                    settings=Settings(**change),
                )[:, 0]
                for cases in (NONLINEAR, {"late": 50, "hardest": 10}, {"stage": 16})
            )
            yield {
                "without": rule,
                f"crossings, {len(nonlinear)} nonlinear": int(np.sum(nonlinear > 1)),
                "their highest peak": nonlinear.max(),
                f"crossings, {len(late)} late": int(np.sum(late > 1)),
                "highest peak": late.max(),
                "stage, median room used": np.median(stage),
            }
