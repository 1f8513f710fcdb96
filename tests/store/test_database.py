import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from infoloop.notices import DataError
from infoloop.store import backups, blobs, journal, schema, sessions, sqlite
from infoloop.store.location import open_database, open_migrated


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return str(tmp_path / "loop.db") if request.param == "sqlite" else request.getfixturevalue("postgres")


@pytest.fixture
def database(location):
    with open_migrated(location) as database:
        yield database


def entry(record, t, stopped=False):
    return journal.Entry(
        record.key, t, b"x" * 8, None, False, None, 0.5, stopped, b"u" * 8, "running", None, None, None
    )


def fill(database, id, steps):
    record, append = sessions.create(database, id, "{}", 0), journal.appender(database)
    assert all(append(entry(record, t)) for t in range(steps))
    blobs.put(database, sessions.blob_key(id, "prior"), bytes(range(256)) * 1200)
    return record


def contents(database):
    with database.read() as connection:
        tables = schema.metadata.sorted_tables
        return {table.name: connection.execute(sa.select(table).order_by(*table.primary_key)).all() for table in tables}


def test_the_migrations_build_the_schema(database):
    assert database.revision() == schema.REVISION
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_from_a_newer_version_is_left_alone(database):
    with database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DataError, match="newer infoloop"):
        database.migrate()


def test_a_failed_transaction_leaves_nothing(database):
    def write_twice():
        with database.write() as connection:
            for _ in range(2):
                connection.execute(schema.blobs.insert(), {"key": "a", "part": 0, "data": b""})

    with pytest.raises(sa.exc.IntegrityError):
        write_twice()
    assert blobs.get(database, "a") is None


def test_an_entry_from_an_outdated_view_is_not_written(database):
    record, append = fill(database, "a", 2), journal.appender(database)
    assert not append(entry(record, 1))
    assert not append(entry(record, 3))
    sessions.stop(database, "a")
    assert not append(entry(record, 2))
    assert append(entry(record, 2, stopped=True))
    assert list(journal.entries(database, record.key, 1, 3, page=1)) == [entry(record, 1), entry(record, 2, True)]
    sessions.delete(database, "a")
    sessions.create(database, "b", "{}", 0)
    assert not append(entry(record, 0))


def test_of_racing_writers_one_wins_each_step(database, location):
    record = fill(database, "a", 0)

    def race(_):
        with open_database(location) as own:
            append = journal.appender(own)
            return [t for t in range(200) if append(entry(record, t))]

    with ThreadPoolExecutor(3) as pool:
        assert sorted(t for won in pool.map(race, range(3)) for t in won) == list(range(200))


def test_steps_that_share_a_commit_win_or_lose_each_by_itself(postgres):
    with open_migrated(postgres) as database:
        new, good, taken, ahead, stopped, gone = (fill(database, id, 2 * (id != "a")) for id in "abcdef")
        sessions.stop(database, stopped.id)
        sessions.delete(database, gone.id)
        odd = {"x": bytes(range(256)), "applied": b"\\x", "gap": True, "plant_time": -5e-324, "server_time": 0.1 + 0.2}
        won = [entry(good, 2)._replace(**odd, notice='{"é": "\\u0000\'"}', environment=0), entry(new, 0)]
        lost = [entry(taken, 1), entry(ahead, 3), entry(stopped, 2), entry(gone, 2)]
        assert journal.append_together(database, lost + won) == {good.key, new.key}
        assert [journal.last(database, each.session) for each in won] == won
        assert len(contents(database)["steps"]) == 10


def test_no_plan_outlives_the_short_journal_that_it_was_made_for(postgres):
    with open_migrated(postgres) as database:
        fill(database, "a", 20)
        with database.read() as connection:
            assert connection.scalar(sa.text("SELECT count(*) FROM pg_prepared_statements")) == 0


def test_deleting_removes_all_of_a_session_and_nothing_else(database):
    fill(database, "a", 3)
    before = contents(database)
    sessions.delete(database, fill(database, "ab", 600).id)
    assert contents(database) == before
    cut_short = fill(database, "c", 3)
    with database.write() as connection:
        connection.execute(schema.sessions.update().where(schema.sessions.c.key == cut_short.key).values(deleted=True))
    assert sessions.find(database, "c") is None
    sessions.finish_deletions(database)
    assert contents(database) == before


def test_a_half_written_blob_does_not_exist(database):
    data = bytes(range(256)) * 2000
    for key in ("a/1", "a/2", "b/1"):
        blobs.put(database, key, data)
    with database.write() as connection:
        connection.execute(schema.blobs.delete().where(schema.blobs.c.key == "a/2", schema.blobs.c.part == 0))
    assert (blobs.get(database, "a/1"), blobs.get(database, "a/2"), blobs.keys(database, "a/")) == (data, None, ["a/1"])


