import numpy as np
import pytest

from vdbtool.arrays import to_host


@pytest.mark.parametrize("n", [0, 1, 33, 4095, 4096, 4097, 8191, 8192, 8193, 50_000])
@pytest.mark.parametrize(("bits", "base"), [(0, 7), (1, 0), (9, 1000), (17, 0), (32, 0)])
def test_pairs_are_sorted_stably(backend, n, bits, base):
    keys = (np.random.default_rng(n).integers(0, 2**bits, n) + base).astype(np.uint32)
    expected = np.argsort(keys, kind="stable")
    given = backend.asarray(keys)
    ordered, order = backend.sort.sort_pairs(given, None, bits, base)
    assert np.array_equal(to_host(order), expected)
    assert np.array_equal(to_host(ordered), keys[expected])
    _, values = backend.sort.sort_pairs(given, backend.asarray(~keys), bits, base)
    assert np.array_equal(to_host(values), ~keys[expected])


def test_a_sort_large_enough_to_be_split_is_whole(backend):
    keys = np.random.default_rng(0).integers(0, 50, (1 << 21) + 1, np.uint32)
    _, order = backend.sort.sort_pairs(backend.asarray(keys), None, 6)
    assert np.array_equal(to_host(order), keys.argsort(kind="stable"))


@pytest.mark.parametrize(
    ("keys", "count", "starts"),
    [
        ([], 0, [0]),
        ([0, 0], 0, [0]),
        ([0, 0, 1, 2], 3, [0, 2, 3, 4]),
        ([0, 1, 1, 2, 2], 2, [0, 1, 3]),
    ],
)
def test_run_starts_end_where_dropped_points_begin(backend, keys, count, starts):
    found = backend.sort.run_starts(backend.asarray(keys, np.uint32), count)
    assert to_host(found).tolist() == starts
