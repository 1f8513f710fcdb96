"""A fit's whole model through the API, the client and python-control."""

import json

import control
import numpy as np
import pytest

from infoloop.batch.fit import fit
from infoloop.runtime.jobs import archives
from infoloop.runtime.jobs.checks import Model
from infoloop.runtime.jobs.results import Outcome
from infoloop_client import Client, Refused, to_control
from tests.logs import mixture
from tests.nonlinear_plants import dead_band, lag, levels, noisy

U, NEW = levels(0), np.append(np.zeros(100), 0.9 * levels(1, 300))
X = noisy(dead_band(U))


@pytest.fixture(scope="module")
def job(server):
    with Client(server.url) as client:
        job = client.fit(X, U, inputs="command", outputs="flow", sample_time=0.5)
        job.wait()
        yield job


def test_json_the_client_and_the_library_give_one_run(server, job):
    (element,) = server.http.get(f"/v1/jobs/{job.id}").json()["result"]["nonlinear"]
    assert (element["kind"], element["curve"]["x_label"]) == ("dead_band", "command")
    u, x = NEW[200:], dead_band(NEW)[200:]
    plain = server.http.post(f"/v1/jobs/{job.id}/simulate", json={"u": u.tolist(), "x": [None, *x[1:20]]}).json()
    measured = np.append(np.nan, x[1:20])
    assert plain["warnings"] == []
    np.testing.assert_array_equal(plain["x"], job.simulate(u, measured).x)
    np.testing.assert_allclose(plain["x"], fit(X, U).simulate(u, measured).x, atol=1e-4)
    np.testing.assert_allclose(np.ravel(plain["x"])[30:], x[30:], atol=0.02)
    assert job.simulate([5.0, 5.0]).warnings[0].code == "extrapolation"


@pytest.mark.parametrize(
    "body",
    [{}, {"u": []}, {"u": [[1, 2]]}, {"u": [1, None]}, {"u": ["1"]}, {"u": [1], "x": [1, 2]}, {"u": [1], "y": 1}, []],
)
def test_a_bad_run_gets_422(server, job, body):
    assert server.http.post(f"/v1/jobs/{job.id}/simulate", json=body).status_code == 422


def test_only_a_fit_can_be_simulated(client):
    with pytest.raises(Refused, match="wrong_job"):
        client.isa(mixture()[0], ar_order=0).simulate([1.0])


def test_python_control_simulates_as_the_server_does(client, job):
    for each in (job, client.fit(noisy(3 + lag(U)), U, sample_time=0.5)):
        system = to_control(each.result(), nonlinear=True)
        theirs = control.input_output_response(system, 0.5 * np.arange(len(NEW)), NEW).outputs
        np.testing.assert_allclose(theirs[100:], each.simulate(NEW).x[100:, 0], atol=1e-4)


def test_an_operating_point_gives_its_own_gain(job):
    inside, outside = (to_control(job.linearise(level)) for level in (0.1, 0.8))
    assert (inside.dcgain(), outside.dcgain()) == pytest.approx((0, 3), abs=0.02)
    assert (outside.dt, outside.input_labels, outside.output_offset) == (0.5, ["command"], pytest.approx(1.5, abs=0.01))
    with pytest.raises(Refused, match="bad_shape"):
        job.linearise([1, 2])


@pytest.mark.parametrize("form", ["json", "npz"])
def test_a_saved_model_is_checked_whole(client, job, tmp_path, form):
    job.save_model(path := tmp_path / f"model.{form}")
    assert client.check(path, dead_band(NEW), NEW).scores.simulation[0] > 99
    assert job.check(dead_band(NEW), NEW).scores.simulation[0] > 99


@pytest.mark.parametrize(
    "spoil",
    [
        lambda model: model.update(inputs=[3]),
        lambda model: model.update(spread=[0]),
        lambda model: model.update(outputs="none"),
        lambda model: model["outputs"][0].update(output=-1),
        lambda model: model["outputs"][0]["blocks"].reverse(),
        lambda model: model["outputs"][0]["blocks"][0].update(kind="curve"),
        lambda model: model["outputs"][0]["blocks"][0]["numbers"].update(edges=[1]),
        lambda model: model["outputs"][0]["blocks"][1]["numbers"].update(delay=[-5]),
        lambda model: model["outputs"][0]["blocks"][2]["numbers"].update(a=[-2]),
    ],
)
def test_a_spoilt_model_is_refused(server, job, client, tmp_path, spoil):
    model = server.http.get(f"/v1/jobs/{job.id}/model").json()
    spoil(model["nonlinear_model"])
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(Refused, match="bad_model"):
        client.check(tmp_path / "model.json", X, U)


def test_the_search_can_be_turned_off(client):
    assert client.fit(X, U, nonlinear=False).result().nonlinear == []


def test_a_fit_stored_without_the_new_fields_is_simulated():
    stored = archives.unpack(Outcome("fit", fit(noisy(lag(U)), U), ("x1",), ("u1",), None).to_archive())
    del stored["validation"]["comparison"]["whole"]
    older = archives.pack({name: value for name, value in stored.items() if not name.startswith("nonlinear")})
    run = Model.of_fit(Outcome.from_archive("fit", older)).simulate(NEW, None)
    np.testing.assert_allclose(run.x[:, 0], lag(NEW), atol=0.005)