def test_large_writes_and_deletions_leave_the_log_small(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOG_BYTES", 1 << 20)
    data, log = bytes(range(256)) * 40_000, tmp_path / "loop.db-wal"
    with open_migrated(str(tmp_path / "loop.db")) as database:
        blobs.put(database, "a", data)
        assert blobs.get(database, "a") == data
        assert log.stat().st_size < 2 << 20
        blobs.delete(database, "a")
        assert log.stat().st_size < 2 << 20


def test_a_long_read_delays_a_checkpoint_and_no_commit(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOG_BYTES", 1 << 20)
    data, log = bytes(range(256)) * 16_000, tmp_path / "loop.db-wal"
    with open_migrated(str(tmp_path / "loop.db")) as database:
        with database.read() as reader:
            reader.exec_driver_sql("BEGIN")
            assert reader.scalar(sa.select(sa.func.count()).select_from(schema.blobs)) == 0
            blobs.put(database, "a", data)
            assert log.stat().st_size > len(data)
        blobs.put(database, "b", data)
        assert log.stat().st_size <= 2 << 20
        assert blobs.get(database, "a") == blobs.get(database, "b") == data


def test_a_checkpoint_leaves_alone_a_log_that_restarts_as_it_begins(tmp_path, monkeypatch):
    """Copying then is what lets SQLite before 3.51.3 lose commits."""
    monkeypatch.setattr(sqlite, "FLUSH_SECONDS", 3600)
    with open_migrated(str(tmp_path / "loop.db")) as database:
        blobs.put(database, "a", b"earlier commit")
        database._copy_log()

        @sa.event.listens_for(database.engine, "before_cursor_execute")
        def interfere(connection, cursor, statement, *_):
            if "wal_checkpoint" in statement:
                blobs.put(database, "b", b"racing commit")

        database._copy_log()
        content = subprocess.check_output(["cat", database.path])  # Closing it here would release SQLite's locks.
        assert (b"earlier commit" in content, b"racing commit" in content) == (True, False)
        assert blobs.get(database, "b") == b"racing commit"


def test_new_files_are_private_whatever_the_umask(location, tmp_path):
    umask = os.umask(0)
    try:
        with open_migrated(location) as database:
            fill(database, "a", 1)
            backups.back_up(location, tmp_path / "backup.db")
            backups.restore(tmp_path / "backup.db", str(tmp_path / "new.db"))
            modes = [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()]
    finally:
        os.umask(umask)
    assert modes == [0o600] * (5 if database.local else 2)


def test_a_backup_restores_into_either_kind(database, location, tmp_path, request):
    fill(database, "a", 600)
    file = tmp_path / "backup.db"
    assert backups.back_up(location, file) == 1
    original = file.read_bytes()
    for target in (str(tmp_path / "new.db"), request.getfixturevalue("postgres_server").new_database()):
        assert backups.restore(file, target) == 1
        with open_database(target) as restored:
            assert contents(restored) == contents(database)
            assert fill(restored, "b", 1).key > 1
    assert file.read_bytes() == original


def test_backup_and_restore_overwrite_nothing(tmp_path):
    location, file, text = str(tmp_path / "loop.db"), tmp_path / "backup.db", tmp_path / "notes.txt"
    with pytest.raises(DataError, match="no infoloop database"):
        backups.back_up(location, file)
    assert list(tmp_path.iterdir()) == []
    with open_migrated(location) as database:
        fill(database, "a", 1)
    backups.back_up(location, file)
    text.write_text("not a database, though long enough to have a header" * 9)
    for refused, cause in (
        (lambda: backups.back_up(location, file), "exists already"),
        (lambda: backups.restore(file, location), "empty one"),
        (lambda: backups.restore(text, str(tmp_path / "new.db")), "not a database"),
    ):
        with pytest.raises(DataError, match=cause):
            refused()


@pytest.mark.parametrize("fixture", sorted(Path(__file__).parent.glob("revision-*.db")), ids=lambda path: path.stem)
def test_a_stored_database_of_each_revision_goes_on(fixture, start_server, tmp_path):
    server = start_server(db=shutil.copy(fixture, tmp_path))
    (session,) = server.http.get("/v1/sessions").json()["sessions"]
    path = f"/v1/sessions/{session['id']}"
    assert (session["name"], session["t"]) == ("motor", 60)
    assert server.http.get(f"{path}/model").json()["samples"] > 100
    assert server.http.post(f"{path}/steps", json={"t": 60, "x": [0, 0]}).json()["t"] == 61
