"""``recenter`` and ``up``: in each format, positions, normals and other vectors move together."""

import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import vdbtool
from tests.render.scenes import grid_of
from vdbtool.errors import UsageError

CENTER = np.array([500_002, 6_000_010, 103])
XYZ = CENTER + np.array([(-2.25, -10, -3), (2, 10.25, 3)])
VECTORS = np.float32([(1, 0, 2), (3, 1e-45, -4)])
ATTRIBUTES = {"normal": VECTORS, "flow": VECTORS * 2, "color": np.float32([(0, 0.5, 1)] * 2)}
CHANNELS = [f"{name}:first" for name in ("position", *ATTRIBUTES)]
BOTH = {"recenter": True, "up": "y"}


def turned(rows):
    return rows[:, [0, 2, 1]] * (1, 1, -1)


@pytest.mark.parametrize("options", [{}, {"channels": CHANNELS}], ids=["points", "channels"])
@pytest.mark.parametrize(("recenter", "up"), [(True, None), (None, "y"), (True, "y")])
def test_a_table_moves(exported, options, recenter, up):
    grid, turn = grid_of(XYZ, attributes=ATTRIBUTES, **options), turned if up else np.asarray
    found = np.load(exported(grid, "npz", recenter=recenter, up=up))
    assert_array_equal(found["xyz"], turn(XYZ - CENTER * bool(recenter)))
    assert_array_equal(found["normal"], turn(VECTORS))
    assert_array_equal(found["flow"], turn(VECTORS * 2))
    assert_array_equal(found["color"], ATTRIBUTES["color"])
    assert not np.signbit(found["normal"][0]).any()


def test_volumes_move_with_their_channels(exported):
    path = exported(grid_of(XYZ, attributes=ATTRIBUTES, channels=CHANNELS), "vdb", **BOTH)
    centres = turned(np.rint(XYZ) - CENTER)
    expected = {"position": turned(XYZ - CENTER), "normal": turned(VECTORS)}
    for name, rows in (expected | {"color": ATTRIBUTES["color"]}).items():
        grid = vdbtool.load(path, grid=name, device="cpu")
        assert_array_equal(grid.probe(centres, world=True).value, rows)


def test_openvdb_points_move(exported):
    path = exported(grid_of(XYZ, attributes=ATTRIBUTES), "vdb", what="points", **BOTH)
    found = vdbtool.read_points(path)
    assert_array_equal(found.xyz, turned(XYZ - CENTER))
    assert_array_equal(found.attributes["normal"], turned(VECTORS))


def test_a_spread_is_neither_moved_nor_negated(exported):
    grid = grid_of([(9, 9, 9), (9.25, 9.125, 9)], channels="spread=position:std")
    assert_allclose(np.load(exported(grid, "npz", **BOTH))["spread"], [(0.125, 0, 0.0625)])


@pytest.mark.filterwarnings("ignore::vdbtool.VdbtoolWarning")
def test_a_moved_survey_has_no_coordinate_system(samples, tmp_path):
    cloud = vdbtool.read_points(samples / "survey.laz")
    grid = vdbtool.build(cloud, 4, device="cpu")
    center = grid.export(tmp_path / "a.las", recenter=True)
    las = laspy.read(tmp_path / "a.las")
    assert_allclose(
        np.sort(las.xyz + center, axis=0), np.sort(cloud.xyz, axis=0), rtol=0, atol=1e-6
    )
    assert abs(las.header.mins + las.header.maxs).max() < 8
    grid.export(tmp_path / "a.vdb", up="y", half=True, name="ground")
    assert grid.crs and las.header.parse_crs() is None
    assert vdbtool.load(tmp_path / "a.vdb", grid="ground", device="cpu").crs is None


def test_the_command_says_how_far(cli_here, tmp_path):
    vdbtool.Grid(grid_of(XYZ, attributes={"normal": VECTORS[:, ::-1].round()})).save(
        tmp_path / "a.nvdb"
    )
    done = cli_here("export", "a.nvdb", "--recenter", "--up", "y")
    assert done.stdout.splitlines()[1] == b"-2.25,-3,10,2,1,0"
    assert b"moved by -500002,-6000010,-103, then turned" in done.stderr
    assert b"'normal'" in done.stderr


def test_nvdb_is_not_moved(exported):
    with pytest.raises(UsageError, match="not for nvdb"):
        exported(grid_of(XYZ), "nvdb", recenter=True)
