import io

import numpy as np
import pytest

from tests.loops import SPEC, Loop


def create(server, **fields):
    return server.http.post("/v1/sessions", json=SPEC | fields)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"outputs": [{"name": "speed", "maximum": 3}]}, "outputs[0].maximum"),
        ({"inputs": [{"name": "heat", "min": 10, "max": 90}]}, "set rest"),
        ({"outputs": [{"name": f"y{k}"} for k in range(65)]}, "at most 64"),
        ({"model": {"ar_order": 10**6}}, "model.ar_order"),
        ({"design": {"horizon": 10**6}}, "design.horizon"),
        ({"start_from": {"x": [[0, 0]]}}, "both x and u"),
        ({"start_from": {"x": [[0, 0], [1]], "u": [[0], [0]]}}, "x[1] has 1 values"),
        ({"start_from": {"x": [[0, 0]], "u": [[0], [0]]}}, "1 rows of x and 2 of u"),
    ],
)
def test_a_bad_specification_is_refused_by_name(server, fields, cause):
    response = create(server, **fields)
    assert response.status_code == 422
    assert cause in response.json()["message"]


@pytest.mark.parametrize(
    "body", [b'{"inputs": NaN}', b"\xff{", b"[" * 100_000, b'{"name": "\\ud800"}', b'{"\\ud800": 1}', b""]
)
def test_a_body_that_is_no_specification_is_refused(server, body):
    response = server.http.post("/v1/sessions", content=body, headers={"content-type": "application/json"})
    assert response.status_code in (400, 422)
    assert set(response.json()) == {"code", "message"}


def test_a_forgotten_content_type_is_named(server):
    response = server.http.post("/v1/sessions", data={"a": 1})
    assert "Content-Type: application/json" in response.json()["message"]


def test_listing_is_paged_from_the_newest(server):
    ids = [Loop(server, name=f"rig {k}").run(k).id for k in range(3)]
    page = server.http.get("/v1/sessions", params={"limit": 2, "offset": 1}).json()
    assert [(each["id"], each["name"], each["t"]) for each in page["sessions"]] == [
        (ids[1], "rig 1", 1),
        (ids[0], "rig 0", 0),
    ]
    assert page["total"] >= 3


@pytest.mark.parametrize("route", ["", "/model", "/log", "/responses"])
@pytest.mark.parametrize("id", ["missing", "%00", "%27%20OR%201=1"])
def test_an_unknown_session_is_not_found(server, id, route):
    response = server.http.get(f"/v1/sessions/{id}{route}")
    assert (response.status_code, response.json()["code"]) == (404, "not_found")


def test_the_prediction_band_holds_what_the_plant_then_does(server):
    loop = Loop(server).run(400)
    u = np.random.default_rng(0).uniform(-12, 12, (50, 1))
    # The next measurement is the first to feel the proposal.
    loop.send({"t": 400, "x": loop.plant.read()})
    found = server.http.post(f"{loop.path}/predict", json={"u": u.tolist()}).json()
    x = loop.plant.play(np.r_[u, u[:1]])[1:]
    assert np.mean((found["lower"] <= x) & (x <= found["upper"])) > 0.8
    np.testing.assert_allclose(found["mean"], x, atol=0.05 * np.abs(x).max())
    for bad in ([[1, 2]], [[1], [1, 2]], []):
        assert server.http.post(f"{loop.path}/predict", json={"u": bad}).status_code == 422


def test_a_session_starts_from_a_session_arrays_or_a_file_alike(server):
    earlier = Loop(server).run(100)
    earlier.plant.play(np.full((5, 1), 12.0))
    earlier.step(gap=True)
    earlier.run(100)
    x, u = [*earlier.x[:100], [None, None], *earlier.x[100:]], [*earlier.u[:100], [None], *earlier.u[100:]]
    upload = server.http.post("/v1/uploads", content=server.http.get(f"{earlier.path}/log").content).json()["id"]
    sources = ({"session": earlier.id}, {"x": x, "u": u}, {"upload": upload})
    for model in (Loop(server, start_from=source).get("/model") for source in sources):
        assert model["samples"] == earlier.get("/model")["samples"]
        np.testing.assert_allclose(model["F"], earlier.get("/model")["F"], atol=1e-4)


