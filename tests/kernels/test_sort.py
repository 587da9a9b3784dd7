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


@pytest.mark.parametrize("count", [1, 300, 70_000, 300_000])  # voxels: one pass, two and three
@pytest.mark.parametrize("row", [None, "u1", "3u1", "i2", "3u2", "f4", "3f4", "f8"])
def test_rows_ride_along_and_the_dropped_are_left_out(backend, count, row):
    rng = np.random.default_rng(count)
    keys = np.append(np.arange(count), rng.integers(0, count + 1, 9000)).astype(np.uint32)
    keys[-3:] = count
    rng.shuffle(keys)
    order = np.argsort(keys, kind="stable")[: np.count_nonzero(keys < count)]
    dtype = np.dtype(row or "u4")
    rows = np.frombuffer(rng.bytes(len(keys) * dtype.itemsize), dtype) if row else None
    out = backend.xp.empty((len(order), *dtype.shape), dtype.base)
    given = backend.asarray(keys.copy()), None if rows is None else backend.asarray(rows)
    starts = backend.sort.sort_rows(*given, count, out, row == "3f4")
    assert to_host(out).tobytes() == (rows[order] if row else order.astype("u4")).tobytes()
    assert np.array_equal(to_host(starts), keys[order].searchsorted(np.arange(count + 1)))
