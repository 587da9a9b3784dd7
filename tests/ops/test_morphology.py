import numpy as np
import pytest
from scipy import ndimage

import vdbtool
from tests import grids
from tests.ops import dense
from vdbtool.errors import TooLargeError, VdbtoolError
from vdbtool.grid.access import Depth
from vdbtool.ops.morphology import dilate, erode
from vdbtool.ops.sphere import make_sphere

each_neighborhood = pytest.mark.parametrize("neighbors", [6, 18, 26])


@each_neighborhood
@pytest.mark.parametrize(("seed", "steps"), [(0, 1), (1, 2), (2, 5), (3, 0)])
@pytest.mark.parametrize("tiles", [False, True])
def test_both_agree_with_scipy(backend, neighbors, seed, steps, tiles):
    blobs = dense.blobs(seed, dense.CENTRES[seed % 3], share=0.5, tiles=tiles)
    kind, channel = ("float", None) if seed == 1 else ("index", "v")
    grid, active = dense.grid_of(blobs, kind), np.pad(blobs.active, steps)
    for operation, plain in ((dilate, ndimage.binary_dilation), (erode, ndimage.binary_erosion)):
        expected = plain(active, dense.structure(neighbors), steps) if steps else active
        found = dense.on_both(backend, lambda b, op=operation: op(grid, b, steps, neighbors))
        dense.assert_is(found, blobs.corner - steps, expected, np.pad(blobs.values, steps), channel)


@pytest.mark.parametrize(("neighbors", "steps"), [(6, 51), (18, 43), (26, 41)])
def test_many_steps_leap_and_leave_no_holes(backend, neighbors, steps):
    seeds = np.array([[0, 0, 0], [5, -3, 6]])
    found = dense.on_both(backend, lambda b: dilate(grids.build(seeds), b, steps, neighbors))
    axis = np.arange(-steps - 8, steps + 8, dtype=np.int16)
    expected = False
    for seed in seeds.tolist():
        i, j, k = (abs(along - c) for along, c in zip(np.ix_(axis, axis, axis), seed, strict=True))
        near = np.maximum(np.maximum(i, j), k) <= steps
        expected |= near & (i + j + k <= steps * {6: 1, 18: 2, 26: 3}[neighbors])
    voxels = vdbtool.Grid(found).to("cpu").voxels()
    assert len(voxels) == expected.sum() and expected[tuple((voxels + steps + 8).T)].all()


def test_an_upper_tile_stays_a_tile_where_it_can(backend):
    grid = dense.one_tile(Depth.UPPER, (-128, 0, 4096), 7, "float")
    grown, shrunk = (
        dense.on_both(backend, lambda b, op=op: op(grid, b, 3)) for op in (dilate, erode)
    )
    assert grown.header["tile_counts"].tolist() == [0, 1, 0]
    assert shrunk.header["tile_counts"].tolist() == [14**3, 0, 0]
    assert (grown.header["active_voxels"], shrunk.header["active_voxels"]) == (134**3, 122**3)
    active, values = dense.window(shrunk, (-130, 60, 4150), (132, 1, 1))
    assert np.flatnonzero(active).tolist() == [*range(5, 127)] and (values[active] == 7).all()
    assert erode(grid, backend, 10**12).header["active_voxels"] == 0


@pytest.mark.parametrize("steps", [1, 3])
def test_nothing_beyond_int32_is_active(backend, steps):
    corner = np.array([-(2**31), 2**31 - 8, 0])
    block = np.indices((8, 8, 8)).reshape(3, -1).T + corner
    for grid in (grids.build(block, type="index"), dense.one_tile(Depth.LOWER, corner, 7)):
        found = dense.on_both(backend, lambda b, grid=grid: erode(grid, b, steps, 6))
        dense.assert_is(found, corner, np.pad(np.ones((8 - 2 * steps,) * 3, bool), steps))


def test_fog_grows_by_zeros_and_keeps_its_inside(backend):
    fog = make_sphere(40, fog=True)
    grown = dense.on_both(backend, lambda b: dilate(fog, b))
    active, values = dense.window(fog, (-45, -45, -1), (90, 90, 3))
    wider, found = (plane[..., 1] for plane in dense.window(grown, (-45, -45, -1), (90, 90, 3)))
    assert np.array_equal(wider, ndimage.binary_dilation(active, dense.structure(26))[..., 1])
    assert np.array_equal(found[wider], np.where(active, values, 0)[..., 1][wider])
    assert (grown.header["tile_counts"] == fog.header["tile_counts"]).all()
    assert (grown.root["background"], grown.grid_class) == (3, fog.grid_class)


@pytest.mark.filterwarnings("ignore:.*left out")
def test_every_type_of_grid_keeps_its_values(shared, backend):
    for grid, answers in dense.small_references(shared):
        if grid.grid_class.name == "LEVEL_SET" or grid.header["tile_counts"][2]:
            continue
        eroded = erode(grid, backend)
        dense.assert_valid(eroded)
        before, same = vdbtool.Grid(grid), vdbtool.Grid(dilate(grid, backend, 0)).to("cpu")
        assert (same.name, same.active_voxels) == (before.name, before.active_voxels), answers[
            "name"
        ]
        rows = same.index(before.voxels())
        for name, values in before.channels.items():
            assert np.array_equal(same.channels[name][rows], values), answers["name"]


def test_limits_are_errors(backend):
    edge = grids.build([[2**31 - 3, 0, 0]], type="index")
    assert dilate(edge, backend, 2).header["active_voxels"] == 125
    with pytest.raises(VdbtoolError, match="reach i = 2,147,483,648"):
        dilate(edge, backend, 3)
    with pytest.raises(TooLargeError, match=r"at least [\d,.]+ [TP]B, and .* take fewer steps"):
        dilate(grids.own("index"), backend, 100_000)
    for operation in (dilate, erode):
        with pytest.raises(VdbtoolError, match="level set's values are distances"):
            operation(make_sphere(5, fog=False), backend)
