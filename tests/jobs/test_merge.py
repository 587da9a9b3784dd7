"""A merge gives the bytes of one build from all the points, or says why it cannot."""

import json
import warnings
from functools import partial

import numpy as np
import pyproj
import pytest

import vdbtool
from tests.formats.clouds import files
from tests.grids import walk_of
from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.layout import Codec
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.merge import merge_files

pytestmark = pytest.mark.filterwarnings("ignore:.*(not finite|no points|exactly 0,0,0)")

EXACT = ["count", "intensity:sum", "color:max", "lo=heat:min", "a=heat:first", "b=time:last"]


@pytest.fixture
def merge(tmp_path):
    def run(*names, out="merged.nvdb", codec=Codec.NONE, **options):
        paths = [str(tmp_path / name) for name in names]
        merge_files(paths, Destination(str(tmp_path / out), codec), **options)
        return (tmp_path / out).read_bytes()

    return run


@pytest.mark.parametrize("limit", [None, 10**6])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"encoding": "voxel16"},
        {"encoding": "id"},
        {"type": "index"},
        {"thin": "first", "encoding": "voxel8"},
        {"thin": "nearest"},
        {"channels": [*EXACT, "label:min", "heat,normal:max", "color,intensity:sum"]},
        {"type": "float"},
        {"type": "float", "channels": ["heat:max"]},
        {"type": "float", "channels": ["red:sum:int64"]},
    ],
    ids=str,
)
def test_equals_one_build(build, merge, survey, options, limit):
    for number, codec in enumerate(["none", "zip", "blosc"]):
        build([survey[number]], 2.0, out=str(number), codec=codec, **options)
    expected = build([survey[2], survey[0], survey[1]], 2.0, **options)[0]
    assert merge("2", "0", "1", memory_limit=limit) == expected


def test_an_empty_grid_adds_nothing(build, merge, survey, write_ply, tmp_path):
    empty = build([write_ply(tmp_path / "empty.ply", np.empty((0, 3)))], 1.0, out="empty")[0]
    expected = build(survey, 1.0, out="full")[0]
    assert merge("empty", "full", "empty") == expected
    assert merge("empty", "empty") == empty


@pytest.mark.parametrize(
    ("channel", "why"),
    [
        ("heat:mean", "the mean of all the points does not follow"),
        ("heat:median", "the median of all"),
        ("heat:p95.0", "the p95 of all"),
        ("heat,position:std", "the std of all"),
        ("label,z:sum:int64", "a sum of floats has been rounded"),
        ("label:mode", "the mode of all"),
        ("heat:sum", "a sum of floats has been rounded"),
        ("z:sum:int64", "a sum of floats has been rounded"),
    ],
)
def test_inexact_channels_merge_only_if_apart(build, merge, survey, tmp_path, channel, why):
    cloud = vdbtool.read_points(survey[0])
    columns = {name: cloud.attributes[name] for name in ("heat", "label")}
    for name, shift in ("near", 0), ("far", 100):
        np.savez(tmp_path / f"{name}.npz", xyz=cloud.xyz + np.float32([shift, 0, 0]), **columns)
        build([tmp_path / f"{name}.npz"], 1.0, channels=[channel], out=name)
    both = [tmp_path / "near.npz", tmp_path / "far.npz"]
    assert merge("near", "far") == build(both, 1.0, channels=[channel])[0]
    with pytest.raises(VdbtoolError, match=f"share voxels, and .* exactly: {why}"):
        merge("near", "near")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"type": "index"}, "its type is index, and that of .*a is points"),
        ({}, {"voxel_size": 1.0000001}, r"is voxel size 1\.0000001 at origin 0\.0,0\.0,0\.0, and"),
        ({}, {"origin": (0, 0, 1)}, r"at origin 0\.0,0\.0,1\.0, and"),
        ({}, {"encoding": "voxel8"}, "its encoding is voxel8, and that of .*a is world32"),
        ({}, {"thin": "first"}, "its thinning is first, and that of .*a is none"),
        ({"channels": ["count"]}, {"type": "index"}, "its channel 'count' is absent"),
        ({"channels": ["z:max"]}, {"channels": ["z:min"]}, "is z:min:float32, and .* z:max"),
        ({"type": "float"}, {"type": "float", "channels": ["z:max"]}, "its value is z:max"),
    ],
)
def test_grids_that_differ(build, merge, survey, tmp_path, first, second, message):
    build(survey[:1], out="a", **{"voxel_size": 1.0, **first})
    build(survey[:1], out="b", **{"voxel_size": 1.0, **second})
    with pytest.raises(VdbtoolError, match=f"b: .*{message}"):
        merge("a", "b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("voxel8", "does not say exactly which point is nearest"), ("id", "thinned grid of ids")],
)
def test_thinned_grids_that_have_lost_too_much(build, merge, survey, encoding, message):
    build(survey[:1], 1.0, out="a", thin="nearest", encoding=encoding)
    with pytest.raises(VdbtoolError, match=message):
        merge("a", "a")


@pytest.fixture
def pile(write_ply, tmp_path):
    """40,000 points in one voxel."""
    return [write_ply(tmp_path / "pile.ply", np.zeros((40_000, 3), np.float32))]


def test_a_leaf_or_a_count_that_overflows(build, merge, pile):
    build(pile, 1.0, out="points")
    with pytest.raises(VdbtoolError, match="has 80,000 points"):
        merge("points", "points")
    build(pile, 1.0, channels=["count:uint16"], out="counts")
    with pytest.raises(VdbtoolError, match="80000 does not fit in uint16"):
        merge("counts", "counts")


