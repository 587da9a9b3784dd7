"""``vdbtool raycast`` and ``vdbtool nearest``."""

import json
import os
import select
import subprocess
import sys

import numpy as np
import pytest

import vdbtool
from tests.cli.test_probe import ROOT, objects, rows
from tests.grids import build, own, save, with_channels

MISS = {"hit": False} | dict.fromkeys(["distance", "ijk", "position", "value", "channels"])
#: A question for each command whose answer is voxel -2,0,0, at a distance of 2.
ASKED = {"raycast": "-3.25,0,0,4,0,0", "nearest": "-3,0,0"}
each_command = pytest.mark.parametrize("command", ASKED)


@pytest.fixture
def grid(tmp_path):
    """Voxels of size 0.5 at x = -1 and x = 2."""
    index = with_channels(
        build([[-1.0, 0, 0], [2, 0, 0]], 0.5, type="index"),
        color=np.array([[255, 0, 7], [1, 2, 3]], np.uint8),
        **{"100%": np.array([0.5, np.nan], np.float32)},
    )
    return save(index, tmp_path / "index.nvdb")


@pytest.fixture
def compiled(cli, grid, device):
    """The kernels, whose first use says on stderr that they are being compiled."""
    if device != "cpu":
        for command, question in ASKED.items():
            assert cli(command, grid, question, "--device", device).returncode == 0


@pytest.mark.usefixtures("compiled")
def test_rays_as_text(cli, grid, device):
    rays = "-3.25,0,0,4,0,0", "0,0,0,0,1,0", "5,0.125,0,-1,0,0", "2,0,0.125,0,0,1"
    assert rows(cli("raycast", grid, *rays, "--device", device)) == [
        ["hit", "distance", *"ijkxyz", "value", "color", "100%"],
        ["true", "2.0", "-2", "0", "0", "-1.25", "0.0", "0.0", "1", "255,0,7", "0.5"],
        ["false", *[""] * 10],
        ["true", "2.75", "4", "0", "0", "2.25", "0.125", "0.0", "2", "1,2,3", "nan"],
        ["true", "0.0", "4", "0", "0", "2.0", "0.0", "0.125", "2", "1,2,3", "nan"],
    ]


@pytest.mark.usefixtures("compiled")
def test_nearest_as_json(cli, grid, device):
    options = "--json", "--max-distance", 5, "--device", device
    far, found, tie = objects(cli("nearest", grid, *options, stdin=b"9 0 0\n2,3,-4\n.5 0 0\n"))
    assert (far, tie["ijk"]) == (MISS, [-2, 0, 0])
    assert list(far) == list(found)
    assert found == {
        "hit": True,
        "distance": 5,
        "ijk": [4, 0, 0],
        "position": [2, 0, 0],
        "value": 2,
        "channels": {"color": [1, 2, 3], "100%": None},
    }


def test_a_level_set_with_no_channels(cli_here):
    assert (
        cli_here("make", "sphere", "--kind", "level-set", "--radius", 20, "-o", "a.nvdb").returncode
        == 0
    )
    rays = "-50,0,0,1,0,0", "-50,0,0,-1,0,0"
    found, missed = objects(cli_here("raycast", "a.nvdb", *rays, "--json"))
    assert (found["distance"], found["channels"], missed) == (pytest.approx(30), {}, MISS)
    assert list(map(len, rows(cli_here("raycast", "a.nvdb", *rays)))) == [9, 9, 9]


@each_command
def test_options(cli, grid, command):
    options = "--channel", "100%", "--no-header", "--grid", 0, "--max-distance"
    [found] = rows(cli(command, "-", ASKED[command], *options, 2, stdin=grid.read_bytes()))
    assert found[:3] + found[8:] == ["true", "2.0", "-2", "1", "0.5"]
    assert rows(cli(command, grid, ASKED[command], *options, 1.999)) == [["false", *[""] * 9]]


