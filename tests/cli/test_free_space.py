"""``build --free-space``: each file's sensor, and what the other commands make of the map."""

import json

import numpy as np
import pytest

import vdbtool
from tests.formats.clouds import files
from tests.formats.clouds.test_scans import write_e57
from tests.helpers import write_ply, xyz_columns

POSE = np.array([[0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1.0]])
POINT = np.array([[2.0, 0, 0]])
SEEN_FROM_ZERO = {(0, 0, 0): (0, 1), (1, 0, 0): (0, 1), (2, 0, 0): (1, 0)}
SEEN_FROM_POSE = {(10, 20, 30): (0, 1), (10, 21, 30): (0, 1), (10, 22, 30): (1, 0)}


@pytest.fixture
def build(cli_here, device):
    def run(*arguments, output="map.nvdb"):
        done = cli_here("build", "--free-space", "--device", device, "-o", output, *arguments)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def room(samples):
    return samples / "room", "--poses", samples / "room/poses.txt", "-s", "0.2"


def table(path="map.nvdb"):
    grid = vdbtool.load(path)
    counts = zip(*(grid.channels[name].tolist() for name in ("count", "passes")), strict=True)
    return dict(zip(map(tuple, grid.voxels().tolist()), counts, strict=True))


def test_each_file_has_its_own_sensor(build, tmp_path):
    write_ply(tmp_path / "a.ply", xyz_columns(POINT))
    (tmp_path / "b.xyz").write_text("2 0 0\n")
    np.savetxt("poses.txt", [np.eye(4).ravel(), POSE.ravel()])
    build("a.ply", "b.xyz", "--poses", "poses.txt", "-s", 1)
    assert table() == SEEN_FROM_ZERO | SEEN_FROM_POSE


@pytest.mark.parametrize("kind", ["ptx", "e57"])
def test_each_scan_of_a_file_has_its_own(build, tmp_path, kind):
    if kind == "ptx":
        (tmp_path / "a.ptx").write_bytes(files.ptx(POINT) + files.ptx(POINT, POSE))
    else:
        scan = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), POINT.T.copy(), strict=True))
        pose = {"rotation": np.array([1, 0, 0, 1]) / 2**0.5, "translation": POSE[:3, 3]}
        write_e57(tmp_path / "a.e57", [(scan, {}), (scan, pose)])
    build(f"a.{kind}", "-s", 1, "--transform", "1,0,0,0,0,1,0,0,0,0,1,-7")
    both = SEEN_FROM_ZERO | SEEN_FROM_POSE
    assert table() == {(i, j, k - 7): counts for (i, j, k), counts in both.items()}
    with pytest.raises(vdbtool.VdbtoolError, match="sensor is not at 0,0,0"):
        vdbtool.build(vdbtool.read_points(f"a.{kind}"), 1, free_space=True)


def test_a_ptx_scan_that_is_registered_already_states_its_scanner(build, tmp_path):
    lines = files.ptx(np.array([[10.0, 22, 30]])).splitlines()
    lines[2] = b"10 20 30"
    (tmp_path / "a.ptx").write_bytes(b"\n".join(lines) + b"\n")
    build("a.ptx", "-s", 1)
    assert table() == SEEN_FROM_POSE


def test_coarsening_a_map_warns_that_its_passes_do_not_add_up(build, cli_here, room):
    build(*room)
    coarsen = "coarsen", "map.nvdb", "-o", "coarse.nvdb"
    assert b"obstacles will seem free" in cli_here(*coarsen).stderr
    assert b"seem free" not in cli_here(*coarsen, "--channel", "passes:min").stderr


def test_merging_the_map_of_each_scan_gives_the_map_of_all(build, cli_here, room, tmp_path):
    build(*room, "--max-range", 6)
    build(*room, "--max-range", 6, "--each", output="each")
    done = cli_here("merge", *sorted((tmp_path / "each").iterdir())[::-1], "-o", "-")
    assert done.stdout == (tmp_path / "map.nvdb").read_bytes()


def test_the_report_accounts_for_every_point(build, room):
    how = "--max-range", 4, "--where", "z > 0.1", "--memory-limit", "2MB"
    report = json.loads(build(*room, *how, "--json").stdout)
    assert min(report["points"], report["cut"], report["filtered"]) > 1000
    assert report["points"] + report["cut"] + report["filtered"] == 4 * 5760
    assert sum(count for count, _ in table().values()) == report["points"]
    assert f"{report['cut']:,} rays cut".encode() in build(*room, *how).stderr


def test_points_come_through_a_pipe(cli, tmp_path):
    done = cli("build", "-", "--free-space", "-s", 1, "-o", "map.nvdb", stdin=b"2 0 0\n")
    assert done.returncode == 0 and table(tmp_path / "map.nvdb") == SEEN_FROM_ZERO


def test_a_crop_that_misses_every_file_gives_an_empty_map(build, samples):
    assert b"the grid is empty" in build(samples / "survey.laz", "--crop", "0,0,1,1").stderr
    assert table() == {}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 1, b"survey.laz: a ray from the sensor, at 0,0,0, is 5."),
        (["--workers", 2], 2, b"--free-space is built in memory"),
        (["--max-range", 50], 0, b"no point is counted: --max-range cuts"),
    ],
)
def test_a_survey_has_no_sensor_at_its_origin(cli_here, samples, arguments, code, message):
    done = cli_here("build", samples / "survey.laz", "-s", 1, "--free-space", *arguments)
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr
