import numpy as np
from numpy.testing import assert_array_equal

from vdbtool.arrays import to_host


def test_a_large_array_arrives_whole(backend):
    rows = np.arange(3 * 1_500_007, dtype="f4").reshape(-1, 3)
    assert_array_equal(to_host(backend.asarray(rows)), rows)
    assert_array_equal(to_host(backend.asarray(rows[::-1], "f8")), rows[::-1])


def test_a_large_upload_fills_its_rows_and_no_others(backend):
    rows = np.arange(3 * 750_007, dtype="f4").reshape(-1, 3)
    out = backend.xp.zeros((len(rows) + 2, 3), "f8")
    backend.transfer.upload(rows, out[1:-1])
    assert_array_equal(to_host(out), np.pad(rows, [(1, 1), (0, 0)]))