def test_a_ray_with_no_direction_is_a_miss(cli, grid):
    rays = [f"-1,0,0,{direction}" for direction in ("0,0,0", "nan,1,0", "-inf,0,0")]
    assert objects(cli("raycast", grid, "--json", *rays)) == [MISS] * 3
    assert objects(cli("raycast", grid, "--json", stdin="\n".join(rays).encode())) == [MISS] * 3


@each_command
def test_a_files_answers_line_up_with_its_rows(cli_here, grid, tmp_path, command):
    good = ASKED[command]
    (tmp_path / "a.csv").write_text(f"{good}\nnan,{good.partition(',')[2]}\n{good}\n")
    result = cli_here(command, grid, "--from", "a.csv", "--json")
    assert [json.loads(line)["distance"] for line in result.stdout.splitlines()] == [2, None, 2]
    assert result.returncode == 0
    assert b"warning: a.csv: a miss for 1 row " in result.stderr


@each_command
@pytest.mark.parametrize(
    ("bad", "cause"), [("1 2", "expected"), ("inf,{}", "inf,0,0 is not finite")]
)
def test_lines_before_a_bad_one_are_answered(cli, grid, command, bad, cause):
    good = ASKED[command]
    text = f"{good}\n\n{good}\n{bad.format(good.partition(',')[2])}\n{good}\n"
    result = cli(command, grid, "--no-header", stdin=text.encode())
    assert (result.returncode, result.stdout.count(b"\n")) == (1, 2)
    assert result.stderr.decode().startswith(f"vdbtool: stdin: line 4: {cause}")


@each_command
def test_no_questions_give_a_header_alone(cli, grid, command):
    assert [row[0] for row in rows(cli(command, grid))] == ["hit"]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("raycast index.nvdb 1,2,3", 2, "a ray is an origin and a direction"),
        ("raycast index.nvdb nan,2,3,1,0,0", 2, "is not finite"),
        ("raycast index.nvdb --from three.npy", 1, "3 columns, not six"),
        ("raycast index.nvdb --from three.npy -o a.csv", 1, "3 columns, not six"),
        ("raycast index.nvdb 0,0,0,1,0,0 --from three.npy", 2, "give rays or --from"),
        ("raycast index.nvdb --world", 2, "No such option: --world"),
        ("raycast -", 2, "the grid comes from stdin"),
        ("nearest index.nvdb 0,0,0,1,0,0", 2, "three finite numbers"),
        ("nearest index.nvdb 0,0,0 --max-distance -1", 2, "--max-distance must be 0 or more"),
        ("nearest index.nvdb 0,0,0 --max-distance nan", 2, "--max-distance must be 0 or more"),
        ("nearest index.nvdb 0,0,0 --channel size", 2, "no channel named 'size'"),
        ("nearest index.nvdb 0,0,0 -o a.csv", 2, "name it with --from"),
        ("nearest index.nvdb --from three.npy -o a.csv --json", 2, "for printed answers"),
    ],
)
def test_errors_are_one_line(cli_here, grid, tmp_path, arguments, code, cause):
    np.save(tmp_path / "three.npy", np.zeros((2, 3)))
    result = cli_here(*arguments.split())
    [line] = result.stderr.decode().splitlines()
    assert (result.returncode, result.stdout) == (code, b"")
    assert cause in line
    assert not (tmp_path / "a.csv").exists()


