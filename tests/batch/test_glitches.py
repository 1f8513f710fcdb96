import numpy as np

from infoloop.batch.glitches import without_leaps


def test_frequent_pulses_are_signal_unless_they_repeat_one_reading():
    rng = np.random.default_rng(0)
    x = 0.01 * rng.standard_normal((2000, 2))
    x[50::100, 0] += 1
    x[50::100, 1] = -127
    clean, notices = without_leaps(x, ["pulsed", "faulty"])
    np.testing.assert_array_equal(clean, np.where(x == -127, np.nan, x))
    assert [notice.message.split()[0] for notice in notices] == ["faulty"]
