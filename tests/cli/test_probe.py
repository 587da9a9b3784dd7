"""``vdbtool probe``, as a real process."""

import json
import os
import select
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vdbtool
from tests.grids import build, own, save, with_channels

COMMAND = [sys.executable, "-m", "vdbtool", "probe"]
ROOT = Path(vdbtool.__file__).parent.parent


@pytest.fixture
def grid(tmp_path):
    """Two voxels, with a channel of each awkward kind."""
    index = with_channels(
        build([[-1.0, -2, -3], [0, -2, -3]], type="index"),
        big=np.array([2**62 + 1, 5]),
        color=np.array([[255, 0, 7], [1, 2, 3]], np.uint8),
        **{"100%\t\x1b[2J": np.array([0.1, np.nan], np.float32)},
    )
    return save(index, tmp_path / "index.nvdb")


def rows(result):
    assert (result.returncode, result.stderr) == (0, b"")
    return [line.split("\t") for line in result.stdout.decode().splitlines()]


def objects(result):
    return [json.loads(line) for [line] in rows(result)]


def test_text(cli, grid):
    assert rows(cli("probe", grid, "-1,-2,-3", "0,-2,-3", "9,9,9")) == [
        ["i", "j", "k", "active", "level", "value", "big", "color", "100%\\t\\x1b[2J"],
        ["-1", "-2", "-3", "true", "leaf", "1", str(2**62 + 1), "255,0,7", "0.1"],
        ["0", "-2", "-3", "true", "leaf", "2", "5", "1,2,3", "nan"],
        ["9", "9", "9", "false", "background", "0", "0", "0,0,0", "0.0"],
    ]


def test_json_from_stdin(cli, grid):
    first, second = objects(cli("probe", grid, "--json", stdin=b"i,j,k\n-1,-2,-3\n0 -2 -3\n"))
    channels = {"big": 2**62 + 1, "color": [255, 0, 7], "100%\t\x1b[2J": float(np.float32(0.1))}
    assert first == {
        "ijk": [-1, -2, -3],
        "active": True,
        "level": "leaf",
        "value": 1,
        "channels": channels,
    }
    assert second["channels"]["100%\t\x1b[2J"] is None


def test_linear_prints_integers_exactly_at_whole_coordinates(cli, grid):
    options = "--sample", "linear", "--channel", "color", "--channel", "big", "--no-header"
    whole, between = rows(
        cli("probe", "-", *options, "-1,-2,-3", "-.5,-2,-3", stdin=grid.read_bytes())
    )
    assert whole[6:] == ["255,0,7", str(2**62 + 1)]
    assert between[6:] == ["128.0,1.0,5.0", str(2.0**61)]


def test_points(cli, tmp_path):
    xyz = [[0.25, 0, 0], [9, 9, 9], [-0.25, 0, 0.125]]
    path = save(build(xyz, attributes={"t": np.array([3, 4, -5], np.int8)}), tmp_path / "p.nvdb")
    assert [row[5:] for row in rows(cli("probe", path, "1,0,0", "0,0,0", "--points"))] == [
        ["value", "x", "y", "z", "t"],
        ["0", "", "", "", ""],
        ["2", "0.25", "0.0", "0.0", "3"],
        ["2", "-0.25", "0.0", "0.125", "-5"],
    ]
    found = objects(cli("probe", path, "-9,0,0", "9,9,9", "--points", "--json"))
    assert [f["points"] for f in found] == [[], [{"position": [9, 9, 9], "attributes": {"t": 4}}]]


def test_every_point_of_a_cloud_is_found(cli, tmp_path, samples):
    cloud = vdbtool.read_points(samples / "knot.ply")
    path = save(build(cloud.xyz, 0.01, type="index"), tmp_path / "knot.nvdb")
    [summary] = objects(
        cli("probe", path, "--world", "--from", samples / "knot.ply", "--summary", "--json")
    )
    assert summary["lookups"] == summary["active"] == summary["levels"]["leaf"] == len(cloud.xyz)


def test_a_clouds_bad_points_are_dropped_or_named(cli, grid, tmp_path):
    np.save(tmp_path / "a.npy", [[0, -2, -3], [np.nan, 0, 0], [0.5, 0, 0]])
    result = cli("probe", grid, "--from", "a.npy", "--world", "--summary")
    assert result.stdout.split()[:6] == b"lookups 2 100.0% active 1 50.0%".split()
    assert b"warning: a.npy: dropped 1 " in result.stderr
    assert (
        b"a.npy: point 3: 0.5,0,0 is not a whole voxel"
        in cli("probe", grid, "--from", "a.npy").stderr
    )


