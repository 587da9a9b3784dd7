"""Point files as people really save them, through ``vdbtool build``."""

import gzip
import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import vdbtool
from tests.formats.clouds.manifests import each_entry
from vdbtool.cli.app import make_app

# What an error must say, where the manifest describes it and does not quote it.
DESCRIBED_ERRORS = {"index_overflow.xyz": ["32-bit", "voxel size 0.001", "y = ", "5.41e+09"]}
WARNINGS = {
    "70000_in_one_voxel.ply.gz": "70,000 points are exactly 0,0,0",
    "nan_inf_ascii.ply": "dropped 4 points",
    "organized_nan_compressed.pcd": "dropped 8 points",
    "utm_text_declared_float.ply": "coarser than the voxel size",
    "zero_points.ply": "no points",
}


def as_json(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@each_entry("real")
@pytest.mark.filterwarnings("ignore::vdbtool.errors.VdbtoolWarning")
def test_real_files(entry, shared, tmp_path):
    """In this process, since there are many. The awkward cases get real ones."""
    sides = [high - low for low, high in zip(*entry["bbox"] or [[0], [0]], strict=True)]
    size = max(sides) / 10 or 1000
    path = shared / "clouds/real" / entry["file"]
    arguments = ["build", path, "-s", size, "-o", tmp_path / "out.nvdb", "--device=cpu", "--json"]
    result = CliRunner().invoke(make_app(["build"]), list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    report = json.loads(result.stdout)
    assert report["points"] == entry["finite_points"]
    assert report["dropped"] == entry["points"] - entry["finite_points"]


@each_entry("cases")
def test_awkward_cases(entry, shared, cli, tmp_path):
    name, expected = entry["file"], entry["expected"]
    options = ["--type", "index", "-s", entry["voxel_size"], "-o", "out.nvdb", "--json"]
    result = cli("build", shared / "clouds/cases" / name, *options)
    said = result.stderr.decode()
    if "error" in expected:
        assert (result.returncode, said.count("\n")) == (1, 1)
        for words in [name, *DESCRIBED_ERRORS.get(name, [expected["error"]])]:
            assert words in said
        assert not list(tmp_path.iterdir())
        return
    report = as_json(result)
    assert (report["points"], report["dropped"]) == (expected["points"], expected["dropped"])
    assert WARNINGS[name] in said if name in WARNINGS else not said
    assert report["active_voxels"] == len(expected["voxels"])
    voxels = "".join("{},{},{}\n".format(*ijk) for ijk in expected["voxels"]).encode()
    summary = as_json(cli("probe", "out.nvdb", "--summary", "--json", stdin=voxels))
    assert summary["active"] == len(expected["voxels"])


#: What is said of an awkward file, where its manifest describes that or allows a refusal.
REFUSED = {
    "five_floats.bin": "5 fields.*--columns x,y,z,intensity,ring",
    "six_floats_rgb.bin": "6 fields.*--columns x,y,z,r,g,b",
    "three_floats.bin": "3 fields.*--columns x,y,z ",
    "row_column_first.xyz": "--columns _,_,x,y,z,r,g,b",
    "cloud.xyz.zip": "zip archive.*unzip",
    "nul_for_space.txt": r"line 9: .*\\x00",
    "repeated_point_number.csv": "point numbers.*--columns",
    "lfs_pointer.nvdb": "Git LFS pointer.*git lfs pull",
}
WARNED = {
    "two_scans.ptx": "dropped 2 points",
    "withheld.las": "2 points flagged withheld.*drop them",
    "degrees.las": "144 points are degrees and z is not.*reproject",
    "quoted_line_break.csv": "line 2: a quoted cell goes on over 1 line",
    "two_zones": "zone 33N.*zone 32N",
    "viewpoint.pcd": "VIEWPOINT .* was not applied to its 4 points",
    "no_returns_at_zero.pcd": "80 points are exactly 0,0,0.*drop them with --where",
    "kitti_sequence": "skipped .*calib.txt, poses.txt.*--include",
    "comma_three_digits.csv": "decimal mark, and could mark thousands",
}


@each_entry("awkward")
def test_awkward_files(entry, shared, cli_here, tmp_path):
    name, expected, command = entry["file"], entry["expected"], entry.get("command", "build")
    arguments = [command, shared / "clouds/awkward" / name, *entry.get("args", [])]
    if command == "build":
        arguments += ["--type", "index", "-s", entry["voxel_size"], "-o", "out.nvdb", "--json"]
    result = cli_here(*arguments)
    said = [line for line in result.stderr.decode().splitlines() if "not numbers" not in line]
    assert len(said) == (name in REFUSED | WARNED) and result.returncode == (name in REFUSED)
    assert all(re.search((REFUSED | WARNED)[name], line) for line in said)
    if name in REFUSED and ("voxels" not in expected or "--columns" not in said[0]):
        return
    if name in REFUSED:  # the first remedy is the right one
        result = cli_here(*arguments, *re.search(r"--columns \S+", said[0])[0].split())
    if command == "export":
        assert result.stdout.count(b"\n") == 1 + len(expected["voxels"])
        return
    report, grid = as_json(result), vdbtool.load(tmp_path / "out.nvdb")
    assert (report["points"], report["dropped"]) == (expected["points"], expected["dropped"])
    assert sorted(grid.voxels().tolist()) == expected["voxels"]
    for channel, values in expected.get("channel", {}).items():
        assert grid.probe(expected["voxels"]).channels[channel].tolist() == values


def test_verbose_lists_what_was_read_and_like_warnings_are_counted(cli, tmp_path):
    (tmp_path / "scans").mkdir()
    for number in range(13):
        (tmp_path / f"scans/{number:02}.dat").write_text("1 2 3\n" + "0 0 0\n" * (10 + number))
    said = cli("build", "scans", "--include", "*.dat", "-s", 1, "-v").stderr.decode()
    assert re.findall(r"read scans/(\d+).dat: text", said) == [f"{n:02}" for n in range(13)]
    assert said.count("points are exactly") == 11 and "3 more like this" in said


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Point #,x,y,z\nMH #4,1,2,3\nB,4,5,6 # moved\n", []),
        ("name,x,y,z\n#1,1,2,3\n//2,4,5,6\n", ["--no-comments"]),
        ("x,y,z\n1,2,3\n4,5,6\n".encode("utf-16-be"), ["--text-encoding", "utf-16-be"]),
    ],
)
def test_probe_reads_its_stdin_as_it_reads_a_file(cli, samples, text, options):
    cli("build", samples / "knot.ply", "-s", 1, "--type", "index", "-o", "a.nvdb")
    text = text if isinstance(text, bytes) else text.encode()
    for source in ([], ["--from", "-"]):
        rows = cli("probe", "a.nvdb", "--json", *source, *options, stdin=text).stdout.splitlines()
        assert [json.loads(row)["ijk"] for row in rows] == [[1, 2, 3], [4, 5, 6]]