@each_command
@pytest.mark.usefixtures("compiled")
def test_a_large_batch_is_answered_as_the_library_answers(cli, grid, tmp_path, command, device):
    """It is more than one batch. Where there is a GPU, ``auto`` moves to it on the way."""
    width = ASKED[command].count(",") + 1
    asked = np.random.default_rng(0).integers(-12, 12, (70_000, width)) / 4
    np.save(tmp_path / "a.npy", asked)
    np.savetxt(tmp_path / "a.txt", asked, "%g")
    expected = getattr(vdbtool.load(grid, device="cpu"), command)(asked, max_distance=2)
    assert 100 < expected.hit.sum() < 60_000
    common = command, grid, "--max-distance", 2, "--device", "cpu" if device == "cpu" else "auto"
    printed = objects(cli(*common, "--json", stdin=(tmp_path / "a.txt").read_bytes()))
    assert [row["hit"] for row in printed] == expected.hit.tolist()
    assert rows(cli(*common, "--from", "a.npy", "-o", "out.npz")) == []
    with np.load(tmp_path / "out.npz") as written:
        np.testing.assert_array_equal(written["xyz"], asked[:, :3])
        for name in ("distance", "ijk", "position", "value"):
            column = getattr(expected, name)
            np.testing.assert_array_equal(written[name], column)
            assert [row[name] for row in printed if row["hit"]] == column[expected.hit].tolist()


def test_a_file_is_written_again_with_its_own_columns(cli, grid):
    rays = b"t,ox,oy,oz,dx,dy,dz\n7,-3.25,0,0,4,0,0\n8,0,0,0,0,1,0\n"
    result = cli("raycast", grid, "--from", "-", "-o", "-", "--channel", "100%", stdin=rays)
    assert [line for [line] in rows(result)] == [
        'x,y,z,t,dx,dy,dz,hit,distance,i,j,k,position_0,position_1,position_2,value,"100%"',
        "-3.25,0,0,7,4,0,0,1,2,-2,0,0,-1.25,0,0,1,0.5",
        f"0,0,0,8,0,1,0,0,inf{f',{-(2**31)}' * 3},nan,nan,nan,0,0",
    ]


@pytest.mark.parametrize("ending", ["ply", "laz"])
def test_a_cloud_gains_its_distances(cli_here, tmp_path, samples, ending):
    cloud = vdbtool.read_points(samples / "survey.laz")
    save(build(cloud.xyz[:1], 2, type="index"), tmp_path / "a.nvdb")
    asked = "--from", samples / "survey.laz", "--max-distance", 30
    assert cli_here("nearest", "a.nvdb", *asked, "-o", f"out.{ending}").returncode == 0
    distance = np.linalg.norm(cloud.xyz - 2 * np.floor(cloud.xyz[0] / 2 + 0.5), axis=1)
    written = vdbtool.read_points(tmp_path / f"out.{ending}").attributes
    np.testing.assert_allclose(written["distance"], np.where(distance <= 30, distance, np.inf))
    np.testing.assert_array_equal(written["classification"], cloud.attributes["classification"])


@pytest.mark.parametrize(("command", "rest"), [("raycast", b" 1 0 0\n"), ("nearest", b"\n")])
def test_each_line_is_answered_before_the_next(tmp_path, command, rest):
    path = save(own("fog"), tmp_path / "fog.nvdb")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    arguments = [sys.executable, "-m", "vdbtool", command, path, "--json", "--max-distance", "9"]
    with subprocess.Popen(arguments, bufsize=0, cwd=ROOT, env=environment, **pipes) as child:
        for start, hit in ((b"60 60 60", True), (b"# next\n-500,0,0", False)):
            child.stdin.write(start + rest)
            assert select.select([child.stdout], [], [], 60)[0], "no answer came"
            assert json.loads(child.stdout.readline())["hit"] == hit
        child.stdout.close()
        child.stdin.write(b"1 2 3" + rest)
        assert (child.wait(60), child.stderr.read()) == (0, b"")


def test_a_header_of_voxels_is_not_taken_for_positions(cli, tmp_path):
    vdbtool.build([[1, 1, 1]], 0.5, type="index", device="cpu").save(tmp_path / "one.nvdb")
    done = cli("nearest", "one.nvdb", stdin=b"i j k\n2 2 2\n")
    assert (done.returncode, b"names voxels" in done.stderr) == (1, True)
    done = cli("nearest", "one.nvdb", "--json", stdin=b"i j k x y z\n2 2 2 1 1 1\n")
    assert json.loads(done.stdout)["distance"] == 0
