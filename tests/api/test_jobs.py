import io
import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from scipy.signal import lfilter

from infoloop.batch.isa import isa
from infoloop.runtime.jobs.archives import pack, unpack
from infoloop.runtime.jobs.results import Outcome
from infoloop_client import Environment, Input, JobFailed, NotFound, Refused
from tests.logs import GAIN, MIXING, best_correlation, environments, gain, heater, mixture, write_csv


def finished(server, path, **body):
    reply = server.http.post(path, content=json.dumps(body, default=np.ndarray.tolist))
    assert reply.status_code == 202
    assert reply.json()["state"] in ("queued", "running")
    job = server.http.get(f"/v1/jobs/{reply.json()['id']}", params={"wait": 110}).json()
    assert (job["state"], job["progress"]) == ("done", 1), job
    return job


def test_json_binary_and_the_library_give_one_result(server, client):
    x, _ = mixture()
    expected = isa(x, ar_order=0)
    plain = finished(server, "/v1/isa", x=x, ar_order=0, dims=None)
    binary = client.isa(x, ar_order=0).result()
    assert plain["request"] == {"x": None, "ar_order": 0, "method": "likelihood", "seed": 0}
    assert plain["result"]["groups"] == binary.groups == [list(group) for group in expected.groups]
    np.testing.assert_array_equal(plain["result"]["demixing"], binary.demixing)
    np.testing.assert_allclose(binary.demixing, expected.demixing, atol=1e-6)
    assert binary.F.shape == (0, 3, 3)


def test_series_recover_the_sources_of_old_and_new_data(server, client):
    (noise, sources), (new_noise, new_sources) = mixture(), mixture(seed=1)
    x, new_x = (lfilter([1], [1, -0.5], drive, axis=0) for drive in (noise, new_noise))
    job = client.isa(x, dims=[2, 1], ar_order=1, outputs=["a", "=b()", "c"])

    found = job.series("sources")
    assert found.shape == x.shape
    assert np.isnan(found[0]).all()
    assert best_correlation(sources[1:, 2:], found[1:, 2:]) > 0.999
    assert best_correlation(new_sources[1:, 2:], job.series("sources", new_x, groups=[1])[1:]) > 0.999
    np.testing.assert_allclose(job.series("noise")[1:], noise[1:], atol=0.2)
    np.testing.assert_allclose(job.series("states"), x @ job.result().demixing.T)
    alone = lfilter([1], [1, -0.5], np.outer(new_sources[:, 2], MIXING[:, 2]), axis=0)
    np.testing.assert_allclose(job.series("projection", new_x, groups=[1]), alone, atol=0.1)

    header, body = server.http.get(f"/v1/jobs/{job.id}/series/projection").text.split("\n", 1)
    assert header == "a,'=b(),c"
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(body), delimiter=","), job.series("projection"))
    for cause, call in {
        "unknown_group": lambda: job.series("sources", groups=[2]),
        "bad_shape": lambda: job.series("sources", x[:, :2]),
        "wrong_job": lambda: job.series("controls"),
    }.items():
        with pytest.raises(Refused, match=cause):
            call()


def test_null_is_a_missing_value(server):
    x, u = heater()
    holes = [[None] if t % 97 == 50 else row for t, row in enumerate(x.tolist())]
    assert gain(finished(server, "/v1/fit", x=holes, u=u[:, 0])["result"]["state_space"]) == pytest.approx(
        GAIN, rel=0.01
    )


def test_an_upload_serves_many_jobs(client, tmp_path):
    x, u = heater()
    kept = np.delete(np.arange(len(x)), range(100, 130))
    upload = client.upload(write_csv(tmp_path / "run.csv", time=kept / 4, power=u[kept], temperature=x[kept]))
    assert (upload.columns, upload.rows, upload.sample_time) == (["time", "power", "temperature"], 370, 0.25)
    assert upload in client.uploads()

    result = client.fit(upload, inputs=["power"]).result()
    assert gain(result.state_space) == pytest.approx(GAIN, rel=0.01)
    assert (result.output_names, result.sample_time, result.warnings[0].code) == (["temperature"], 0.25, "lost_rows")
    job = client.isa(upload, inputs=[2], ar_order=1, input_order=1)
    assert np.flatnonzero(np.isnan(job.series("sources", upload))).tolist() == [0, 100]
    with pytest.raises(Refused, match="no column 'volts'"):
        client.fit(upload, inputs=["volts"])
    with pytest.raises(JobFailed, match=r"no_inputs.*'power'"):
        client.fit(upload).wait()

    client.delete_upload(upload)
    assert job.result().demixing.shape == (1, 1)
    with pytest.raises(NotFound):
        job.series("sources")


