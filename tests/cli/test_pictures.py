"""``render``, ``slice`` and ``bench render`` as real commands."""

import io
import json

import numpy as np
import pytest
from PIL import Image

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
        (("slice", "-o", "a.png", "--range", "1"), "--range needs"),
    ],
)
def test_bad_usage_writes_nothing(cli, sphere, tmp_path, arguments, message):
    result = cli(*arguments, sphere)
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
    assert message in result.stderr.decode()
    assert list(tmp_path.iterdir()) == [sphere]
