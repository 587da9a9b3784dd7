"""The scene stage, against plain accounts of each answer."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.helpers import build, scattered
from vdbtool.arrays import to_host
from vdbtool.kernels.pixels import FAR, PROJECTION
from vdbtool.kernels.walk import Walk


def test_each_leaf_gives_its_first_voxel(backend):
    walk = Walk(build(scattered(2000), 0.5, type="index", device="cpu"), backend)
    firsts = to_host(walk.coordinates())[to_host(walk.leaves.starts)[:-1]]
    assert_array_equal(to_host(backend.scene.first_voxels(walk.leaves)), firsts)


@pytest.mark.parametrize("reach", [3, 70_000, 2**31])
@pytest.mark.parametrize("skipped", [0, 1, 300])
def test_a_trimmed_box_leaves_out_the_outermost(backend, reach, skipped):
    boxes = np.random.default_rng(0).integers(-reach, reach, (777, 2, 3), np.int32)
    ordered = np.sort(boxes, axis=0)
    found = backend.scene.trimmed_box(backend.asarray(boxes), skipped)
    assert_array_equal(found, [ordered[skipped, 0], ordered[-1 - skipped, 1]])


def test_the_extent_holds_every_corner(backend):
    random = np.random.default_rng(0)
    boxes = np.sort(random.integers(-(2**31), 2**31, (20_000, 2, 3), np.int32), axis=1)
    matrix, faces = random.normal(size=(3, 3)), boxes + np.array([[-0.5], [0.5]])
    corners = np.concatenate([faces[:, side, range(3)] for side in product((0, 1), repeat=3)])
    turned = corners @ matrix.T
    found = backend.scene.extent(backend.asarray(boxes), matrix)
    assert_allclose(found, [turned.min(axis=0), turned.max(axis=0)], rtol=1e-12)


def test_each_pixel_shows_the_first_of_its_nearest_dots(backend):
    ijk = np.random.default_rng(0).integers(-3, 20, (3000, 3), np.int32)
    projection = np.array((np.eye(3) / 2, (0, 0, 1), 1, 0, 0, (7, 5)), PROJECTION)
    nearest = {}
    for row, (x, y, depth) in enumerate((ijk / 2 + (0, 0, 1)).tolist()):
        if 0 <= x < 7 and 0 <= y < 5 and depth >= 0:
            pixel = int(y) * 7 + int(x)
            nearest[pixel] = min(nearest.get(pixel, (FAR, 0)), (depth, row))
    pixel, depth, _ = map(to_host, backend.scene.make_dots(backend.asarray(ijk), projection))
    seen = [(pixel[row], (depth[row], row)) for row in np.flatnonzero(depth < FAR)]
    assert sorted(seen) == sorted(nearest.items())
