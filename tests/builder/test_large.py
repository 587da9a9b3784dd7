"""The ways that a GPU takes only with millions of points. Each must give NumPy's bytes."""

import numpy as np
import pytest

from tests.helpers import assert_same_bytes, build
from vdbtool import VdbtoolError

pytestmark = pytest.mark.gpu

POINTS = 4_500_000  # their positions are more than an H100's L2 cache


def slab(points=POINTS, dtype=np.float32):
    """Dense, in no order, across zero, and with some points that are not finite."""
    xyz = np.random.default_rng(0).uniform((-200, -130, -4), (200, 130, 4), (points, 3))
    xyz[::1000, 1] = np.nan
    return xyz.astype(dtype)


def check(xyz, **options):
    assert_same_bytes(*(build(xyz, 1, device=device, **options) for device in ("cuda", "cpu")))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("grid_type", ["index", "points"])
def test_a_dense_cloud_with_strays(grid_type, dtype):
    xyz = slab(dtype=dtype)
    xyz[1:40] *= 300
    check(xyz, type=grid_type)


def test_an_ordered_cloud_with_attributes():
    xyz = slab()
    xyz = xyz[np.lexsort(np.floor(xyz + 0.5).T)]
    xyz[::7, 0] = np.nan
    check(xyz, attributes={"row": np.arange(POINTS, dtype=np.uint32)})


def test_a_cloud_that_is_unlike_its_sample():
    xyz = slab()
    xyz[np.arange(POINTS) % 251 != 0, 2] += 1000
    check(xyz, type="index", channels="count")


def test_strays_in_more_tiles_than_the_first_table_holds():
    xyz = slab()
    xyz[np.flatnonzero(np.arange(900) % 251), 0] = np.arange(896) * 5000
    check(xyz, type="index")


def test_a_stray_beyond_int32_is_an_error():
    xyz = slab()
    xyz[7, 0] = 3e9
    with pytest.raises(VdbtoolError, match="beyond the 32-bit range"):
        build(xyz, 1, device="cuda")


def test_a_leaf_with_too_many_points_among_many_leaves():
    xyz = slab(400_000) * np.float32([20, 12, 1])
    xyz[1:70_001] = 3
    with pytest.raises(VdbtoolError, match="one leaf of 8³ voxels has 70,00"):
        build(xyz, 1, type="points", device="cuda")


def test_a_sparse_cloud():
    check(slab() * np.float32([20, 12, 1]), type="index", channels="count")


def test_masks_that_do_not_fit_in_the_cache():
    check(slab(10**6) * np.float32([25, 30, 1]), type="index")


def test_counts_that_do_not_fit_in_the_cache():
    check(slab(14 * 10**6) * np.float32([2, 2, 6]), channels="count")


def test_channels_and_attributes_of_a_cloud_in_no_order():
    xyz, rng = slab(), np.random.default_rng(1)
    attributes = {"normal": rng.random((POINTS, 3), "f4"), "w": rng.random(POINTS, "f4")}
    check(xyz, attributes=attributes)
    check(xyz, attributes=attributes, channels=["count", "position", "normal", "z:max", "w:median"])