def test_earlier_channels_are_matched_by_name_and_knowledge_accumulates(server):
    first = Loop(server).run(100)
    second = Loop(server, seed=1, start_from={"session": first.id}).run(100)
    third = Loop(server, outputs=SPEC["outputs"][::-1], start_from={"session": second.id})
    assert third.get("/model")["samples"] == second.get("/model")["samples"] > 190
    np.testing.assert_allclose(third.get("/model")["F"][0], np.flip(second.get("/model")["F"][0]), atol=1e-4)
    assert (
        create(server, outputs=[{"name": "torque"}], start_from={"session": first.id}).json()["code"]
        == "unknown_channel"
    )
    assert create(server, sample_time=0.02, start_from={"session": first.id}).json()["code"] == "wrong_sample_time"


def test_row_t_of_the_log_holds_the_input_that_acted(server):
    loop = Loop(server).run(3)
    loop.step(x=[None, 1e-300], applied=[0.25], time=17.5, gap=True)
    loop.u[2] = [0.25]
    loop.assert_logged()
    rows = loop.csv()
    assert [float(row["voltage"]) for row in rows] == [u for (u,) in loop.u]
    assert [float(row["speed"]) for row in rows] == [speed for _, speed in loop.x]
    assert [(row["loop_step"], row["loop_gap"]) for row in rows] == [("0", "0"), ("1", "0"), ("2", "0"), ("3", "1")]
    assert (rows[3]["current"], rows[3]["loop_plant_time"], rows[3]["loop_sample_time"]) == ("", "17.5", "0.01")


def test_every_view_of_a_long_log_agrees_with_the_whole(server):
    loop = Loop(server).run(1)
    for t in range(1, 600):
        loop.step(applied=[t / 100])
        loop.u[t - 1] = [t / 100]
    loop.assert_logged()
    whole = loop.rows()
    assert loop.rows(start=-5) == whole[-5:]
    assert loop.rows(start=10, stop=300) == whole[10:300]
    assert loop.rows(max_rows=300) == whole[::2]
    assert loop.rows(start=5, max_rows=10) == whole[5::60]
    assert loop.rows(start=600) == []
    arrays = np.load(io.BytesIO(server.http.get(f"{loop.path}/log?format=npz").content))
    assert (arrays["u"].tolist(), list(arrays["outputs"])) == (loop.u, ["current", "speed"])


def test_names_stay_text_in_the_log(server):
    loop = Loop(server, outputs=[{"name": "=1+1"}, {"name": 'a, "b" °C'}])
    assert server.http.get(f"{loop.path}/log").text.startswith("""loop_step,'=1+1,"a, ""b"" °C",loop_gap,voltage,""")
    assert loop.rows() == []


@pytest.mark.parametrize("names", [["loop_gap", "loop_step"], ["loop___step", "loop___gap"], ["loop_sample_time", "t"]])
def test_channels_may_be_named_like_the_columns_of_the_log(server, client, names):
    loop = Loop(server, outputs=[{"name": name} for name in names]).run(100)
    assert [[float(row[name]) for name in names] for row in loop.csv()] == loop.x
    upload = server.http.post("/v1/uploads", content=server.http.get(f"{loop.path}/log").content).json()
    assert (upload["outputs"], upload["inputs"], upload["sample_time"]) == (names, ["voltage"], 0.01)
    assert client.fit(client.attach(loop.id), order=2, polish=False).result().output_names == names


def test_the_examples_in_the_schema_work_and_the_model_is_described(server):
    schema = server.http.get("/openapi.json").json()
    models, steps = schema["components"]["schemas"], schema["paths"]["/v1/sessions/{id}/steps"]["post"]
    id = server.http.post("/v1/sessions", json=models["NewSession"]["examples"][0]).json()["id"]
    step = steps["requestBody"]["content"]["application/json"]["schema"]["examples"][0]
    assert server.http.post(f"/v1/sessions/{id}/steps", json=step).json()["t"] == 1
    assert set(models["ArxModel"]["required"]) == set(Loop(server).run(20).get("/model"))


def test_environments_are_labelled_in_the_log(server):
    loop = Loop(server, design={"objective": "environments", "environment_steps": 10}).run(25)
    labels = [row["environment"] for row in loop.rows()]
    assert {0, 1} <= set(labels)
    assert [row["loop_environment"] for row in loop.csv()] == ["" if label is None else str(label) for label in labels]
