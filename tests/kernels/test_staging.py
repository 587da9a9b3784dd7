import numpy as np
from numpy.testing import assert_array_equal

from vdbtool.arrays import to_host


def test_a_large_array_arrives_whole(backend):
    rows = np.arange(3 * 1_500_007, dtype="f4").reshape(-1, 3)
    assert_array_equal(to_host(backend.asarray(rows)), rows)
    assert_array_equal(to_host(backend.asarray(rows[::-1], "f8")), rows[::-1])
