"""``export`` as a real command."""

import io

import laspy
import numpy as np
import pytest
from plyfile import PlyData

import vdbtool


@pytest.fixture
def pair(tmp_path):
    vdbtool.build(np.array([(0.1, 0, 0), (2, 3, -4)]), 1, device="cpu").save(tmp_path / "a.nvdb")
    return tmp_path / "a.nvdb"


def test_build_and_export_make_a_downsampler(cli, samples, tmp_path):
    channels = "--channel", "position", "--channel", "color"
    grid = cli("build", samples / "survey.laz", "-s", 4, *channels, "-o", "-").stdout
    result = cli("export", "-", "-o", "thin.ply", stdin=grid)
    assert (result.returncode, result.stderr) == (0, b"")
    thin, xyz = (
        PlyData.read(tmp_path / "thin.ply")["vertex"],
        laspy.read(samples / "survey.laz").xyz,
    )
    voxels = np.floor(xyz / 4 + 0.5)
    first = (voxels == [thin[axis][0] for axis in "ijk"]).all(axis=1)
    assert len(thin) == len(np.unique(voxels @ (1, 1e-3, 1e6)))
    assert [thin[axis][0] for axis in "xyz"] == pytest.approx(xyz[first].mean(axis=0), abs=1e-6)
    assert "red" in thin


def test_stdout_is_csv(cli, pair):
    assert cli("export", pair).stdout == b"x,y,z\n2,3,-4\n0.1,0,0\n"


@pytest.mark.parametrize(
    ("format", "read"),
    [("laz", lambda file: laspy.read(file).xyz), ("npz", lambda file: np.load(file)["xyz"])],
)
def test_formats_that_seek_go_down_a_pipe(cli, pair, format, read):
    xyz = read(io.BytesIO(cli("export", pair, "--format", format).stdout))
    assert np.allclose(xyz, [(2, 3, -4), (0.1, 0, 0)])


def test_one_grid_is_picked_from_several(cli, shared, tmp_path):
    several = shared / "grids" / "multi_grid.nvdb"
    refusal = cli("export", several, "-o", "one.nvdb")
    assert refusal.returncode == 2
    name = refusal.stderr.decode().split("'")[3]
    assert cli("export", several, "-o", "one.nvdb", "--grid", name, "--checksum").returncode == 0
    assert vdbtool.load(tmp_path / "one.nvdb").type == "int32"


def test_a_format_of_triangles_names_the_command_for_it(cli_here, pair):
    done = cli_here("export", pair, "-o", "a.GLB")
    assert done.returncode == 2 and b"use vdbtool mesh" in done.stderr


def test_the_input_is_not_overwritten(cli, pair):
    before = pair.read_bytes()
    result = cli("export", pair, "-o", pair, "--codec", "zip")
    assert result.returncode == 2
    assert b"also an input" in result.stderr
    assert pair.read_bytes() == before


@pytest.mark.parametrize("test", [("--where", "k < 0"), ("--crop", "1,3,2,3")])
def test_only_the_points_of_the_chosen_voxels_are_written(cli_here, pair, tmp_path, test):
    assert cli_here("export", pair, *test, "-o", "a.csv").returncode == 0
    assert np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1).tolist() == [2, 3, -4]
