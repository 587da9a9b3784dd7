import numpy as np
import pytest

import vdbtool
from tests import grids
from tests.ops.dense import (
    CENTRES,
    assert_valid,
    blobs,
    grid_of,
    on_both,
    one_tile,
    places_of,
    small_references,
    window,
)
from vdbtool.arrays import to_host
from vdbtool.errors import TooLargeError, VdbtoolError
from vdbtool.grid.access import Depth
from vdbtool.grid.transform import Transform
from vdbtool.kernels.device import CPU
from vdbtool.ops.coarsen import coarsen
from vdbtool.ops.fields import pack_field, unpack_field
from vdbtool.ops.refine import refine


@pytest.mark.parametrize(("factor", "tiles"), [(1, True), (2, False), (2, True), (3, True)])
def test_each_child_copies_its_parent(backend, factor, tiles):
    dense = blobs(factor, CENTRES[factor % 3], share=0.1, tiles=tiles)
    grid = grid_of(dense, "float")
    fine = on_both(backend, lambda b: refine(grid, b, factor))
    assert_valid(fine)
    ijk = np.argwhere(dense.active[14:26]).repeat(factor**3, axis=0) + np.array([14, 0, 0])
    within = np.resize(np.argwhere(np.ones((factor,) * 3)), ijk.shape)
    found = vdbtool.Grid(fine).to("cpu").probe((ijk + dense.corner) * factor + within)
    assert found.active.all() and np.array_equal(found.value, dense.values[tuple(ijk.T)])
    assert fine.header["active_voxels"] == dense.active.sum() * factor**3
    assert np.array_equal(fine.header["tile_counts"], grid.header["tile_counts"] * factor**3)


@pytest.mark.parametrize(
    ("dtype", "width"), [("u1", 5), ("i2", 1), ("f4", 3), ("f8", 1), ("f4", 8)]
)
def test_rows_of_any_size_are_copied(backend, width, dtype):
    grid = grids.build(grids.cloud()[0][::10], type="index")
    rows = np.random.default_rng(0).integers(0, 256, (int(grid.header["active_voxels"]), width))
    coarse = vdbtool.Grid(grid).with_channel("f", rows.astype(dtype))
    fine = vdbtool.Grid(on_both(backend, lambda b: refine(coarse._buffer, b))).to("cpu")
    assert fine.active_voxels == 8 * len(rows)
    assert np.array_equal(
        fine.channels["f"], coarse.channels["f"][coarse.index(fine.voxels() // 2)]
    )


@pytest.mark.filterwarnings("ignore:.*left out")
def test_coarsening_gives_every_type_of_grid_back(shared, backend):
    for grid, answers in small_references(shared):
        if grid.grid_class.name == "LEVEL_SET" or answers["name"] == "extreme":
            continue
        fine = refine(grid, backend)
        same = refine(grid, CPU, 1)
        names = [column.array.name for column in unpack_field(grid, CPU).columns]
        back = on_both(
            backend, lambda b, g=fine, n=names: coarsen(g, b, 2, ["count:max"] * ("count" in n))
        )
        assert_valid(back)
        assert fine.header["active_voxels"] == 8 * grid.header["active_voxels"], answers["name"]
        old, new = (unpack_field(each, CPU) for each in (same, back))
        assert old.info[:3] == new.info[:3]
        assert np.array_equal(places_of(old.region), places_of(new.region)), answers["name"]
        for before, after in zip(old.columns, new.columns, strict=True):
            np.testing.assert_allclose(after.rows, before.rows, rtol=1e-15, err_msg=answers["name"])


@pytest.mark.parametrize("factor", [2, 3])
def test_cells_nest_in_a_rotated_grid(factor):
    matrix = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0, 0, 1]]) * [0.75, 1.5, 3]
    field = unpack_field(grids.own("index"), CPU)
    transform = Transform(matrix, np.linalg.inv(matrix), np.array([100.0, -200, 300]))
    grid = pack_field(field._replace(info=field.info._replace(transform=transform)), CPU)
    fine, corners = refine(grid, CPU, factor), np.array([[0, 0, 0], [5, -7, 11]])
    assert_valid(fine)
    found = fine.transform.to_world(corners * factor - 0.5)
    np.testing.assert_allclose(found, transform.to_world(corners - 0.5), rtol=1e-14)
    assert coarsen(fine, CPU, factor).transform.describe() == transform.describe()
    assert "points" in grid.notes and "points" not in fine.notes


def test_a_large_factor_costs_what_the_result_needs(backend):
    factor = 100
    ijk = np.array([[-(2**31 // factor), 0, 7], [0, -1, 2**31 // factor - 1]])
    fine = on_both(backend, lambda b: refine(grids.build(ijk, type="index"), b, factor))
    assert fine.header["active_voxels"] == 2 * factor**3
    assert np.array_equal(vdbtool.Grid(coarsen(fine, backend, factor)).to("cpu").voxels(), ijk)


def test_tiles_give_the_largest_tiles_that_fit(backend):
    grid = one_tile(Depth.LOWER, (-8, 0, 0), 5)
    fine = on_both(backend, lambda b: refine(grid, b, 17))
    assert (fine.counts.leaf, fine.header["tile_counts"].tolist()) == (0, [17**3 - 16**3, 1, 0])
    assert window(fine, (-137, 0, 0), (138, 1, 1), "v")[1].ravel().tolist() == [0, *[5] * 136, 0]
    assert to_host(coarsen(fine, backend, 17).data).tobytes() == grid.data.tobytes()


def test_limits_are_errors(backend):
    edge = grids.build([[2**30 - 1, -(2**30), 0]], type="index")
    assert refine(edge, backend).header["active_voxels"] == 8
    with pytest.raises(VdbtoolError, match="reach i = 3,221,225,471"):
        refine(edge, backend, 3)
    for grid in (grids.own("index"), one_tile(Depth.ROOT, (0, 0, 0), 1)):
        with pytest.raises(TooLargeError, match=r"at least [\d,.]+ [TPE]B, and .* smaller factor"):
            refine(grid, backend, 100_000)
