"""Order criteria: `-2 log likelihood + penalty`, of which the least wins."""

from typing import Literal

import numpy as np

Criterion = Literal["aic", "bic"]


def penalty(criterion: Criterion, parameters: float, samples: float, spare: float | None = None) -> float:
    """Akaike's 2 or Schwarz's `log(samples)` for each parameter.

    Given the `spare` samples that the fit leaves, it has the correction for short records of Hurvich and Tsai (1993).
    """
    each = 2.0 if criterion == "aic" else max(float(np.log(samples)), 2.0)
    if spare is None:
        return each * parameters
    return each * parameters * samples / spare if spare > 0 else np.inf
