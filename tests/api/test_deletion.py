"""What is deleted is gone from the database's bytes, and nothing else is."""

from pathlib import Path

import numpy as np
import pytest

from infoloop.store.backups import back_up
from infoloop_client import Client, JobFailed
from infoloop_sim.rigs import dc_motor
from tests.logs import heater, write_csv
from tests.loops import drive, motor_session


def traces(values, file):
    """How many of these numbers a file holds, in binary or as text."""
    content = Path(file).read_bytes()
    return sum(np.float64(value).tobytes() in content or repr(value).encode() in content for value in values)


def test_a_deleted_session_and_upload_leave_their_models_and_no_measurement(start_server, tmp_path):
    server = start_server()
    (logged, power), earlier = heater(200), np.random.default_rng(1).standard_normal((20, 3))
    with Client(server.url) as client:
        session = motor_session(client, start_from=(earlier[:, :2], earlier[:, 2:]))
        x, _ = drive(session, dc_motor(0), 300)
        upload = client.upload(write_csv(tmp_path / "run.csv", power=power, temperature=logged))
        fits = [client.fit(session, polish=False), client.fit(upload, inputs=["power"], polish=False)]
        separation = client.isa(session, method="ica")
        before = [job.result() for job in fits]
        assert len(separation.result().source_sample) > 200
        values = [*x[1::10].ravel().tolist(), *logged[::10, 0].tolist(), *earlier[:, 0].tolist()]
        back_up(server.db, tmp_path / "before.db")
        assert traces(values, tmp_path / "before.db") > 0.9 * len(values)

        session.delete()
        assert len(fits[1].result().validation.comparison.measured) > 100
        client.delete_upload(upload)
        for job, old in zip(fits, before, strict=True):
            np.testing.assert_array_equal(job.result().state_space.A, old.state_space.A)
            assert server.http.get(f"/v1/jobs/{job.id}").json()["result"]["validation"]["comparison"]["measured"] == []
            job.save_report(tmp_path / "report.html")
        assert separation.result().source_sample.shape == (0, 2)
    back_up(server.db, tmp_path / "after.db")
    server.stop()
    files = [tmp_path / "after.db", *Path(server.db).parent.glob("loop.db*")]
    assert [traces(values, file) for file in files] == [0] * len(files)


def test_deleting_a_session_cancels_the_jobs_that_wait_for_it(start_server):
    with Client(start_server("--workers", 0).url) as client:
        sessions = [motor_session(client), motor_session(client)]
        jobs = [client.fit(experiments=sessions), client.fit(sessions[0])]
        sessions[1].delete()
        with pytest.raises(JobFailed, match="cancelled"):
            jobs[0].wait()
        assert client.job(jobs[1].id).state == "queued"
