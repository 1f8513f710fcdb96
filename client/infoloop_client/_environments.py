"""Planning the environments of an experiment with hidden inputs."""

import numpy as np
from numpy.typing import ArrayLike

from infoloop_client._connection import Connection
from infoloop_client._results import Result


class EnvironmentMethods(Connection):
    def plan_environments(self, low_variance: ArrayLike, high_variance: ArrayLike, in_hand: ArrayLike = ()) -> Result:
        """The d + 1 best environments for d inputs or, given the variances of those `in_hand`, the best one to add.

        The result's `variances` has a row for each environment to record; `variability` covers those in hand too.
        """
        body = {"low_variance": low_variance, "high_variance": high_variance, "in_hand": in_hand}
        plan = self.request("POST", "/v1/environments/plan", json=body, repeatable=True).json()
        variability = plan["variability"] | {"matrix": np.array(plan["variability"]["matrix"])}
        return Result(variances=np.array(plan["variances"]), variability=Result(**variability))
