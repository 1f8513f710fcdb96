import numpy as np

from infoloop.batch.fit.election import shortlist
from infoloop.batch.fit.recipes import kinds
from infoloop.batch.fit.record import Record
from tests.batch.fit.plants import binary, respond

HORIZONS = [5, 12, 30]


def listed(x, u):
    record = Record.unbroken(u, (x - x.mean()) / x.std(), np.array([False]))
    return shortlist(record, HORIZONS, [1, 2, 3, 4, 6], lambda _: None)


def kinds_in(candidates):
    return {(each.recipe.route, each.recipe.horizon, each.recipe.finish) for each in candidates}


def test_a_plain_plant_is_settled_by_the_scouts_at_its_noise_level():
    rng = np.random.default_rng(0)
    u = binary(rng, 1000)
    noise = 0.3 * rng.standard_normal(u.shape)
    x = respond(u, poles=(0.8, 0.5)) + noise
    candidates = listed(x, u)
    assert len(kinds_in(candidates)) == 5
    assert candidates[0].misfit < 1.02 * noise.std() / x.std()


def test_every_kind_is_tried_where_polishing_pays():
    """Behind a saturating sensor, the model that predicts best is not the one that simulates best."""
    rng = np.random.default_rng(0)
    u = binary(rng, 1000, switch=0.02)
    x = np.tanh(respond(u, poles=(0.98, 0.9), gain=2.0)) + 0.001 * rng.standard_normal(u.shape)
    candidates = listed(x, u)
    assert len(kinds_in(candidates)) == len(list(kinds(HORIZONS)))
    assert candidates[0].recipe.finish == "simulation"
