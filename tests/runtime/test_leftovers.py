from infoloop.runtime.leftovers import sweep
from infoloop.store import blobs, jobs, sessions, uploads
from infoloop.store.location import open_migrated


def test_only_data_that_stays_without_a_record_is_swept(tmp_path):
    with open_migrated(str(tmp_path / "loop.db")) as database:

        def record(id):
            sessions.create(database, id, "{}", 0)
            jobs.add(database, id, "fit", "{}", False)
            uploads.add(database, id, "{}")

        def store(id):
            keys = [blobs.key_of(owner, id, "a/b") for owner in ("session", "jobs", "uploads")]
            for key in keys:
                blobs.put(database, key, b"data")
            return keys

        record("whole")
        kept = store("whole") + store("slow")
        store("who")
        suspects = sweep(database, set())
        assert len(blobs.keys(database, "")) == 9
        record("slow")
        kept += store("new")
        sweep(database, suspects)
        assert blobs.keys(database, "") == sorted(kept)