def test_several_experiments(client):
    result = client.fit(experiments=[heater(150, seed) for seed in range(2)], outputs=["T"], inputs=["Q"]).result()
    assert gain(result.state_space) == pytest.approx(GAIN, rel=0.01)
    assert (len(result.initial_states), result.input_names) == (2, ["Q"])


def test_lists_of_tables_are_experiments_and_one_name_needs_no_list(client):
    x, u = (
        [np.reshape(table, (150, 1)) for table in part] for part in zip(heater(150, 0), heater(150, 1), strict=True)
    )
    result = client.fit(x, u, outputs="Temp", inputs="Heat", polish=False).result()
    assert gain(result.state_space) == pytest.approx(GAIN, rel=0.02)
    assert (len(result.initial_states), result.input_names) == (2, ["Heat"])


def test_a_session_and_its_exported_log_give_one_model(server, client, tmp_path):
    session = client.session([Input("-power, %", -1, 1)], ["time"], sample_time=0.5, objective="random")
    rng, state, applied = np.random.default_rng(0), 0.0, None
    for t in range(300):
        state = 9.0 if t == 120 else state
        reading = None if t == 40 else state + 0.01 * rng.standard_normal()
        u = session.step([reading], applied=applied, gap=t == 120).u[0]
        applied = [min(u, 0.5)]
        state = 0.9 * state + 0.1 * GAIN * applied[0]
    (tmp_path / "log.csv").write_bytes(server.http.get(f"/v1/sessions/{session.id}/log").content)

    direct, exported = (client.fit(data).result() for data in (session, client.upload(tmp_path / "log.csv")))
    assert gain(direct.state_space) == gain(exported.state_space) == pytest.approx(GAIN, rel=0.01)
    assert (exported.input_names, exported.output_names, exported.sample_time) == (["-power, %"], ["time"], 0.5)
    assert (exported.delay, exported.state_space.D) == ([0], [[0]])
    with pytest.raises(JobFailed, match="feedthrough would fit the controller"):
        client.fit(session, feedthrough=True).wait()


def test_environments_as_arrays_or_as_a_labelled_upload(client, tmp_path):
    xs, us = environments()
    truth = np.vstack([u[:-1] for u in us])
    known = client.lti_ica([Environment(x, u.mean(0), u.var(0)) for x, u in zip(xs, us, strict=True)]).result()
    np.testing.assert_allclose(np.vstack(known.controls), truth, atol=0.7)

    x = np.vstack(xs)
    upload = client.upload(write_csv(tmp_path / "all.csv", a=x[:, 0], b=x[:, 1], run=np.repeat([7, 3, 5], len(xs[0]))))
    controls = client.lti_ica(upload, 2, environment="run").series("controls")
    assert controls[:, 0].tolist() == np.repeat([7, 3, 5], len(xs[0]) - 1).tolist()
    assert best_correlation(truth, controls[:, 1:]) > 0.99
    with pytest.raises(JobFailed, match="no_environments"):
        client.lti_ica(upload).wait()


