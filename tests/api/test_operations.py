"""What the methods from grid to grid make of their arguments."""

import numpy as np
import pytest

import vdbtool
from tests import grids
from tests.helpers import stand_in
from vdbtool.errors import TooLargeError, UsageError


@pytest.fixture
def grid(device):
    return vdbtool.Grid(grids.own("index")).to(device)


def test_a_filter_takes_booleans_from_anywhere(grid):
    expected, even = grid.filter("i % 2 == 0"), grid.voxels()[:, 0] % 2 == 0
    assert 0 < expected.active_voxels < grid.active_voxels
    for given in (even, even.tolist(), np.repeat(even.tolist(), 2)[::2]):
        assert grid.filter(given).to_bytes() == expected.to_bytes()
    box = np.array([[-9, -9, -9], [20, 20, 20]])
    assert grid.filter(even, crop=box).to_bytes() == expected.filter(crop=box).to_bytes()


def test_combine_runs_where_its_own_grid_is(grid):
    on_host = grid.to("cpu").dilate()
    there, here = grid.combine(on_host, "change"), on_host.combine(grid, "difference")
    assert (there.device, here.device) == (grid.device, "cpu")
    assert (there.channels["change"] == 2).sum() == here.active_voxels > 0


def test_neighbors_are_rows(grid):
    faces = np.array([[-1, 0, 0], [0, -1, 0], [0, 0, -1], [0, 0, 1], [0, 1, 0], [1, 0, 0]])
    beside = (grid.to("cpu").voxels()[:, None] + faces).reshape(-1, 3)
    assert grid.neighbors(6).ravel().tolist() == grid.index(beside).tolist()


def test_export_and_render_take_a_filter(grid, tmp_path):
    tests = {"where": "count > 1", "crop": (-9, -9, 60, 60)}
    for method, name, options in (("export", "csv", {}), ("render", "png", {"size": 48})):
        getattr(grid, method)(a := tmp_path / f"a.{name}", **options, **tests)
        getattr(grid.filter(**tests), method)(b := tmp_path / f"b.{name}", **options)
        assert a.read_bytes() == b.read_bytes()


@pytest.mark.parametrize(
    "call",
    [
        lambda grid: grid.dilate(1.5),
        lambda grid: grid.erode(neighbors=8),
        lambda grid: grid.coarsen(0),
        lambda grid: grid.coarsen(channels=3),
        lambda grid: grid.refine("2"),
        lambda grid: grid.filter(),
        lambda grid: grid.filter(True),
        lambda grid: grid.filter([[True], []]),
        lambda grid: grid.filter(np.arange(grid.active_voxels)),
        lambda grid: grid.filter(np.ma.masked_all(grid.active_voxels, bool)),
        lambda grid: grid.combine("union", grid),
        lambda grid: grid.combine(grid, "xor"),
        lambda grid: grid.label(4),
        lambda grid: grid.neighbors(27),
    ],
)
def test_a_wrong_argument_is_a_usage_error(call):
    with pytest.raises(UsageError):
        call(vdbtool.Grid(grids.own("index")))


def test_running_out_of_memory_is_our_error():
    def allocate(size, zeroed):
        raise MemoryError

    grid = vdbtool.Grid(grids.own("index"))
    grid._backend = stand_in(grid._backend, "nodes", allocate=allocate)
    with pytest.raises(TooLargeError, match="cpu ran out of memory"):
        grid.dilate()
