import gzip
import json

import numpy as np
import pytest

import vdbtool
from tests.helpers import scattered, write_ply, xyz_columns

XYZ = scattered(300)


@pytest.fixture
def scan(tmp_path):
    (tmp_path / "in").mkdir()
    return write_ply(tmp_path / "in" / "scan.ply", xyz_columns(XYZ))


def test_every_way_in_gives_the_same_file(cli, tmp_path, scan):
    assert cli("build", scan, "-s", 0.5).returncode == 0
    expected = (tmp_path / "scan.nvdb").read_bytes()
    halves = [
        write_ply(tmp_path / "a.ply", xyz_columns(XYZ[:100]), "ascii"),
        write_ply(tmp_path / "b.ply", xyz_columns(XYZ[100:]), "binary_big_endian"),
    ]
    assert cli("build", *halves, "-s", 0.5, "-o", "-").stdout == expected
    assert cli("build", "-", "-s", 0.5, stdin=gzip.compress(scan.read_bytes())).stdout == expected


@pytest.mark.gpu
def test_the_gpu_writes_the_same_file(cli, scan):
    options = "build", scan, "--channel", "count", "--channel", "position", "--checksum", "-o", "-"
    on_gpu = cli(*options, "--device", "cuda", "--json")
    assert json.loads(on_gpu.stderr.splitlines()[-1])["device"] == "cuda:0"
    assert on_gpu.stdout == cli(*options).stdout


def test_json_goes_to_stderr_when_the_grid_goes_to_stdout(cli, scan, tmp_path):
    piped = cli("build", scan, "-s", 0.5, "--origin", "-1,-2,-3", "--json", "-o", "-")
    (tmp_path / "a.nvdb").write_bytes(piped.stdout)
    stats, report = vdbtool.load(tmp_path / "a.nvdb").stats(), json.loads(piped.stderr)
    assert {"read", "sort", "write"} <= set(report.pop("seconds"))
    assert stats["origin"] == [-1, -2, -3]
    assert report == report | {
        "type": "points",
        "points": 300,
        "dropped": 0,
        "voxel_size": 0.5,
        "active_voxels": stats["active_voxels"],
        "nodes": stats["nodes"],
        "bytes": stats["bytes"]["total"],
        "device": "cpu",
        "sort": "segmented",
        "workers": 1,
    }


def test_verbose_explains_the_sort_and_quiet_says_nothing(cli, scan):
    said = cli("build", scan, "-v", "--sort-threshold", 9)
    assert b"per-tile: 8 tiles, and segmented starts at 9" in said.stderr
    assert b"voxels of size" in said.stderr and b"total" in said.stderr and not said.stdout
    assert cli("build", scan, "-q").stderr == b""


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["missing.ply"], 1, "missing.ply: No such file"),
        (["in/cut.ply"], 1, "in/cut.ply: truncated"),
        (["in/scan.ply", "in/cut.ply"], 1, "in/cut.ply: truncated"),
        (["in/flat.ply"], 1, "no z"),
        *((["in/scan.ply", "-s", size], 2, "positive number") for size in ("0", "-1", "nan")),
        (["in/scan.ply", "-s", "big"], 2, "Invalid value for '-s'"),
        (["in/scan.ply", "-s", "1e-12"], 1, "in/scan.ply: at voxel size 1e-12"),
        (["in/scan.ply", "--origin", "1,2"], 2, "X,Y,Z"),
        (["in/scan.ply", "--channel", "color"], 1, "in/scan.ply: no attribute 'color'"),
        (["in/scan.ply", "-o", "in/scan.ply"], 2, "also an input"),
        (["in/scan.ply", "-o", "nowhere/a.nvdb"], 1, "folder does not exist"),
        (["in/scan.ply", "--device", "cuda:99"], 1, "cannot use cuda:99"),
    ],
)
def test_a_fault_is_one_line_and_leaves_the_older_output(
    cli, tmp_path, scan, arguments, code, message
):
    scan.with_name("cut.ply").write_bytes(scan.read_bytes()[:-5])
    write_ply(scan.with_name("flat.ply"), {"x": np.zeros(2), "y": np.zeros(2)})
    (tmp_path / "out.nvdb").write_text("older")
    done = cli("build", "-o", "out.nvdb", *arguments)
    [line] = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout) == (code, b"")
    assert line.startswith("vdbtool: ") and message in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.nvdb"]
    assert (tmp_path / "out.nvdb").read_text() == "older"


def test_an_output_named_as_another_format_is_refused(cli, samples, tmp_path):
    done = cli("build", samples / "knot.ply", "-o", "knot.vdb")
    assert (done.returncode, b"vdbtool export" in done.stderr) == (2, True)
    assert not [*tmp_path.iterdir()]


def test_survey_coordinates_in_float32_bring_a_warning(cli, samples):
    done = cli("build", samples / "terrain.ply", "-s", 0.25, "--encoding", "world32")
    assert b"world32 stores float32, whose steps of 0.5" in done.stderr


@pytest.mark.parametrize("limit", ["1GB", "1MB"], ids=["in memory", "in parts"])
def test_channels_of_half_floats_are_float32(cli, tmp_path, device, limit):
    xyz, halves = np.tile([[0, 0, 0], [0, 0, 0], [5.0, 0, 0]], (9000, 1)), [0.25, 0.75, -1.5] * 9000
    xyz[:, 1] = np.arange(len(xyz)) // 6
    np.savez(tmp_path / "a.npz", xyz=xyz, h=np.array(halves, np.float16))
    wanted = {"mean": 0.5, "max": 0.75, "median": 0.5}
    channels = [f"--channel={how}=h:{how}" for how in wanted]
    options = "-s", 1, "--device", device, "--memory-limit", limit
    assert cli("build", "a.npz", *options, *channels).returncode == 0
    found = vdbtool.load(tmp_path / "a.nvdb").probe([[0, 0, 0], [5, 0, 0]]).channels
    assert {how: rows.tolist() for how, rows in found.items()} == {
        how: [value, -1.5] for how, value in wanted.items()
    }
    assert {rows.dtype for rows in found.values()} == {np.dtype(np.float32)}


def test_every_point_is_accounted_for(cli_here, tmp_path):
    rows = "0 0 0\n.1 0 0\n.2 0 0\n5 0 0\nnan 0 0\n7 0 0\n8 0 0\n9 0 0\n"
    (tmp_path / "a.xyz").write_text(rows)
    done = cli_here(
        "build", "a.xyz", "-s", "1,2,3", "--where", "x < 6", "--thin", "first", "--json"
    )
    keys = "voxel_size", "points", "thinned", "dropped", "filtered"
    assert [json.loads(done.stdout)[key] for key in keys] == [[1, 2, 3], 2, 2, 1, 3]
