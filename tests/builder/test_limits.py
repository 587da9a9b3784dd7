import numpy as np
import pytest

import vdbtool
from tests.helpers import build, column
from vdbtool import VdbtoolError, VdbtoolWarning
from vdbtool.builder.build import build_grid
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import TooLargeError


@pytest.mark.parametrize("y", [2**31 - 0.5, -(2**31) - 0.51, 1e308])
def test_an_index_beyond_int32_names_the_axis_and_the_size(device, y):
    with pytest.raises(VdbtoolError, match=r"at voxel size 1, y = .* beyond the 32-bit range"):
        build([[0, 0, 0], [np.nan, 0, 0], [1, y, 1]], 1, device=device)


def crowded_leaf(points):
    return np.concatenate([[[-50, 0, 0]], np.arange(3 * points).reshape(-1, 3) % 7, [[50, 0, 0]]])


def test_a_point_leaf_holds_65535_points_and_no_more(device):
    leaves = build(crowded_leaf(65_535), 1, type="points", device=device).nodes("leaf")
    assert leaves["totals"][:, -1].tolist() == [1, 65_535, 1]
    with pytest.raises(VdbtoolError, match=r"has 65,536 points.*65,535.*type='index'"):
        build(crowded_leaf(65_536), 1, type="points", device=device)


def test_auto_counts_what_it_cannot_keep(device):
    with pytest.warns(VdbtoolWarning, match="65,536 points.*index grid of counts"):
        grid = vdbtool.build(crowded_leaf(65_536), 1, device=device)
    assert grid.type == "index"
    assert column(grid.to("cpu")._buffer, "count").sum() == 65_538


@pytest.mark.parametrize(("free", "size"), [(10**8, "take 304 MB"), (10**6, "take at least")])
def test_a_grid_too_large_is_refused_with_its_size(backend, free, size):
    cloud = PointCloud(backend.asarray(np.indices((10, 10, 10)).reshape(3, -1).T * 4096.0))
    with pytest.raises(TooLargeError, match=size):
        build_grid(cloud, BuildOptions(1, type="index"), backend, memory_limit=free)


def test_a_grid_larger_than_the_machine_is_refused(device):
    """Two million tiles take 540 GB."""
    with pytest.raises(TooLargeError, match=r"would take .* GB, and .* is available"):
        build(np.indices((200, 100, 100)).reshape(3, -1).T * 4096, 1, type="index", device=device)


def test_dropped_points_and_empty_clouds_are_cautions(device):
    with pytest.warns(VdbtoolWarning, match="dropped 1 point with"):
        assert vdbtool.build([[0, 0, 0], [0, np.inf, 0]], device=device).active_voxels == 1
    with pytest.warns(VdbtoolWarning, match="no points"):
        assert vdbtool.build(np.empty((0, 3)), device=device).active_voxels == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"voxel_size": s}, "positive number") for s in (0, -1, np.nan, np.inf, 1e-300)),
        ({"voxel_size": 1, "resolution": 8}, "only one of"),
        ({"resolution": 1}, "from 2"),
        ({"points_per_voxel": 0}, "at least 1"),
        ({"origin": (0, np.nan, 0)}, "three numbers"),
        ({"type": "smoke"}, "unknown type 'smoke'"),
        ({"type": "index", "encoding": "voxel8"}, "is for point grids"),
        ({"name": "n" * 256}, "at most 255 bytes"),
        ({"device": "tpu"}, "unknown device"),
        ({"attributes": {"a": [1, 2]}}, r"shape \(1,\) or \(1, k\)"),
        ({"attributes": {"a": ["text"]}}, "real numbers"),
        ({"attributes": {"a": np.array([2**63], np.uint64)}}, "does not fit"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(VdbtoolError, match=message):
        vdbtool.build([[0, 0, 0]], **options)


@pytest.mark.parametrize(
    ("options", "warns"),
    [
        ({"encoding": "world32"}, True),
        ({"encoding": "grid32"}, True),
        ({"encoding": "grid32", "origin": (0, 5e6, 0)}, False),
        ({"encoding": "voxel32"}, False),
        ({"channels": ["position:float32"]}, True),
        ({"channels": ["position", "z:float32"]}, False),
        ({"channels": ["y"], "type": "float"}, True),
    ],
    ids=str,
)
def test_doubles_stored_more_coarsely_than_the_voxels(recwarn, options, warns):
    vdbtool.build(np.array([[0.0, 5e6, 400.0]]), 0.1, **options)
    assert ["steps of 0.5 near 5e+06" in str(w.message) for w in recwarn] == [True] * warns