def test_probe_does_not_answer_half_of_a_quoted_cell(cli):
    cli("make", "sphere", "--radius", 3)
    done = cli("probe", "sphere.nvdb", stdin=b'x,y,z,note\n1,2,3,"a\n4,5,6,b"\n')
    assert (done.returncode, done.stdout) == (1, b"") and b"--from -" in done.stderr


def test_probe_answers_a_row_of_totals_and_says_what_it_seems(cli):
    cli("make", "sphere", "--radius", 3)
    done = cli("probe", "sphere.nvdb", "--no-header", stdin=b"n,x,y,z\na,1,2,3\nTotal,1,2,3\n")
    assert done.stdout.count(b"\n") == 2 and b"line 3 seems to be a row of totals" in done.stderr


def test_bare_floats_come_through_a_pipe_given_their_columns(cli):
    content = np.array([[1.1, 2.2, 3.3, 9, 9], [4.4, 5.4, 6.1, 9, 9]], "<f4").tobytes()
    assert b"--columns" in cli("stats", "-", stdin=content).stderr
    found = as_json(cli("stats", "-", "--columns", "x,y,z,_,ring", "--json", stdin=content))
    assert np.allclose(found["cloud"]["bbox"], [[1.1, 2.2, 3.3], [4.4, 5.4, 6.1]])


def test_messy_text_gives_the_clean_file_s_grid(cli):
    clean = b"x,y,z,label\n0.5,1.25,-2,3\n4,5.5,6,7\n"
    messy = 'Site A\r\n"X"; "Y"; "Z"; label\r\n\r\n0,5; 1,25; -2; 3\r\n# moved\r\n4; 5,5; 6; 7'
    grids = [
        cli("build", "-", "-s", 0.5, stdin=text).stdout
        for text in (clean, gzip.compress(messy.encode("utf-16")))
    ]
    assert grids[0].startswith(b"NanoVDB")
    assert grids[0] == grids[1]


@pytest.mark.parametrize(("columns", "status"), [(None, 1), ("_,x,y,z", 0), ("x,y", 2)])
def test_columns_settle_a_numbered_list(columns, status, cli):
    options = ["--columns", columns] if columns else []
    text = b"1 0.5 0 0\n2 0.5 1 0\n3 0.5 0 1\n"
    result = cli("build", "-", "-s", 1, *options, stdin=text)
    assert result.returncode == status
    assert (b"--columns" in result.stderr) == bool(status)


def test_a_survey_s_coordinate_system_reaches_stats(cli, samples):
    survey = (samples / "survey.laz").read_bytes()
    as_json(cli("build", "-", "--type", "index", "-s", 5, "-o", "a.nvdb", "--json", stdin=survey))
    assert b"UTM zone 32N" in cli("stats", "a.nvdb").stdout
