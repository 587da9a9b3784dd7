"""Grids saved by a release open in every later one. Add files for a new format; never edit these.

Each was built at voxel size 0.5 and origin 1,2,3 from ``CLOUD``, and saved with zip and a checksum.
"""

from pathlib import Path

import numpy as np
import pytest

import vdbtool

FOLDER = Path(__file__).with_name("released")
CLOUD = vdbtool.PointCloud(
    np.array([[1.0, 2, 3], [1.1, 2, 3], [2.5, 2, 3.5]]),
    {"intensity": np.array([60_000, 3, 7], np.uint16), "color": np.eye(3, dtype=np.uint8) * 200},
    "EPSG:32632",
)
VOXELS = [[0, 0, 0], [3, 0, 1]]


@pytest.mark.parametrize("kind", ["points", "index", "float"])
def test_format_1_opens_whole(cli, kind):
    path = FOLDER / f"format-1-{kind}.nvdb"
    assert cli("validate", path).returncode == 0
    grid = vdbtool.load(path)
    stats = grid.stats()
    assert (grid.type, stats["points"], stats["crs"]) == (kind, 3, CLOUD.crs)
    assert (stats["voxel_size"], stats["origin"]) == ([0.5] * 3, [1, 2, 3])
    assert grid.voxels().tolist() == VOXELS
    assert grid.probe(VOXELS).value.tolist() == ([1, 2] if kind == "index" else [2, 1])


def test_format_1_channels_keep_their_types():
    channels = vdbtool.load(FOLDER / "format-1-index.nvdb").probe(VOXELS).channels
    assert {name: (rows.dtype.name, rows.tolist()) for name, rows in channels.items()} == {
        "count": ("uint32", [2, 1]),
        "intensity": ("uint16", [60_000, 7]),
        "color": ("uint8", [[100, 100, 0], [0, 0, 200]]),
    }


def test_format_1_points_keep_their_attributes(cli, tmp_path):
    cli("export", FOLDER / "format-1-points.nvdb", "-o", "points.npz")
    found = np.load(tmp_path / "points.npz")
    for name, rows in {"xyz": CLOUD.xyz, **CLOUD.attributes}.items():
        assert (found[name].dtype, found[name].tolist()) == (rows.dtype, rows.tolist())
