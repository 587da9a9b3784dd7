"""The walk, and a point grid's points."""

import gzip

import numpy as np
import pytest

from tests.grids import build, cloud, copied, own, references
from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.encodings import ENCODINGS
from vdbtool.kernels.walk import Walk
from vdbtool.query.points import walk_points
from vdbtool.query.probe import probe


def test_active_cells_are_what_lookups_find(shared):
    for grid, truth in references(shared):
        walk, covered = Walk(grid), 0
        for cells in (*walk.voxels(), *walk.tiles()):
            far_corner = probe(grid, cells.ijk[::7] + (cells.span - 1), channels=())
            assert far_corner.active.all()
            assert set(far_corner.level) == {cells.depth}
            assert np.array_equal(far_corner.value, cells.value[::7]), grid.source
            covered += len(cells) * cells.span**3
        assert covered == truth["active_voxel_count"]


def test_voxels_come_in_storage_order_in_bounded_batches():
    batches = list(Walk(own("index")).voxels(size=50))
    assert max(map(len, batches)) == 50
    indices = np.concatenate([voxels.value for voxels in batches])
    assert indices.tolist() == list(range(1, own("index").header["active_voxels"] + 1))


@pytest.mark.parametrize(
    ("encoding", "error"),
    [
        ("world32", 0),
        ("world64", 0),
        ("grid64", 1e-12),
        ("grid32", 1e-4),
        ("voxel32", 1e-7),
        ("voxel16", 0.7 / 65535),
        ("voxel8", 0.7 / 255),
    ],
)
def test_points_come_back_with_their_attributes(encoding, error):
    xyz, attributes = cloud()
    attributes = {**attributes, "row": np.arange(len(xyz), dtype=np.int32)}
    grid = build(xyz, 0.7, origin=(1, 2, 3), encoding=encoding, attributes=attributes)
    batches = list(walk_points(Walk(grid), size=64))
    assert max(len(points.ijk) for points in batches) == 64
    rows = np.concatenate([points.attributes["row"] for points in batches])
    assert sorted(rows) == list(range(len(xyz)))
    assert np.abs(np.concatenate([p.xyz for p in batches]) - xyz[rows]).max() <= error
    assert np.array_equal(
        np.concatenate([p.ijk for p in batches]), probe(grid, xyz[rows], world=True).ijk
    )
    for name, values in attributes.items():
        read = np.concatenate([points.attributes[name] for points in batches])
        assert (read.dtype, read.tolist()) == (values.dtype, values[rows].tolist())


def test_nanovdbs_own_points_decode(shared):
    lines = gzip.decompress(
        (shared / "dragon" / "dragon_vrip_res4.ply.gz").read_bytes()
    ).splitlines()
    xyz = np.loadtxt(lines[lines.index(b"end_header") + 1 :][:5205], np.float32)
    [ids] = walk_points(Walk(read_grid(shared / "grids" / "gpu_points_id.nvdb.gz")))
    assert ids.xyz is None
    for encoding in set(ENCODINGS) - {"id", "world64", "grid64"}:
        [points] = walk_points(Walk(read_grid(shared / "grids" / f"gpu_points_{encoding}.nvdb.gz")))
        error = 1 / 256 / 255 if encoding == "voxel8" else 1e-7
        assert np.abs(points.xyz - xyz[ids.attributes["id"]]).max() <= error


def test_voxels_that_share_their_points_are_refused():
    grid = copied(own("points"))
    grid.nodes("leaf")["first"], grid.nodes("leaf")["totals"] = 0, np.arange(512)
    grid.nodes("leaf")["mask"] = 2**64 - 1
    with pytest.raises(VdbtoolError, match="hold more than its 600 points"):
        list(walk_points(Walk(grid)))
