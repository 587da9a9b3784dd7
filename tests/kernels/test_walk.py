"""The walk, and a point grid's points."""

import gzip

import numpy as np
import pytest

from tests.grids import build, cloud, copied, own, points_of, probe, references
from vdbtool.arrays import to_host
from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.encodings import ENCODINGS
from vdbtool.kernels.walk import Walk


def test_active_cells_are_what_lookups_find(shared, backend):
    for grid, truth in references(shared):
        walk, covered = Walk(grid, backend), 0
        for cells in (*walk.voxels(), *walk.tiles()):
            far_corner = probe(grid, to_host(cells.ijk)[::7] + (cells.span - 1), channels=())
            assert far_corner.active.all()
            assert set(far_corner.level) == {cells.depth}
            assert np.array_equal(far_corner.value, to_host(cells.value)[::7]), grid.source
            covered += len(cells) * cells.span**3
        assert covered == truth["active_voxel_count"]


def test_voxels_come_in_storage_order_in_bounded_batches(backend):
    batches = list(Walk(own("index"), backend).voxels(size=50))
    assert len(batches) > 5 and max(map(len, batches)) < 150
    indices = np.concatenate([to_host(voxels.value) for voxels in batches])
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
def test_points_come_back_with_their_attributes(encoding, error, backend):
    xyz, attributes = cloud()
    attributes = {**attributes, "row": np.arange(len(xyz), dtype=np.int32)}
    grid = build(xyz, 0.7, origin=(1, 2, 3), encoding=encoding, attributes=attributes)
    points = points_of(grid, backend, size=64)
    rows = points["row"]
    assert sorted(rows) == list(range(len(xyz)))
    assert np.abs(points["xyz"] - xyz[rows]).max() <= error
    assert np.array_equal(points["ijk"], probe(grid, xyz[rows], world=True).ijk)
    for name, values in attributes.items():
        assert (points[name].dtype, points[name].tolist()) == (values.dtype, values[rows].tolist())


def test_nanovdbs_own_points_decode(shared, backend):
    lines = gzip.decompress(
        (shared / "dragon" / "dragon_vrip_res4.ply.gz").read_bytes()
    ).splitlines()
    xyz = np.loadtxt(lines[lines.index(b"end_header") + 1 :][:5205], np.float32)
    *_, ids = points_of(read_grid(shared / "grids" / "gpu_points_id.nvdb.gz"), backend).values()
    for encoding in set(ENCODINGS) - {"id", "world64", "grid64"}:
        points = points_of(read_grid(shared / "grids" / f"gpu_points_{encoding}.nvdb.gz"), backend)
        error = 1 / 256 / 255 if encoding == "voxel8" else 1e-7
        assert np.abs(points["xyz"] - xyz[ids]).max() <= error


def test_voxels_that_share_their_points_are_refused(backend):
    grid = copied(own("points"))
    grid.nodes("leaf")["first"], grid.nodes("leaf")["totals"] = 0, np.arange(512)
    grid.nodes("leaf")["mask"] = 2**64 - 1
    with pytest.raises(VdbtoolError, match="hold more than its 600 points"):
        points_of(grid, backend)
