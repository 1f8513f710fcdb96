"""Health, and Prometheus metrics."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_LATEST
from prometheus_client.registry import Collector

from infoloop.runtime.sessions import Sessions
from infoloop.store.database import Database, StorageError
from infoloop.store.sessions import count

router = APIRouter(tags=["operation"])

_BUCKETS = (5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.25, 1.0)


class Metrics(Collector):
    """The figures of one server process."""

    def __init__(self, registry: CollectorRegistry, database: Database, sessions: Sessions) -> None:
        self._database = database
        self._sessions = sessions
        self.step_seconds = Histogram(
            "infoloop_step_seconds", "From a step's arrival to its committed reply", buckets=_BUCKETS, registry=registry
        )
        self.refused = Counter("infoloop_steps_refused", "Refused steps", ["code"], registry=registry)
        registry.register(sessions.crossings)
        registry.register(self)
        ProcessCollector(registry=registry)

    def collect(self) -> Iterator[Metric]:
        sessions = self._sessions
        yield from [
            GaugeMetricFamily("infoloop_sessions_in_memory", "Sessions in this server's memory", sessions.in_memory),
            GaugeMetricFamily("infoloop_session_memory_bytes", "The size of their state", sessions.memory),
        ]
        with suppress(StorageError):
            yield GaugeMetricFamily("infoloop_sessions", "Sessions in the database", count(self._database))


@router.get("/healthz")
async def health(request: Request) -> dict[str, str]:
    """200 when a step can be served at full speed: the kernels are compiled and the database answers."""
    database = request.app.state.database
    await database.call(database.ping)
    return {"status": "ok", "version": request.app.version}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Step latency, sessions, limit crossings and jobs, for Prometheus."""
    text = await asyncio.to_thread(generate_latest, request.app.state.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
