from itertools import product

import numpy as np
import pytest

import vdbtool
from tests import grids
from tests.ops import dense
from vdbtool.arrays import to_host
from vdbtool.errors import TooLargeError, UsageError
from vdbtool.ops.adjacency import neighbor_rows


def assert_lists_neighbors(grid, backend, neighbors):
    voxels = vdbtool.Grid(grid).voxels().tolist()
    row_of = {tuple(voxel): row for row, voxel in enumerate(voxels)}
    axes = {6: 1, 18: 2, 26: 3}[neighbors]
    offsets = [o for o in product((-1, 0, 1), repeat=3) if 0 < np.count_nonzero(o) <= axes]
    expected = [
        [row_of.get((i + x, j + y, k + z), -1) for x, y, z in offsets] for i, j, k in voxels
    ]
    rows = to_host(neighbor_rows(grid, backend, neighbors))
    assert (rows.dtype, rows.shape) == (np.int64, (len(voxels), neighbors))
    assert rows.tolist() == expected


@pytest.mark.parametrize(("seed", "neighbors"), [(0, 26), (1, 18), (2, 6)])
def test_rows_are_those_of_voxels_and_tiles_have_none(backend, seed, neighbors):
    scene = dense.blobs(seed, dense.CENTRES[seed], share=0.05, tiles=seed > 0)
    assert_lists_neighbors(dense.grid_of(scene), backend, neighbors)


def test_rows_follow_a_root_table_in_another_order(backend):
    grid = grids.with_root_reversed(grids.build(np.indices((4, 4, 4)).reshape(3, -1).T - 2))
    assert_lists_neighbors(grid, backend, 26)


@pytest.mark.parametrize("count", [0, 4])
@pytest.mark.filterwarnings("ignore:no points")
def test_nothing_wraps_at_the_ends_of_int32(backend, count):
    ends = np.array([[2**31 - 1] * 3, [-(2**31)] * 3, [2**31 - 2] * 3, [-(2**31), 2**31 - 1, 0]])
    assert_lists_neighbors(grids.build(ends[:count], type="index"), backend, 26)


def test_refusals(backend, monkeypatch):
    with pytest.raises(UsageError, match="6, 18 or 26"):
        neighbor_rows(grids.own("index"), backend, 8)
    monkeypatch.setattr(backend, "has_room", lambda size: False)
    with pytest.raises(TooLargeError, match=r"rows would take [\d.]+ [kK]i?B"):
        neighbor_rows(grids.own("index"), backend)
