"""What a result promises, and its use on other data."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from infoloop.batch.isa import IsaResult, isa
from infoloop.notices import DataError
from infoloop.runtime.jobs import archives
from infoloop_sim.sources import Sources
from tests.batch.isa.cases import driven, helix, laplace, mixture, triangle

SOURCES = Sources([helix, triangle, laplace])
CASE = driven(SOURCES, 6000, 0, 2, 2, inputs=2)
SEEN, NEW = np.s_[:4000], np.s_[4000:]


@pytest.fixture(scope="module")
def result():
    return isa(CASE.x[SEEN] + 7, CASE.u[SEEN])


def test_hidden_states_follow_the_hidden_model(result):
    x, u = CASE.x[NEW] + 7, CASE.u[NEW]
    s, e = result.hidden_states(x), result.sources(x, u)
    F, B = result.F.mT, result.B.mT
    assert_allclose(s[2:], s[1:-1] @ F[0] + s[:-2] @ F[1] + u[1:-1] @ B[0] + u[:-2] @ B[1] + result.offset + e[2:])
    assert np.isnan(e[:2]).all()


def test_sources_of_new_data_are_the_true_noise(result):
    recovered = result.sources(CASE.x[NEW] + 7, CASE.u[NEW]) @ result.mixing.T
    assert np.std(recovered[2:] - CASE.innovations[NEW][2:]) < 0.05


def test_each_group_is_white(result):
    e = result.sources(CASE.x[SEEN] + 7, CASE.u[SEEN])[2:]
    assert_allclose(e.mean(0), 0, atol=1e-9)
    for group in result.groups:
        assert_allclose(e[:, group].T @ e[:, group] / len(e), np.eye(len(group)), atol=1e-9)
    assert_allclose(result.source_sample, e[::2], atol=1e-5)


def test_dependence_is_within_groups(result):
    labels = np.repeat(range(3), [len(group) for group in result.groups])
    together = np.equal.outer(labels, labels)
    assert result.dependence[~together].max() < 0.01
    assert result.dependence[together & ~np.eye(6, dtype=bool)].min() > 0.03


def test_back_projection_isolates_one_subspace():
    case = mixture(SOURCES, 4000)
    result = isa(case.x + 3, ar_order=0)
    parts = {len(group): result.back_project(case.x + 3, index) for index, group in enumerate(result.groups)}
    helix_alone = case.x @ case.mixing[:, :3] @ case.mixing[:, :3].T
    assert np.std(parts[3] - helix_alone) < 0.02
    assert_allclose(sum(parts.values()), case.x - case.x.mean(0), atol=1e-9)


def test_a_result_stored_without_crosstalk_still_projects(result):
    fields = archives.unpack(archives.pack(archives.as_dict(result)))
    del fields["crosstalk"]
    rows = list(result.groups[0])
    expected = (CASE.x - result.mean) @ (result.mixing[:, rows] @ result.demixing[rows]).T
    assert_allclose(archives.rebuild(IsaResult, fields).back_project(CASE.x, 0), expected, atol=1e-9)


def test_the_same_request_gives_the_same_result(result):
    fractions = []
    again = isa(CASE.x[SEEN] + 7, CASE.u[SEEN], progress=fractions.append)
    assert_equal(dataclasses.asdict(again), dataclasses.asdict(result))
    assert_array_equal(fractions, np.sort(fractions))
    assert fractions[-1] == 1


@settings(max_examples=5, derandomize=True, deadline=None)
@given(powers=st.lists(st.integers(-9, 9), min_size=7, max_size=7), shift=st.floats(-1e4, 1e4))
def test_units_and_offsets_do_not_matter(result, powers, shift):
    *units, input_unit = 10.0 ** np.array(powers)
    scaled = isa((CASE.x[SEEN] + shift) * units, (CASE.u[SEEN] - shift) * input_unit)
    assert scaled.groups == result.groups
    assert_allclose(scaled.demixing * units, result.demixing, atol=1e-4)
    assert_allclose(scaled.B * input_unit, result.B, atol=1e-4)


def test_the_manual_example_runs(capsys):
    page = (Path(__file__).parents[3] / "docs" / "separation.md").read_text()
    exec(page.split("```python")[1].split("```")[0], {})
    assert capsys.readouterr().out == "[2, 1]\n"


def test_data_of_another_shape_is_refused(result):
    with pytest.raises(DataError, match="x has 5 columns"):
        result.hidden_states(CASE.x[:, :5])
    with pytest.raises(DataError, match="u has shape"):
        result.sources(CASE.x)
    with pytest.raises(DataError, match="no group 3"):
        result.back_project(CASE.x, 3)
