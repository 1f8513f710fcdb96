"""Creating, reading, stopping and deleting sessions."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field

from infoloop.api.encoding import Json
from infoloop.api.paging import Limit, Offset
from infoloop.api.schemas import described
from infoloop.fields import Number, Strict
from infoloop.notices import DataError
from infoloop.online import Estimate
from infoloop.online.estimate import ArxModel, Prediction
from infoloop.online.spec import MAX_CHANNELS, SessionSpec
from infoloop.runtime.excerpts import erase_excerpts
from infoloop.runtime.messages import Details, Summary
from infoloop.runtime.priors import StartFrom, read_prior
from infoloop.runtime.sessions import Sessions
from infoloop.systems.responses import Responses

MAX_PREDICTION_STEPS = 10_000
# Parsing a body holds up every plant, so a longer log to start from goes in as an upload.
MAX_BODY_BYTES = 4 << 20

router = APIRouter(prefix="/v1/sessions", tags=["sessions"], max_body_size=MAX_BODY_BYTES)

_EXAMPLE: dict[str, Any] = {
    "sample_time": 0.01,
    "inputs": [{"name": "voltage", "min": -12, "max": 12, "max_change": 2}],
    "outputs": [{"name": "current", "min": -3, "max": 3}, {"name": "speed"}],
    "stop": {"max_steps": 5000, "relative_error": 0.02},
}


class NewSession(SessionSpec):
    """A plant's channels and limits, and the experiment to run on it."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    start_from: StartFrom | None = None


class Proposal(Strict):
    """Inputs to try on the model, a row for each step from now on."""

    u: Annotated[
        list[Annotated[list[Number], Field(max_length=MAX_CHANNELS)]],
        Field(min_length=1, max_length=MAX_PREDICTION_STEPS),
    ]


@dataclass(frozen=True)
class SessionPage:
    sessions: list[Summary]
    total: int


def _sessions(request: Request) -> Sessions:
    return request.app.state.sessions


async def _from_estimate(request: Request, id: str, compute: Callable[[Estimate], object]) -> Json:
    estimate = await _sessions(request).estimate(id)
    return await asyncio.to_thread(lambda: Json(compute(estimate)))


@router.post("", status_code=201, response_model=Details)
async def create_session(body: NewSession, request: Request) -> Json:
    """Start an experiment. Only `inputs` and `outputs` are needed."""
    spec = SessionSpec(**body.model_dump(exclude={"start_from"}))
    database, source = request.app.state.database, body.start_from
    prior = await asyncio.to_thread(read_prior, database, spec, source) if source else None
    return Json(await _sessions(request).create(spec, prior), 201)


@router.get("", response_model=SessionPage)
async def list_sessions(request: Request, limit: Limit = 100, offset: Offset = 0) -> Json:
    """Sessions, the newest first."""
    return Json(SessionPage(*await _sessions(request).page(limit, offset)))


@router.get("/{id}", response_model=Details)
async def session_status(id: str, request: Request) -> Json:
    """Where a session stands, with its next `t`."""
    return Json(await _sessions(request).status(id))


@router.delete("/{id}", status_code=204)
async def delete_session(id: str, request: Request) -> None:
    """Remove a session with all its data. Jobs on it are cancelled; finished ones keep their models."""
    state = request.app.state
    await erase_excerpts(state.database, state.jobs, "session", (await _sessions(request).find(id)).id)
    await _sessions(request).delete(id)


@router.post("/{id}/stop", response_model=Details)
async def stop_session(id: str, request: Request) -> Json:
    """From the next step on, bring the input to `rest` and finish. The plant must go on stepping until it has."""
    return Json(await _sessions(request).stop(id))


@router.get("/{id}/model", response_model=described(ArxModel))
async def session_model(id: str, request: Request) -> Json:
    """The ARX model: `F`, `B`, `offset` and `noise_covariance`, with 95% intervals and `warnings`."""
    return await _from_estimate(request, id, Estimate.model)


@router.get("/{id}/responses", response_model=described(Responses))
async def session_responses(id: str, request: Request) -> Json:
    """The model's poles, and its step and frequency responses with 95% bands."""
    return await _from_estimate(request, id, Estimate.responses)


@router.post("/{id}/predict", response_model=described(Prediction))
async def predict(id: str, body: Proposal, request: Request) -> Json:
    """The measurements that these inputs would give from the present state: `mean`, and a 95% `lower` and `upper`."""
    if len({len(row) for row in body.u}) > 1:
        raise DataError("wrong_shape", "the rows of u differ in length; each needs one value for each input")
    return await _from_estimate(request, id, lambda estimate: estimate.predict(np.array(body.u)))
