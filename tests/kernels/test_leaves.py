"""``unite``, ``find`` and ``voxel_map``, against sets and dictionaries."""

import numpy as np
import pytest

from vdbtool.arrays import pack_bits, to_host, unpack_bits
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, LEAF


def scattered(count, seed):
    """Leaves that repeat, some empty, across the borders of nodes, of zero and of int32."""
    rng = np.random.default_rng(seed)
    centres = rng.choice(
        [INT32_MIN + 16, -4096, 0, 128, INT32_MAX - 15], (count, 3), p=[0.02, 0.2, 0.56, 0.2, 0.02]
    )
    origins = (centres + 8 * rng.integers(-2, 2, (count, 3))).astype(np.int32)
    return origins, pack_bits(rng.random((count, 512)) < rng.choice([0, 0.004, 0.05], (count, 1)))


def voxels_of(origins, masks):
    leaf, slot = np.nonzero(unpack_bits(to_host(masks)))
    return list(map(tuple, (to_host(origins)[leaf] + LEAF.slot_offset(slot)).tolist()))


def path(voxel):
    return [[c >> shift for c in voxel] for shift in (12, 7, 3, 0)]


def united(backend, count, seed):
    return backend.leaves.unite(*map(backend.asarray, scattered(count, seed)))


@pytest.mark.parametrize("count", [0, 1, 31, 257, 3000])
def test_unite_orders_joins_and_drops(backend, count):
    leaves = united(backend, count, count)
    expected = sorted(set(voxels_of(*scattered(count, count))), key=path)
    assert voxels_of(leaves.origins, leaves.masks) == expected
    counts = np.bitwise_count(to_host(leaves.masks)).sum(axis=1)
    assert counts.all() and leaves.voxel_count == len(expected)
    assert to_host(leaves.starts).tolist() == [0, *counts.cumsum()]
    for span, found in zip((4096, 128), backend.leaves.parents(leaves.origins), strict=True):
        nodes = sorted({tuple(c & -span for c in voxel) for voxel in expected}, key=path)
        assert list(map(tuple, to_host(found).tolist())) == nodes


@pytest.mark.parametrize(("new", "old"), [(0, 0), (5, 0), (0, 5), (300, 700)])
def test_find_and_voxel_map(backend, new, old):
    new, old = united(backend, new, 1), united(backend, old, 2)
    numbers = {tuple(origin): n for n, origin in enumerate(to_host(old.origins).tolist())}
    wanted = list(map(tuple, to_host(new.origins).tolist()))
    found = backend.leaves.find(old.origins, new.origins + np.int32(5))
    assert to_host(found).tolist() == [numbers.get(origin, -1) for origin in wanted]
    before = [sum(path(other) < path(origin) for other in numbers) for origin in wanted]
    assert to_host(backend.leaves.count_before(old.origins, new.origins)).tolist() == before
    rows = {voxel: row for row, voxel in enumerate(voxels_of(old.origins, old.masks))}
    expected = [rows.get(voxel, -1) for voxel in voxels_of(new.origins, new.masks)]
    assert to_host(backend.leaves.voxel_map(new, old)).tolist() == expected


@pytest.mark.parametrize(("count", "words"), [(0, 8), (1, 8), (8193, 8), (3, 512), (1100, 64)])
def test_bits_are_counted_and_listed(backend, count, words):
    bits = np.random.default_rng(count).random((count, 64 * words)) < 0.01
    masks = backend.asarray(pack_bits(bits))
    starts, total = backend.walk.bit_starts(masks)
    assert (to_host(starts).tolist(), total) == ([0, *bits.sum(axis=1).cumsum()], bits.sum())
    assert np.array_equal(to_host(backend.walk.list_bits(masks)), np.flatnonzero(bits))