def test_a_session_in_environments_gives_back_its_inputs(client):
    inputs = [Input("left", -1, 1), Input("right", -1, 1)]
    session = client.session(inputs, ["a", "b"], objective="environments", environment_steps=600)
    state = np.zeros(2)
    while (reply := session.step(MIXING[:2, :2] @ state)).status != "finished":
        assert reply.t < 3000
        state = 0.6 * state + reply.u
    result, log = client.lti_ica(session).result(), session.log()
    assert result.input_names == ["left", "right"]
    np.testing.assert_allclose(np.vstack(result.controls), log.u[~np.isnan(log.environment)], atol=0.1)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/isa", b"\xff{", 422, "not valid JSON"),
        ("/v1/isa", b"[" * 100_000, 422, "not valid JSON"),
        ("/v1/isa", b"PK\x03\x04", 422, "not a readable zip"),
        ("/v1/isa", b"{}", 422, "give exactly one of session, upload, x"),
        ("/v1/isa", b'{"x": [[1, true]]}', 422, "x: must be rows of numbers"),
        ("/v1/isa", b'{"x": [[1, "2"]]}', 422, "x: must be rows of numbers"),
        ("/v1/isa", b'{"x": [[1, 2], [3]]}', 422, "as many in every row"),
        ("/v1/isa", b'{"x": [1], "dimz": [1]}', 422, "dimz"),
        ("/v1/isa", b'{"x": [1], "ar_order": 201}', 422, "ar_order"),
        ("/v1/isa", pack({"x": np.array([np.inf])}), 422, "must lie within"),
        ("/v1/isa", pack({"x": np.array([1j])}), 422, "must be rows of numbers"),
        ("/v1/isa", b'{"session": "absent"}', 404, "no session"),
        ("/v1/fit", b'{"x": [1, 2], "u": [1]}', 422, "x has 2 rows and u has 1"),
        ("/v1/fit", b'{"experiments": [{"upload": "/etc/hostname"}]}', 404, "no upload"),
        ("/v1/fit", b'{"experiments": [{"x": [1]}], "inputs": [1]}', 422, "choose columns of an upload"),
        ("/v1/uploads", b"just words", 422, "no rows of numbers"),
    ],
    ids=range(16),
)
def test_bad_requests_are_refused_with_their_cause(server, path, body, status, cause):
    before = server.http.get("/v1/jobs").json()["total"]
    reply = server.http.post(path, content=body)
    assert reply.status_code == status
    assert cause in reply.json()["message"]
    assert server.http.get("/v1/jobs").json()["total"] == before


def test_deleting_a_job_removes_its_data(server, client):
    job = client.isa(mixture(300)[0], ar_order=0, method="ica")
    job.wait()
    assert client.job(job.id).state == "done"
    job.delete()
    with pytest.raises(NotFound):
        job.refresh()
    with closing(sqlite3.connect(server.db)) as database:
        assert not database.execute("SELECT key FROM blobs WHERE instr(key, ?)", [job.id]).fetchall()


def test_a_fit_and_its_saved_model_are_checked_against_another_log(server, client, tmp_path):
    job = client.fit(*heater(), outputs="T", inputs="Q", sample_time=0.5)
    ((process,),) = job.result().process
    assert process.time_constants[0].value == pytest.approx(-0.5 / np.log(0.9), rel=0.01)

    x, u = heater(seed=1)
    assert job.check(x, u, report=tmp_path / "check.html").scores.simulation[0] > 99
    assert "<html" in (tmp_path / "check.html").read_text()
    stronger = client.upload(write_csv(tmp_path / "stronger.csv", other=u**2, T=2 * x - 20, Q=u))
    assert job.check(stronger).scores.simulation[0] == pytest.approx(50, abs=2)
    for form in ("json", "npz"):
        job.save_model(path := tmp_path / f"model.{form}")
        assert client.check(path, stronger).scores == job.check(stronger).scores

    faster = client.upload(write_csv(tmp_path / "faster.csv", time=0.1 * np.arange(len(x)), T=x, Q=u))
    with pytest.raises(Refused, match="wrong_sample_time"):
        job.check(faster)
    with pytest.raises(Refused, match="wrong_job"):
        client.isa(mixture()[0], ar_order=0).check(x, u)
    model = server.http.get(f"/v1/jobs/{job.id}/model").json()
    for wrong in ({"A": [[1, 2]]}, {"B": "text"}, {"C": [[1], [2, 3]]}, {"D": None}, {"input_names": []}):
        reply = server.http.post("/v1/check", json={"model": model | wrong, "x": x.tolist(), "u": u.tolist()})
        assert reply.status_code == 422, wrong


def test_a_fit_that_was_stored_without_a_process_model_opens(server, client):
    job = client.fit(*heater())
    job.wait()
    stored = unpack(server.http.get(f"/v1/jobs/{job.id}/result", params={"format": "npz"}).content)
    del stored["process"]
    assert Outcome.from_archive("fit", pack(stored | {"method": "averaged"})).result.process is None
