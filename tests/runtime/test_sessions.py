"""Memory is only a cache: whatever is thrown away, a session goes on as if nothing had happened."""

import asyncio

import numpy as np
import pytest

from infoloop.online import Experiment
from infoloop.online.estimation.accuracy import ErrorBound
from infoloop.online.spec import SessionSpec
from infoloop.runtime import saved
from infoloop.runtime.messages import Step
from infoloop.runtime.refusals import Busy, Conflict
from infoloop.runtime.sessions import SessionLimits, Sessions
from infoloop.store import blobs, sessions
from infoloop.store.location import open_migrated
from infoloop_sim.rigs import dc_motor

ROOMY = SessionLimits(max_sessions=100, memory=2**30, idle_seconds=600)
SPEC = SessionSpec(**dc_motor(0).spec())


@pytest.fixture
def database(tmp_path):
    with open_migrated(str(tmp_path / "loop.db")) as database:
        yield database


async def inputs_of(database, before_step, prior=None):
    """The inputs of 150 steps with every kind of field. `before_step` may swap the server."""
    server, plant, inputs = Sessions(database, ROOMY), dc_motor(0), []
    id = (await server.create(SPEC, prior)).id
    for t in range(150):
        server = await before_step(server, id, t) or server
        if t == 140:
            await server.stop(id)
        x = [None, plant.read()[1]] if t % 17 == 5 else plant.read()
        inputs.append((await server.step(id, Step(t=t, x=x, gap=t == 60, applied=[0.0] if t % 23 == 7 else None)))["u"])
        plant.apply([0.0] if t % 23 == 6 else inputs[-1])
    return inputs


async def undisturbed(server, id, t):
    return None


@pytest.mark.parametrize("snapshots", ["none", "good", "stale"])
@pytest.mark.parametrize("with_prior", [False, True])
def test_a_new_server_goes_on_exactly(database, snapshots, with_prior):
    u = np.random.default_rng(1).uniform(-1, 1, (100, 1))
    prior = (dc_motor(1).play(u), u) if with_prior else None

    async def restart(server, id, t):
        if snapshots != "none" and t % 20 == 11:
            arrays = server._held[id].experiment.snapshot() if snapshots == "good" else {"old": np.zeros(1)}
            saved.save_snapshot(database, id, t, arrays)
            assert len(blobs.keys(database, sessions.blob_key(id, "snapshot/"))) == 1
        return Sessions(database, ROOMY) if t % 13 == 12 else None

    assert asyncio.run(inputs_of(database, restart, prior)) == asyncio.run(inputs_of(database, undisturbed, prior))


def test_a_step_that_fails_half_way_leaves_no_trace(database, monkeypatch):
    step = Experiment.step

    def broken(*arguments):
        step(*arguments)
        raise MemoryError

    async def fail(server, id, t):
        if t == 50:
            with monkeypatch.context() as patch:
                patch.setattr(Experiment, "step", broken)
                with pytest.raises(MemoryError):
                    await server.step(id, Step(t=t, x=[0.01, 0.01]))

    assert asyncio.run(inputs_of(database, fail)) == asyncio.run(inputs_of(database, undisturbed))


def test_an_idle_session_is_saved_leaves_memory_and_comes_back(database):
    async def scenario():
        async with Sessions(database, SessionLimits(100, 2**30, idle_seconds=0.2)).running() as server:
            id = (await server.create(SPEC)).id
            await server.step(id, Step(t=0, x=[0.0, 0.0]))
            server._held[id].unsaved = 60.0
            async with asyncio.timeout(60):
                while server.in_memory:
                    await asyncio.sleep(0.02)
            assert saved.load_snapshot(database, id) is not None
            assert (await server.step(id, Step(t=1, x=[0.0, 0.0])))["t"] == 2

    asyncio.run(scenario())


def test_a_shutdown_saves_what_the_next_server_would_have_to_replay(database):
    async def scenario():
        async with Sessions(database, ROOMY).running() as server:
            id = (await server.create(SPEC)).id
            await server.step(id, Step(t=0, x=[0.0, 0.0]))
            server._held[id].unsaved = 0.2
        return id

    assert Experiment.restore(SPEC, saved.load_snapshot(database, asyncio.run(scenario()))).t == 1


def test_sessions_that_share_commits_go_on_as_each_would_alone(database, postgres):
    async def together(shared):
        server = Sessions(shared, ROOMY)

        async def same(*_):
            return server

        return await asyncio.gather(*(inputs_of(shared, same) for _ in range(4)))

    with open_migrated(postgres) as shared:
        assert asyncio.run(together(shared)) == [asyncio.run(inputs_of(database, undisturbed))] * 4


def test_new_sessions_are_refused_past_the_limits(database):
    async def scenario():
        cramped = Sessions(database, SessionLimits(100, memory=1, idle_seconds=600))
        id = (await cramped.create(SPEC)).id
        with pytest.raises(Busy, match="--session-memory"):
            await cramped.create(SPEC)
        assert (await cramped.step(id, Step(t=0, x=[0.0, 0.0])))["t"] == 1
        few = Sessions(database, SessionLimits(3, 2**30, 600))
        results = await asyncio.gather(*(few.create(SPEC) for _ in range(5)), return_exceptions=True)
        assert sum(isinstance(result, Conflict) for result in results) == 3

    asyncio.run(scenario())


@pytest.mark.parametrize(("before", "after", "status"), [(0.01, 0.5, "finished"), (0.5, 0.01, "running")])
def test_the_journal_says_when_a_session_ended_whatever_a_later_version_would(
    database, monkeypatch, before, after, status
):
    def judging(error):
        def advance(bound, posterior, history):
            bound.value = error[history.length]

        monkeypatch.setattr(ErrorBound, "advance", advance)

    async def replayed():
        server, plant = Sessions(database, ROOMY), dc_motor(0)
        spec = plant.spec(limits=False, model={"ar_order": 1, "input_order": 1}, stop={"relative_error": 0.1})
        id = (await server.create(SessionSpec(**spec))).id
        judging([0.5] * 30 + [before] * 10 + [0.5] * 9)
        for t in range(40):
            plant.apply((await server.step(id, Step(t=t, x=plant.read())))["u"])
        judging([0.5] * 30 + [after] * 10 + [0.5] * 9)
        return await Sessions(database, ROOMY).step(id, Step(t=40, x=plant.read()))

    reply = asyncio.run(replayed())
    assert (reply["status"], not any(reply["u"])) == (status, status == "finished")


def test_a_session_prepares_after_its_reply_and_survives_a_failure_in_that(database, monkeypatch):
    prepare, done = Experiment.prepare, []

    async def idle(server, id, t):
        def preparing(experiment):
            done.append(t)
            experiment.learner.absorb()
            if t % 20 == 10:
                experiment.learner.history.rows[:] = 0
                raise MemoryError
            prepare(experiment)

        with monkeypatch.context() as patch:
            patch.setattr(Experiment, "prepare", preparing)
            await asyncio.sleep(0)

    assert asyncio.run(inputs_of(database, idle)) == asyncio.run(inputs_of(database, undisturbed))
    assert len(done) > 130
