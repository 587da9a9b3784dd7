"""The test spheres, against NanoVDB's counts, its files and the definition."""

import subprocess

import numpy as np
import pytest

from tests.grids import grid_stats, probe, save
from vdbtool.errors import TooLargeError, UsageError
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.ops.sphere import make_sphere
from vdbtool.query.validate import validate


@pytest.mark.parametrize(
    ("fog", "radius", "nodes", "tiles", "voxels", "reach", "size"),
    [
        (True, 20, (8, 8, 131), (0, 0, 8), 33_401, 20, 2_715_968),
        (True, 100, (8, 8, 3_263), (0, 0, 6_305), 4_187_857, 100, 9_430_976),
        (True, 500, (8, 272, 82_608), (0, 136, 415_596), 523_592_077, 500, 188_484_640),
        (False, 20, (8, 8, 158), (0, 0, 0), 30_254, 22, 2_773_856),
        (False, 100, (8, 8, 4_025), (0, 0, 0), 753_990, 102, 11_064_704),
        (False, 256, (8, 80, 26_600), (0, 0, 0), 4_939_794, 258, 61_903_136),
    ],
)
def test_counts_are_nanovdbs(fog, radius, nodes, tiles, voxels, reach, size):
    stats = grid_stats(make_sphere(radius, fog=fog))
    assert tuple(stats["nodes"].values()) == nodes
    assert tuple(stats["active_tiles"].values()) == tiles
    assert (stats["active_voxels"], stats["bytes"]["total"]) == (voxels, size)
    assert stats["index_bbox"] == [[-reach] * 3, [reach] * 3]


@pytest.mark.parametrize(
    ("file", "fog", "radius", "center"),
    [
        ("float_fog_zip", True, 20, 0),
        ("float_levelset_zip", False, 20, 0),
        ("float_fog_upper_tile", True, 116, 191.5),
    ],
)
def test_nodes_are_nanovdbs_bit_for_bit(shared, file, fog, radius, center):
    ours = make_sphere(radius, fog=fog, center=[center] * 3)
    theirs = read_grid(shared / "grids" / f"{file}.nvdb")
    for field in ("box_min", "box_extent", "mask", "min", "max", "values"):
        assert ours.nodes("leaf")[field].tobytes() == theirs.nodes("leaf")[field].tobytes()
    for level in ("upper", "lower"):
        a, b = ours.nodes(level), theirs.nodes(level)
        for field in ("box", "tile_mask", "child_mask"):
            assert np.array_equal(a[field], b[field])
        assert a["table"]["value"].tobytes() == b["table"]["value"].tobytes()


@pytest.mark.parametrize("fog", [True, False])
@pytest.mark.parametrize(("radius", "half_width"), [(11.3, 1), (9, 2.5), (1.2, 6)])
def test_every_voxel_follows_the_definition(fog, radius, half_width):
    center, size = np.array([2040.2, -3.5, 0.7]), 0.5
    grid = make_sphere(radius, fog=fog, center=center, voxel_size=size, half_width=half_width)
    ijk = np.argwhere(np.ones((57, 57, 57))) + np.rint(center / size) - 28
    x, y, z = (ijk.astype(np.float32) - (center / size).astype(np.float32)).T
    d = np.sqrt(x * x + y * y + z * z) - np.float32(radius / size)
    found = probe(grid, ijk)
    assert np.array_equal(found.active, d <= 0 if fog else abs(d) < half_width)
    expected = (-d / half_width).clip(0, 1) if fog else d.clip(-half_width, half_width) * size
    in_a_node = found.level < 4
    np.testing.assert_allclose(found.value[in_a_node], expected[in_a_node], atol=1e-6)
    assert validate(grid) == "none"


def test_a_sphere_under_one_and_a_half_voxels_is_empty():
    assert [make_sphere(r, fog=True).header["active_voxels"] for r in (1.49, 1.5)] == [0, 19]


@pytest.mark.parametrize(
    ("radius", "options", "error", "cause"),
    [
        (0, {}, UsageError, "radius"),
        (np.nan, {}, UsageError, "radius"),
        (5, {"voxel_size": -1}, UsageError, "voxel size"),
        (5, {"half_width": 0.5}, UsageError, "half width"),
        (5, {"center": (0, 1e8, 0)}, UsageError, "within 16,777,216 voxels"),
        (1e6, {}, TooLargeError, "needs at least .* TB"),
        (5, {"half_width": 1e5}, TooLargeError, "needs at least"),
    ],
)
def test_refusals(radius, options, error, cause):
    with pytest.raises(error, match=cause):
        make_sphere(radius, fog=False, **options)


def test_nanovdbs_validator_passes_it(tool, tmp_path):
    path = save(make_sphere(20, fog=True), tmp_path / "fog.nvdb")
    command = [tool("nanovdb_validate", "libnanovdb-tools"), "-v", path]
    assert b"passed" in subprocess.run(command, capture_output=True).stdout
