import numpy as np
import pytest

from vdbtool.arrays import to_host
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.device import CPU


@pytest.mark.parametrize(
    ("runs", "leaves", "points"), [(1, 1, 1), (1, 1, 65_535), (2, 3, 9000), (40, 300, 200)]
)
@pytest.mark.parametrize("slots", [1, 512])
def test_joining_is_a_stable_sort_by_voxel(backend, runs, leaves, points, slots):
    rng = np.random.default_rng(points)
    leaf, slot = rng.integers(leaves, size=(runs, points)), rng.integers(slots, size=(runs, points))
    voxels = np.sort(leaf * 512 + 511 - slot).ravel()
    in_run = voxels + np.repeat(np.arange(runs), points) * leaves * 512
    counts = np.unique_counts(in_run).counts
    keys, record, sizes = np.unique(in_run // 512, return_inverse=True, return_counts=True)
    active = np.zeros((len(keys), 512), bool)
    active[record, voxels % 512] = True
    leaf_of = np.unique(keys % leaves, return_inverse=True)[1]
    masks = np.packbits(active, axis=1, bitorder="little").view(np.uint64)

    parts = Leaves(None, masks, *CPU.walk.bit_starts(masks))
    totals, rows = map(
        to_host, backend.leaves.join_points(parts, leaf_of, sizes, counts.astype("u4"))
    )
    expected = np.bincount(voxels, minlength=leaves * 512).reshape(-1, 512).cumsum(axis=1)
    assert np.array_equal(totals, expected[expected[:, -1] > 0])
    assert np.array_equal(rows, np.argsort(voxels, kind="stable"))
