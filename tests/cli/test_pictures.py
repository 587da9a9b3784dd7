"""``render``, ``slice`` and ``bench render`` as real commands."""

import gzip
import io
import json

import numpy as np
import pytest
from PIL import Image

import vdbtool
from tests.helpers import write_ply, xyz_columns
from vdbtool import Grid
from vdbtool.ops.sphere import make_sphere


@pytest.fixture
def sphere(tmp_path):
    Grid(make_sphere(20, fog=True)).save(tmp_path / "fog.nvdb", codec="zip")
    return tmp_path / "fog.nvdb"


def test_render_in_a_pipe(cli, sphere):
    options = "--size", "90x60", "--view", "-1,2,-3", "--up", "-z", "--background", "none"
    result = cli("render", "-", "-o", "-", *options, "--supersample", 2, stdin=sphere.read_bytes())
    assert (result.returncode, result.stderr) == (0, b"")
    alpha = np.array(Image.open(io.BytesIO(result.stdout)))[..., 3]
    assert (alpha.shape, alpha[30, 45], alpha[0, 0]) == ((60, 90), 255, 0)


def test_slice_as_a_picture(cli, sphere, tmp_path):
    result = cli("slice", sphere, "--axis", "y", "--at", "-3", "--range", "-1,1", "-o", "a.png")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    with Image.open(tmp_path / "a.png") as picture:
        assert (picture.size, picture.mode) == ((1024, 768), "RGB")
        assert picture.getpixel((430, 384)) == (253, 231, 37)


def test_slice_as_text_fits_the_terminal(cli, sphere):
    size = {"COLUMNS": "50", "LINES": "30"}
    lines = cli("slice", sphere, "--color", "level", env=size).stdout.decode().splitlines()
    assert len(lines) <= 28
    assert max(map(len, lines[:-2])) <= 50
    assert lines[-1].startswith("level: ## leaf ")
    assert b"\x1b[38;" in cli("slice", sphere, "--ansi", env=size).stdout


def test_bench_render(sphere, cli):
    result = json.loads(cli("bench", "render", sphere, "--size", "16x12", "--json").stdout)
    assert (result["size"], result["rays"]) == ([16, 12], 192)
    assert result["ms"]["frame"] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("render", "-o", "a.png", "--size", "big"), "--size needs"),
        (("render", "-o", "a.jpg"), "written as PNG"),
        (("render", "-o", "a.png", "--color", "heat"), "cannot colour by 'heat'"),
        (("render", "-o", "a.png", "--poses", "stored"), "is a grid, and --poses is for point"),
        (("render", "-o", "a.png", "--crop", "0,0,1"), "--crop needs"),
        (("render", "-o", "a.png", "-s", "1"), "--voxel-size is for point files"),
        (("slice", "-o", "a.png", "--range", "1"), "--range needs"),
    ],
)
def test_bad_usage_writes_nothing(cli_here, sphere, tmp_path, arguments, message):
    result = cli_here(*arguments, sphere)
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
    assert message in result.stderr.decode()
    assert list(tmp_path.iterdir()) == [sphere]


def test_a_grid_is_drawn_as_if_it_had_been_filtered(cli_here, tmp_path):
    ijk = np.indices((6, 6, 6)).reshape(3, -1).T
    for name, rows in {"all": ijk, "part": ijk[(ijk[:, 2] < 4) & (ijk[:, 0] > 1)]}.items():
        vdbtool.build(rows, 1, type="index", device="cpu").save(tmp_path / f"{name}.nvdb")
    draw, tests = ("render", "--size", "64x48", "-o"), ("--where", "k < 4", "--crop", "2,0,9,9")
    cli_here(*draw, "a.png", "all.nvdb", *tests)
    cli_here(*draw, "b.png", "part.nvdb")
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


@pytest.fixture
def tiles(tmp_path):
    """A folder of two files, whose colours are all black."""
    (tmp_path / "tiles").mkdir()
    rng = np.random.default_rng(0)
    for number in range(2):
        columns = xyz_columns(rng.random((400, 3)) * (10, 10, 1) + (10 * number, 0, 0))
        columns |= {name: np.zeros(400, "u1") for name in ("red", "green", "blue")}
        columns |= {"label": (columns["y"] // 4).astype("u1"), "heat": columns["x"] ** 2}
        write_ply(tmp_path / "tiles" / f"{number}.ply", columns)
    return "tiles"


@pytest.mark.parametrize(
    ("both", "color", "channel", "name"),
    [
        ([], "auto", "label", "label"),
        (["-s", "1,2,0.5"], "heat", "heat", "heat"),
        (["--where", "label > 0", "--crop", "0,0,15,9"], "top=z:max", "top=z:max", "top"),
        (["-s", 1, "--transform", "0,1,0,0,1,0,0,0,0,0,1,7"], "height", "count", "height"),
        (["-s", 2], "value", "count", "count"),
    ],
)
def test_points_are_drawn_as_their_grid_is(cli_here, tiles, device, both, color, channel, name):
    picture = "--size", "320x200", "-o", "-", "--color"
    direct = cli_here("render", tiles, *both, *picture, color, "--device", device)
    assert direct.returncode == 0 and b"warning" not in direct.stderr
    assert cli_here("build", tiles, *both, "--channel", channel, "-o", "a.nvdb").returncode == 0
    assert direct.stdout == cli_here("render", "a.nvdb", *picture, name).stdout


def test_points_in_a_pipe_are_drawn_in_their_colours(cli):
    points = gzip.compress(b"x,y,z,red,green,blue\n1,1,1,0,200,0\n")
    done = cli("render", "-", "-o", "-", "--size", "20x20", stdin=points)
    red, green, blue = Image.open(io.BytesIO(done.stdout)).getpixel((10, 10))
    assert green > 2 * max(red, blue)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--color", "cold"], "no attribute 'cold'"),
        (["--grid", "a"], "--grid"),
        (["-s", 0], "size"),
    ],
)
def test_bad_options_for_points_write_nothing(cli_here, tiles, tmp_path, arguments, message):
    done = cli_here("render", tiles, "-o", "a.png", *arguments)
    assert done.returncode and done.stderr.count(b"\n") == 1 and message in done.stderr.decode()
    assert [path.name for path in tmp_path.iterdir()] == [tiles]
