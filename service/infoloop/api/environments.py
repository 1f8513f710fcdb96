"""Planning the environments of an experiment with hidden inputs."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from infoloop.api.encoding import Json
from infoloop.fields import Number, Strict
from infoloop.systems.environments import MAX_ENVIRONMENTS, MAX_INPUTS, plan

router = APIRouter(prefix="/v1/environments", tags=["environments"])

Variances = Annotated[list[Number], Field(min_length=1, max_length=MAX_INPUTS)]


class PlanRequest(Strict):
    """Bounds on each input's variance, and the environments that are already recorded."""

    low_variance: Variances
    high_variance: Variances
    in_hand: Annotated[list[Variances], Field(max_length=MAX_ENVIRONMENTS)] = Field(default_factory=list)
    """Their variances, a row for each."""


class VariabilityReply(BaseModel):
    matrix: list[list[float]]
    rank: int
    condition_number: float | None
    stable_rank: float


class PlanReply(BaseModel):
    """A row of variances for each environment to record, and the variability with those in hand."""

    variances: list[list[float]]
    variability: VariabilityReply


@router.post("/plan", response_model=PlanReply)
def plan_environments(body: PlanRequest) -> Json:
    """The d + 1 best-conditioned environments for d inputs or, with some in hand, the best one to add."""
    return Json(plan(body.low_variance, body.high_variance, body.in_hand))
