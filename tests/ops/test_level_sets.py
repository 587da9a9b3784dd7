"""CSG against minima and maxima of what lookups find in the two level sets."""

from functools import cache

import numpy as np
import pytest

from tests import grids
from tests.ops import dense
from vdbtool.errors import VdbtoolError, VdbtoolWarning
from vdbtool.grid.access import Depth
from vdbtool.grid.layout import GridClass, GridType
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import GridInfo, Leaves, Tiles, Volume
from vdbtool.kernels.device import CPU
from vdbtool.ops.combine import combine
from vdbtool.ops.pack import pack
from vdbtool.ops.sphere import make_sphere

PLAIN = {
    "union": np.minimum,
    "intersection": np.maximum,
    "difference": lambda a, b: np.maximum(a, -b),
}
BOX = (-28, -28, -28), (72, 60, 60)
each_operation = pytest.mark.parametrize("operation", PLAIN)


@cache
def sphere(radius, center=(0, 0, 0), half_width=3, fog=False):
    return make_sphere(radius, fog=fog, center=center, half_width=half_width)


@cache
def in_box(grid):
    return dense.window(grid, *BOX)


def one_leaf(values, kind=GridType.FLOAT, background=3, tiles=None):
    """A level set whose first voxels are active and hold ``values``."""
    dtype = {GridType.HALF: "f2", GridType.FLOAT: "f4", GridType.DOUBLE: "f8"}[kind]
    background = np.array(background, dtype)
    info = GridInfo(kind, GridClass.LEVEL_SET, "a", Transform.aligned(1.0), background.tobytes())
    masks, held = np.zeros((1, 8), "u8"), np.full((1, 512), background)
    masks[0, 0], held[0, : len(values)] = 2 ** len(values) - 1, values
    leaves = Leaves(np.zeros((1, 3), "i4"), masks, *CPU.walk.bit_starts(masks))
    return pack(Volume(info, leaves, held, tiles=tiles or {}), CPU)


def combined(operation, first, second, backend):
    found = dense.on_both(backend, lambda on: combine(operation, first, second, on))
    dense.assert_valid(found)
    return found


@pytest.mark.parametrize(
    ("operation", "widths"),
    [*zip([*PLAIN] * 2, [(3, 3), (2, 5), (5, 2), (2, 5), (3, 3), (2, 5)], strict=True)],
)
def test_two_spheres(backend, operation, widths):
    pair = sphere(22.5, (0, 0, 0), widths[0]), sphere(19, (17.3, 2, -1), widths[1])
    found, band = combined(operation, *pair, backend), min(widths)
    expected = PLAIN[operation](*(in_box(grid)[1] for grid in pair)).clip(-band, band)
    active, values = dense.window(found, *BOX)
    assert np.array_equal(values, expected) and np.array_equal(active, abs(expected) < band)
    assert found.header["active_voxels"] == active.sum()
    assert (found.grid_class, found.root["background"]) == (GridClass.LEVEL_SET, band)


def test_a_band_that_is_swallowed_leaves_no_leaves(backend):
    large, small = sphere(30), sphere(8, (3, 0, 0))
    assert combined("union", small, large, backend).counts == large.counts
    assert combined("intersection", large, small, backend).counts == small.counts
    assert combined("difference", small, large, backend).counts == (0, 0, 0)


@each_operation
def test_a_root_tile_that_is_inside(backend, operation):
    inside = Tiles(np.int32([[4096, 0, 0]]), np.array([False]), np.float32([-3]))
    pair = one_leaf([1], tiles={Depth.ROOT: inside}), sphere(6, (4096, 128, 128))
    found = combined(operation, *pair, backend)
    assert found.counts.leaf <= pair[1].counts.leaf + 1
    for box in (((4084, 116, 116), (24,) * 3), ((8190, 4094, 0), (4,) * 3)):
        expected = PLAIN[operation](*(dense.window(grid, *box)[1] for grid in pair))
        assert np.array_equal(dense.window(found, *box)[1], expected)


@pytest.mark.parametrize("kind", [GridType.FLOAT, GridType.DOUBLE])
def test_denormals_and_zeros_keep_their_order_and_nan_is_outside(backend, kind):
    tiny, nan = float(np.float32(1e-44)), np.nan
    a, b = one_leaf([tiny, -tiny, 0.0, -nan, nan]), one_leaf([2 * tiny, 0.0, -0.0, 1, nan], kind)
    expected = {
        "union": [tiny, -tiny, -0.0, 1, nan],
        "intersection": [2 * tiny, 0.0, 0.0, nan, nan],
        "difference": [tiny, -0.0, 0.0, nan, nan],
    }
    for operation, values in expected.items():
        _, found = dense.window(combined(operation, a, b, backend), (0, 0, 0), (1, 1, 5))
        assert found.tobytes() == np.array(values, b.value_dtype).tobytes()


def test_halves(backend):
    a, b = one_leaf([1, -2], GridType.HALF), one_leaf([-0.5, 0.25], GridType.HALF)
    found = combined("difference", a, b, backend)
    assert dense.window(found, (0, 0, 0), (1, 1, 3))[1].ravel().tolist() == [1, -0.25, 3]


@pytest.mark.parametrize("operation", ["intersection", "difference"])
def test_another_kind_of_grid_takes_voxels_and_leaves_signs(backend, operation):
    surface, fog = sphere(22.5, (0, 0, 0), 3), sphere(24, (17, 2, -1), fog=True)
    (band, values), (within, _) = in_box(surface), in_box(fog)
    active, found = dense.window(combined(operation, surface, fog, backend), *BOX)
    assert np.array_equal(active, band & (within == (operation == "intersection")))
    assert np.array_equal(found, np.where(active, values, np.where(values < 0, -3, 3)))


def test_a_union_with_another_kind_of_grid_is_no_level_set(backend):
    surface, middle = sphere(9), grids.build([[0, 0, 0]], type="index")
    found = combined("union", surface, middle, backend)
    assert (found.grid_type, [a.name for a in found.channels]) == (GridType.INDEX, ["value"])
    with pytest.warns(VdbtoolWarning, match="so only its band counts"):
        assert combine("intersection", middle, surface, backend).header["active_voxels"] == 0


def test_a_background_that_is_not_outside_is_refused(backend):
    with pytest.raises(VdbtoolError, match="background must be positive, and is -3"):
        combine("union", one_leaf([1]), one_leaf([1], background=-3), backend)


def test_a_result_keeps_an_odd_name_and_states_no_count_of_points(backend):
    built = grids.build([[0, 0, 0]], type="level-set")
    built = built.renamed("caf\udce9")  # as --name gives bytes that are not UTF-8
    for other in (built, grids.build([[2, 0, 0]], type="index")):
        found = combined("intersection", built, other, backend)
        assert found.header["name"] == b"caf\xe9" and "points" not in found.notes
