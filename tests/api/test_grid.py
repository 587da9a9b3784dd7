"""What a ``Grid`` says of itself, its rows, and the files that it writes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vdbtool
from tests.helpers import scattered, voxel_runs
from vdbtool.arrays import on_gpu, to_host
from vdbtool.grid.buffer import GridBuffer

XYZ = scattered(400)
HEAT = np.arange(400, dtype="u2")


def built(device, **options):
    return vdbtool.build(XYZ, 4, attributes={"heat": HEAT}, device=device, **options)


def assert_rows_follow_voxels(grid):
    ijk = to_host(grid.voxels())
    rows = {voxel: row for row, voxel in enumerate(zip(*ijk.T.tolist(), strict=True))}
    near = np.vstack([ijk[:: len(ijk) // 500 + 1] ^ flip for flip in (0, 1, 8, 128)] + [[[0] * 3]])
    assert grid.index(near).tolist() == [rows.get(tuple(voxel), -1) for voxel in near.tolist()]
    found = grid.probe(ijk)
    for name, values in grid.channels.items():
        assert_array_equal(to_host(values), found.channels.get(name, found.value))


def test_placement(device):
    grid = vdbtool.build(vdbtool.PointCloud(XYZ, crs=32610), 0.3, origin=(1, 2, 3), device=device)
    assert (grid.voxel_size, grid.origin, grid.crs) == ((0.3, 0.3, 0.3), (1, 2, 3), "EPSG:32610")
    assert built(device).crs is None
    assert vdbtool.build(XYZ, [1, 2, 0.1], device=device).voxel_size == (1, 2, 0.1)


def test_raster(backend, device):
    xyz, heat = [[0, 0, 1], [0, 0, 5], [1, 1, 2]], [7, 3, 9]
    grid = vdbtool.build(xyz, 1, attributes={"heat": heat}, channels="heat", device=device)
    assert on_gpu(grid.raster()) == backend.is_gpu
    assert_array_equal(to_host(grid.raster()), [[np.nan, 2], [5, np.nan]])
    assert_array_equal(to_host(grid.raster("heat", "top")), [[np.nan, 9], [3, np.nan]])


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (dict(type="points"), ["count"]),
        (dict(type="index"), []),
        (dict(type="float", channels="heat:max"), ["heat"]),
        (dict(channels=["count", "heat:max", "wide=x,y,z,heat"]), ["count", "heat", "wide"]),
    ],
)
def test_rows_of_our_own_grids(backend, device, tmp_path, options, names):
    built(device, **options).save(tmp_path / "a.nvdb")
    runs = voxel_runs(XYZ, 4).values()
    expected = {"count": [len(run) for run in runs], "heat": [max(run) for run in runs]}
    for grid in (built(device, **options), vdbtool.load(tmp_path / "a.nvdb", device=device)):
        assert list(grid.channels) == names
        for name in expected.keys() & names:
            assert on_gpu(grid.channels[name]) == backend.is_gpu
            assert grid.channels[name].tolist() == expected[name]
        rows = grid.index(XYZ, world=True)
        assert rows.dtype == np.int64
        assert [np.flatnonzero(rows == row).tolist() for row in range(len(runs))] == [
            *map(list, runs)
        ]
        assert_rows_follow_voxels(grid)


@pytest.mark.parametrize(
    "name",
    """onindex_sidecar.nvdb index_sidecar.nvdb onindex_plain.nvdb gpu_onindex.nvdb.gz fpn.nvdb
    gpu_points_id.nvdb.gz float_fog_zip.nvdb float_extreme_coords.nvdb
    float_all_tiles_long_name.nvdb vec3f.nvdb rgba8.nvdb mask.nvdb empty.nvdb""".split(),
)
def test_rows_of_other_writers_grids(shared, device, name):
    assert_rows_follow_voxels(vdbtool.load(shared / "grids" / name, device=device))


def test_fvdb_s_features_are_a_channel(shared, device):
    grid = vdbtool.load(shared / "clouds" / "awkward" / "fvdb_tensor.nvdb.gz", device=device)
    assert len(grid.channels["features"]) == grid.active_voxels
    assert_rows_follow_voxels(grid)


def test_rows_follow_a_root_that_is_in_another_order(device):
    xyz = [[-5000, 0, 0], [0, 0, 0], [0, 0, 1], [5000, 0, 0]]
    ordered = vdbtool.build(xyz, 1, channels="x:first", device="cpu")
    buffer = GridBuffer(ordered._buffer.data.copy())
    buffer.root_table[:] = buffer.root_table[::-1].copy()
    grid = vdbtool.Grid(buffer).to(device)
    assert grid.index(xyz).tolist() == [3, 1, 2, 0]
    assert grid.channels["x"].tolist() == [5000, 0, 0, -5000]


def test_a_voxel_of_an_active_tile_has_no_row(shared, device):
    grid = vdbtool.load(shared / "grids" / "onindex_sidecar.nvdb", device=device)
    box = np.array(grid.stats()["index_bbox"])
    ijk = np.random.default_rng(0).integers(*box.reshape(2, 3), (5000, 3))
    found = grid.probe(ijk)
    in_tiles = ijk[found.active & (found.level > 0)]
    assert set(grid.index(in_tiles).tolist()) == {-1}


def test_a_position_that_has_no_voxel_has_no_row(device):
    grid, xyz = built(device), [[np.nan, 0, 0], [0, np.inf, 0], [0, 0, 1e30]]
    assert grid.index(xyz, world=True).tolist() == [-1] * 3
    assert grid.probe(xyz[:2], world=True).active.tolist() == [False] * 2


def test_a_grid_is_not_changed_through_its_channels(device):
    grid = built(device, channels=["count", "heat:max"])
    before = grid.to_bytes()
    for rows in grid.channels.values():
        rows[...] = 0
    assert grid.to_bytes() == before
    assert grid.channels["count"].sum() == len(XYZ)
    assert grid.channels["heat"].dtype == HEAT.dtype
    assert "count" in grid.channels and grid.channels.get("cold") is None


@pytest.mark.parametrize("options", [{}, {"codec": "zip", "checksum": True}])
def test_to_bytes_is_the_file(device, tmp_path, options):
    built(device).save(tmp_path / "a.nvdb", **options)
    assert built(device).to_bytes(**options) == (tmp_path / "a.nvdb").read_bytes()


@pytest.mark.parametrize(
    ("method", "name", "options", "flags"),
    [
        ("export", "a.ply", {}, ""),
        ("export", "a.nvdb", dict(codec="zip", checksum=True), "--codec zip --checksum"),
        ("render", "a.png", dict(size=64, legend=False), "--size 64 --no-legend"),
        ("export", "a", dict(format="csv", what="points"), "--format csv --what points"),
        (
            "render",
            "a.png",
            dict(size=(96, 64), view=np.array([1, 2, 3]), color="heat", range=(0, 9), zoom=2),
            "--size 96x64 --view 1,2,3 --color heat --range 0,9 --zoom 2",
        ),
        ("render", "a.png", dict(size=64, perspective=True), "--size 64 --perspective"),
        (
            "render",
            "a.png",
            dict(size=64, eye=np.array([-9, 2, 30]), look_at=[1, 0, 0], fov=80),
            "--size 64 --eye -9,2,30 --look-at 1,0,0 --fov 80",
        ),
    ],
)
def test_files_are_those_of_the_commands(cli_here, device, tmp_path, method, name, options, flags):
    grid = built(device)
    getattr(grid, method)(tmp_path / name, **options)
    grid.save(tmp_path / "grid.nvdb")
    assert cli_here(method, "grid.nvdb", "-o", f"their-{name}", *flags.split()).returncode == 0
    assert (tmp_path / name).read_bytes() == (tmp_path / f"their-{name}").read_bytes()
