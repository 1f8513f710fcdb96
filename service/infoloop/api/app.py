"""The application: its routes, its guards, and what lives as long as it does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry
from starlette.types import ASGIApp

from infoloop.api import dashboard, environments, jobs, log, login, metrics, reports, sessions, steps, uploads, watch
from infoloop.api.access import Guard
from infoloop.api.errors import ERRORS, explain_cuts, handle_errors
from infoloop.api.settings import Settings
from infoloop.runtime.jobs.queue import Jobs, JobSettings
from infoloop.runtime.jobs.uploads import Uploads
from infoloop.runtime.jobs.workers import Limits
from infoloop.runtime.leftovers import sweeping
from infoloop.runtime.sessions import SessionLimits, Sessions
from infoloop.store.database import Database
from infoloop.web.feeds import Feeds

MAX_BODY_BYTES = 1 << 20

# Routes are tried in this order, so the step comes first.
ROUTERS = (
    steps.router,
    sessions.router,
    log.router,
    jobs.router,
    uploads.router,
    environments.router,
    watch.router,
    reports.router,
    dashboard.router,
    metrics.router,
    login.router,
)


def create_app(settings: Settings, database: Database, closing: asyncio.Event) -> ASGIApp:
    """The service on a database that is open and migrated. Setting `closing` ends the requests that only wait."""
    app = FastAPIOffline(
        title="infoloop",
        summary="Identify a plant while it runs.",
        version=version("infoloop"),
        redoc_url=None,
        lifespan=_lifespan,
        max_body_size=MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.settings, app.state.database, app.state.registry = settings, database, CollectorRegistry()
    app.state.closing = closing
    handle_errors(app)
    for router in ROUTERS:
        app.include_router(router, responses=ERRORS)
    return Guard(explain_cuts(app), settings)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    state, settings = app.state, app.state.settings
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(sweeping(state.database))
        limits = SessionLimits(settings.max_sessions, settings.session_memory << 20, settings.idle_seconds)
        state.sessions = await stack.enter_async_context(Sessions(state.database, limits).running())
        state.metrics = metrics.Metrics(state.registry, state.database, state.sessions)
        job_limits = Limits(settings.job_seconds, settings.job_memory)
        job_settings = JobSettings(settings.workers, settings.max_queued_jobs, job_limits, settings.dask)
        state.jobs = await stack.enter_async_context(Jobs(state.database, job_settings).running())
        state.uploads = Uploads(state.database, state.jobs.clerks)
        state.feeds = Feeds(state.database, state.sessions, state.jobs.clerks)
        state.registry.register(jobs.JobMetrics(state.database))
        yield