def test_lines_before_a_bad_one_are_answered(cli, grid):
    result = cli("probe", grid, "--no-header", stdin=b"1 2 3\n\n4 5 6\n7 8 9.5\n1 1 1\n")
    assert (result.returncode, result.stdout.count(b"\n")) == (1, 2)
    assert result.stderr.startswith(b"vdbtool: stdin: line 4: 7,8,9.5 is not a whole voxel")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (
            ["index.nvdb", "0.5,0,0"],
            2,
            "--world for a world position, or probe a fractional voxel with --sample",
        ),
        (["index.nvdb", "1,2"], 2, "three finite numbers"),
        (["index.nvdb", "--wrold", "1,2,3"], 2, "No such option: --wrold"),
        (["index.nvdb", "1,2,3", "--points"], 1, "index grids hold no points"),
        (["-"], 2, "the grid comes from stdin"),
    ],
)
def test_errors_are_one_line(cli, grid, arguments, code, cause):
    result = cli("probe", *arguments)
    [line] = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout) == (code, b"")
    assert cause in line


def test_it_answers_each_line_before_the_next_and_stops_at_a_closed_pipe(tmp_path):
    path, pipes = (
        save(own("fog"), tmp_path / "fog.nvdb"),
        dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    with subprocess.Popen(
        [*COMMAND, path, "--json"], bufsize=0, cwd=ROOT, env=environment, **pipes
    ) as child:
        for line, level in ((b"60 60 60\n", "lower"), (b"# next\r\n41,60,60\r\n", "leaf")):
            child.stdin.write(line)
            assert select.select([child.stdout], [], [], 60)[0], "no answer came"
            assert json.loads(child.stdout.readline())["level"] == level
        child.stdout.close()
        child.stdin.write(b"1 2 3\n")
        assert (child.wait(60), child.stderr.read()) == (0, b"")


@pytest.mark.parametrize("arguments", [["probe", "0,0,0"], ["stats"]], ids=lambda a: a[0])
def test_small_queries_load_no_heavy_library(cli, grid, arguments):
    env = {"PYTHONPROFILEIMPORTTIME": "1", "VDBTOOL_DEVICE": "auto"}
    result = cli(arguments[0], grid, *arguments[1:], env=env)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert result.returncode == 0
    assert "numpy" in loaded
    assert not loaded & {"cupy", "pyarrow", "tqdm", "psutil", "imagecodecs", "laspy", "pyproj"}


def test_no_two_columns_have_one_name(cli):
    cloud = b"x,y,z,value,i\n0,0,0,0.5,7\n"
    for options, more in ((["--channel", "value", "--channel", "i"], []), ([], ["--points"])):
        built = cli("build", "-", "-s", 1, *options, stdin=cloud).stdout
        header, row = rows(cli("probe", "-", "0,0,0", *more, stdin=built))
        found = dict(zip(header, row, strict=True))
        assert [found[name] for name in ("i", "value", "i_2", "value_2")] == [
            "0",
            "1",
            "7.0",
            "0.5",
        ]


def test_columns_are_never_ignored(cli, grid):
    asked = ("probe", grid, "--columns", "z,y,x")
    assert cli(*asked, stdin=b"1 2 3\n").returncode == 2
    assert rows(cli(*asked, "--from", "-", stdin=b"1 2 3\n"))[1][:3] == ["3", "2", "1"]


def test_a_name_that_stdout_cannot_spell_is_escaped(cli):
    built = cli("build", "-", "--channel", "h\xf6he=z", stdin=b"1 2 3\n").stdout
    result = cli("probe", "-", "0,0,0", stdin=built, env={"PYTHONIOENCODING": "ascii"})
    assert rows(result)[0][-1] == r"h\xf6he"


@pytest.mark.parametrize("tiles", [1, 1100])
def test_a_grid_cut_short_ends_a_long_run_in_one_line(tmp_path, tiles):
    """The larger grid is mapped, and the smaller is read whole."""
    path = tmp_path / "a.nvdb"
    vdbtool.build(np.arange(tiles)[:, None] * [4096, 0, 0], 1, type="index", device="cpu").save(
        path
    )
    command = [sys.executable, "-m", "vdbtool", "probe", path, "--no-header"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, bufsize=0, **pipes) as probing:
        probing.stdin.write(b"0 0 0\n")
        assert b"true" in probing.stdout.readline()
        path.write_bytes(b"")
        answers, errors = probing.communicate(b"0 0 0\n")
    assert (probing.returncode, answers, errors.count(b"\n")) == (1, b"", 1)
    assert b"cut short" in errors
