import numpy as np
import pytest
from PIL import Image

from infoloop_sim.sources import DATABASES, images


@pytest.mark.parametrize(
    ("name", "dims"),
    [("3d-geom", [3] * 6), ("abc", [2] * 10), ("faces", [2] * 10), ("heavy-tailed", [2, 2, 3, 3, 4, 4])],
)
def test_each_database_is_white_and_has_its_sizes(name, dims):
    sources = DATABASES[name]()
    sample = sources(np.random.default_rng(1), 30_000)
    assert [len(group) for group in sources.groups] == dims
    np.testing.assert_allclose(sample.T @ sample / len(sample), np.eye(sum(dims)), atol=0.08)


@pytest.mark.parametrize(("mode", "ground"), [("RGB", "white"), ("RGBA", (0, 0, 0, 0))])
def test_an_image_is_an_upright_density_of_its_darkness(tmp_path, mode, ground):
    picture = Image.new(mode, (100, 100), ground)
    picture.paste("black", (0, 0, 20, 20))
    picture.paste("#808080", (80, 80, 100, 100))
    picture.save(tmp_path / "spots.png")
    x, y = images([tmp_path / "spots.png"])(np.random.default_rng(0), 20_000).T
    assert np.mean(y > x) == pytest.approx(2 / 3, abs=0.02)


def test_a_blank_image_is_refused_by_name(tmp_path):
    Image.new("L", (10, 10), "white").save(tmp_path / "empty.png")
    with pytest.raises(ValueError, match=r"empty\.png is blank"):
        images([tmp_path / "empty.png"])
