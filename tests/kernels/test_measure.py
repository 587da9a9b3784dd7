import numpy as np
import pytest

from vdbtool.arrays import to_host

TYPES = ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(1,), (300_001,), (777, 3), (5, 40)])
def test_ranges_are_exact(backend, dtype, shape):
    octets = np.random.default_rng(0).integers(0, 256, (*shape, np.dtype(dtype).itemsize), "u1")
    rows = octets.view(dtype)[..., 0]
    found = backend.measure.ranges(backend.asarray(rows))
    assert found.dtype == rows.dtype
    known = [column[column == column] for column in np.atleast_2d(rows.T)]  # nanmin fails at sNaN
    assert found.reshape(2, -1).T.tolist() == [[column.min(), column.max()] for column in known]


def test_ranges_of_zeros_denormals_and_nothing(backend):
    nan, inf, tiny = np.nan, np.inf, 1e-42
    rows = np.float32([[0.0, nan, tiny, inf], [-0.0, nan, -tiny, 1], [0.0, nan, 0, 2]])
    expected = np.float32([[-0.0, inf, -tiny, 1], [0.0, -inf, tiny, inf]])
    assert backend.measure.ranges(backend.asarray(rows)).tobytes() == expected.tobytes()
    finite = backend.measure.ranges(backend.asarray(rows[:, 2:]), finite=True)
    assert finite.tolist() == np.float32([[-tiny, 1], [0, 2]]).tolist()
    assert backend.measure.ranges(backend.asarray(np.empty(0, "i2"))).tolist() == [32767, -32768]


@pytest.mark.parametrize("dtype", ["u1", "u4", "i8", "f4"])
@pytest.mark.parametrize("count", [0, 1, 300_001])
def test_histograms_and_sums(backend, dtype, count):
    rng = np.random.default_rng(count)
    counts = rng.integers(0, 200, count)
    starts = np.sort([0, *rng.integers(0, count + 1, 50), count])
    placed = backend.asarray(counts, dtype)
    bits = np.bincount([int(n).bit_length() for n in counts], minlength=65) if count else [0] * 65
    assert backend.measure.histogram(placed).tolist() == list(bits)
    sums = backend.measure.sums(placed, backend.asarray(starts))
    assert to_host(sums).tolist() == [part.sum() for part in np.split(counts, starts[1:-1])]


def test_an_impossible_count_is_zero(backend):
    counts = backend.asarray([np.nan, -3, np.inf, 1e30, 2.5], "f4")
    assert backend.measure.histogram(counts)[:3].tolist() == [4, 0, 1]
    assert to_host(backend.measure.sums(counts, backend.asarray([0, 5]))).tolist() == [2]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("count", [0, 1, 33, 400_000])
def test_count_zeros(backend, dtype, count):
    xyz = np.random.default_rng(0).choice([0, -0.0, 1e-45, np.nan], (count, 3)).astype(dtype)
    assert backend.measure.count_zeros(backend.asarray(xyz)) == (xyz == 0).all(axis=1).sum()


@pytest.mark.parametrize("false_at", [None, 0, 899])
def test_all_true(backend, false_at):
    flags = np.arange(900).reshape(300, 3) != false_at
    assert backend.measure.all_true(backend.asarray(flags)) is (false_at is None)
    assert backend.measure.all_true(backend.asarray(flags[:0]))
