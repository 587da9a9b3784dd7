"""Rays against answers that are found without a tree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.grids import walk_of
from tests.render.scenes import block, grid_of, march
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.transform import Transform
from vdbtool.kernels.cpu.lookup import lookup
from vdbtool.kernels.pixels import FAR
from vdbtool.ops.sphere import make_sphere

VIEWS = [None, "top", "left", "back", (1, 1, 1), (-3, 2, -1), (0, -1, 2)]


def rays_of(camera):
    """Each pixel's start and the step for one pixel of depth, in voxel coordinates."""
    y, x = np.indices((camera.height, camera.width)).reshape(2, -1) + 0.5
    inverse = np.linalg.inv(camera.matrix)
    return (np.stack([x, y, 0 * x], axis=1) - camera.offset) @ inverse.T, inverse[:, 2]


def nearest_box(camera, low, high):
    """Every ray against every box, made a little smaller and a little larger."""
    start, step = rays_of(camera)
    for slack in (1e-5, -1e-5):
        with np.errstate(divide="ignore"):
            a, b = ((side - start[:, None]) / step for side in (low - slack, high + slack))
        enter, leave = np.minimum(a, b).max(axis=2), np.maximum(a, b).min(axis=2)
        yield np.where(enter < leave, enter, FAR).min(axis=1).reshape(camera.height, camera.width)


def assert_first_hits(grid, device, **options):
    walk = walk_of(grid)
    cells = [*walk.voxels(), *walk.tiles()]
    low = np.concatenate([batch.ijk - 0.5 for batch in cells])
    high = np.concatenate([batch.ijk - 0.5 + batch.span for batch in cells])
    camera, hits = march(grid, device, **options)
    earliest, latest = nearest_box(camera, low, high)
    assert ((hits.depth >= earliest - 1e-3) & (hits.depth <= latest + 1e-3)).all()
    seen = hits.depth < FAR
    assert seen.any()
    assert lookup(grid, hits.ijk[seen]).active.all()
    assert not hits.ijk[~seen].any()


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_rays_stop_at_the_nearest_voxel(device, view):
    """The voxels lie around the origin, so rays cross from one root tile to another."""
    voxels = np.random.default_rng(1).integers(-10, 10, (150, 3))
    assert_first_hits(grid_of(voxels), device, size=(53, 41), view=view)


@pytest.mark.parametrize("corner", [2**31 - 4, -(2**31), 4094])
@pytest.mark.parametrize("view", [(1, 2, 3), (-1, -2, -3)])
def test_rays_end_at_the_edge_of_index_space(device, corner, view):
    grid = grid_of(block(4, 4, 4)[::3] + corner, type="index")
    assert_first_hits(grid, device, size=(33, 30), view=view)


def test_rays_cross_empty_tiles_of_every_size(device):
    wall = block(6, 6, 1)
    grid = grid_of([*wall, *(wall[::2] + np.array([0, 0, 20_000]))])
    assert_first_hits(grid, device, size=(24, 24), view="front", up="y")


def test_a_rotated_and_stretched_grid(device):
    grid = grid_of(np.random.default_rng(3).integers(-6, 6, (80, 3)))
    matrix = np.array([[0.6, -1.6, 0], [0.8, 1.2, 0.1], [0, 0, -0.7]])
    grid.transform = Transform(matrix, np.linalg.inv(matrix), np.array([5.0, 6, 7]))
    assert_first_hits(grid, device, size=(70, 60))


def test_active_tiles_are_solid(device):
    """With its leaves switched off, all that is left of a fog sphere is its tiles."""
    grid = make_sphere(30, fog=True)
    grid.nodes("leaf")["mask"] = 0
    assert_first_hits(grid, device, size=(40, 36))


def test_root_and_upper_tiles_are_solid(shared, device):
    grid = read_grid(shared / "grids" / "float_all_tiles_long_name.nvdb")
    _, hits = march(grid, device, size=(200, 160))
    found = lookup(grid, hits.ijk[hits.depth < FAR])
    assert found.active.all()
    assert np.count_nonzero(found.depth == 3) > 100


@pytest.mark.parametrize("view", [None, "bottom", (-1, 1, -2)], ids=str)
def test_level_set_is_hit_where_it_is_zero(device, view):
    """Not at its band, three voxels out, nor at the faces of voxels."""
    centre = np.array([3.3, -2.1, 0.4])
    camera, hits = march(
        make_sphere(12, fog=False, center=centre), device, size=(48, 44), view=view
    )
    start, step = rays_of(camera)
    seen = hits.depth.ravel() < FAR
    surface = start[seen] + hits.depth.ravel()[seen, None] * step
    assert_allclose(np.linalg.norm(surface - centre, axis=1), 12, atol=0.07)
    miss = np.linalg.norm(np.cross(start - centre, step), axis=1) / np.linalg.norm(step)
    assert_array_equal(seen[abs(miss - 12) > 0.1], miss[abs(miss - 12) > 0.1] < 12)


def test_a_level_sets_cell_may_reach_into_a_tile(device):
    """Full leaves of -1 up to z = 7, in a background of 3, are zero a quarter of a voxel on."""
    grid = make_sphere(4, fog=False)
    leaves = grid.nodes("leaf")
    leaves["mask"], leaves["values"] = 2**64 - 1, -1
    camera, hits = march(grid, device, size=(21, 21), view="front", up="y")
    start, step = rays_of(camera)
    assert start[0, 2] + hits.depth[10, 10] * step[2] == pytest.approx(7.25, abs=1e-4)


def test_voxels_smaller_than_a_pixel_are_not_lost(device):
    voxels = np.random.default_rng(2).integers(-(2**17), 2**17, (6, 3))
    _, hits = march(grid_of(voxels, type="index"), device, size=(90, 70))
    assert sorted(hits.ijk[hits.depth < FAR].tolist()) == sorted(voxels.tolist())


def test_a_grid_too_wide_to_march_is_drawn_as_dots(device):
    voxels = [[-(2**31)] * 3, [0, 0, 0], [2**31 - 1] * 3]
    _, hits = march(grid_of(voxels, type="index"), device, size=(40, 40), view="front")
    assert sorted(hits.ijk[hits.depth < FAR].tolist()) == voxels