def test_more_than_2_to_the_32_points(build, merge, pile, tmp_path):
    build(pile, 1.0, channels=["count:int64"], out="0")
    for step in range(6):
        merge(*[str(step)] * 8, out=str(step + 1))
    grid = read_grid(tmp_path / "6")
    assert grid.rows(grid.channels[0]).tolist() == [0, 40_000 * 8**6]
    assert grid.notes["points"] == 40_000 * 8**6 > 2**33


def test_float_counts_stop_where_they_would_round(build, merge, pile):
    build(pile, 1.0, type="float", out="0")
    for step in range(3):
        merge(*[str(step)] * 8, out=str(step + 1))
    with pytest.raises(VdbtoolError, match=r"its sums in .*3 are too large to be exact"):
        merge("3", "0")


def test_attached_channels_keep_their_background(merge, tmp_path):
    for name, x in ("a", 9.0), ("b", 0.0):
        grid = vdbtool.build(np.array([[x, 0, 0]]), 1.0, type="index", device="cpu")
        grid.with_channel("score", np.array([-1, x + 1])).save(tmp_path / name)
    merge("a", "b")
    merged = read_grid(tmp_path / "merged.nvdb")
    assert merged.rows(merged.channels[0]).tolist() == [-1, 1, 10]
    with pytest.raises(VdbtoolError, match="does not say how its values were made"):
        merge("a", "a")


def test_a_damaged_leaf(build, merge, survey, tmp_path):
    content = bytearray(build(survey[:1], 1.0, channels=["count"])[0])
    grid = read_grid(tmp_path / "out.nvdb")
    first_row = len(content) - len(grid.data) + grid.start("leaf") + 80
    content[first_row + 7] = 0x80
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(VdbtoolError, match=r"bad: damaged grid: the leaf .* has indices beyond"):
        merge("out.nvdb", "bad")


def test_grids_from_nanovdb(merge, shared, tmp_path):
    def voxels(path):
        return np.concatenate([cells.ijk for cells in walk_of(read_grid(path)).voxels()])

    paths = sorted((shared / "grids").glob("gpu_points_*.nvdb.gz"))
    assert paths
    for path in paths:
        merge(path, path)
        assert np.array_equal(voxels(tmp_path / "merged.nvdb"), voxels(path))
        lengths = [read_grid(p).arrays[0].length for p in (path, tmp_path / "merged.nvdb")]
        assert lengths[1] == 2 * lengths[0]


def test_the_command(cli, build, survey, tmp_path):
    piped = build(survey[:1], 1.0)[0]
    build(survey[1:], 1.0, out="rest")
    done = cli("merge", "-", "rest", "-o", "-", "--name", "all", "--json", stdin=piped)
    assert done.stdout == build(survey, 1.0, name="all")[0]
    assert json.loads(done.stderr)["points"] == 12_000 - 24
    refused = cli("merge", "rest", "out.nvdb", "-o", "rest")
    assert (refused.returncode, b"also an input" in refused.stderr) == (2, True)
    cli("make", "sphere", "--radius", 20, "--kind", "level-set", "-o", "ball")
    assert b"background of 0" in cli("merge", "ball", "ball", "-o", "two").stderr


def test_an_unknown_number_of_points_is_not_zero(cli, shared):
    theirs = shared / "grids" / "gpu_onindex.nvdb.gz"
    assert json.loads(cli("merge", theirs, theirs, "-o", "a", "--json").stdout)["points"] is None
    assert b"points" not in cli("merge", theirs, theirs, "-o", "a").stderr


@pytest.mark.parametrize("damage", ["a leaf's place", "a value", "a child's offset"])
@pytest.mark.parametrize("limit", [None, 10**6])
def test_a_damaged_grid_is_not_merged(build, merge, survey, tmp_path, damage, limit):
    content = bytearray(build(survey[:1], 1.0, channels=["count"], checksum="value" in damage)[0])
    grid = read_grid(tmp_path / "out.nvdb")
    places = grid.start("leaf") + 1, grid.arrays[0].offset + 8, grid.start("root") + 104
    at = places[["a leaf's place", "a value", "a child's offset"].index(damage)]
    content[len(content) - len(grid.data) + at] ^= 0x40
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(VdbtoolError, match="bad: damaged grid"):
        merge("out.nvdb", "bad", memory_limit=limit)


def test_what_las_files_said_is_merged_as_a_build_would(build, merge, tmp_path):
    def prepare(crs, header):
        files.with_no_data(header)
        header.add_crs(pyproj.CRS(crs))

    for name, version, crs in (("a", "1.2", 25832), ("b", "1.4", 25832), ("c", "1.4", 25833)):
        content = files.las(
            files.XYZ + ord(name),
            version=version,
            point_format=1 if name == "a" else 6,
            prepare=partial(prepare, crs),
        )
        (tmp_path / f"{name}.las").write_bytes(content)
        build([tmp_path / f"{name}.las"], 1.0, channels=["height:max"], out=name)
    both = build([tmp_path / "a.las", tmp_path / "b.las"], 1.0, channels=["height:max"])[0]
    with warnings.catch_warnings(action="error"):
        assert merge("a", "b") == both
    with pytest.warns(UserWarning, match="zone 33N.*zone 32N"):
        merge("a", "c")
