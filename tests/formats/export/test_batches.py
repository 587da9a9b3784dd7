"""A file does not depend on the back end, the number of cores or where batches end."""

import zlib

import laspy
import numpy as np
import pytest
from imagecodecs import blosc_encode
from numpy.testing import assert_array_equal

from tests.render.scenes import grid_of
from vdbtool.formats.nvdb.blosc import blosc_frame
from vdbtool.formats.nvdb.deflate import deflate
from vdbtool.jobs.export import TABLE_FORMATS, ExportOptions, export
from vdbtool.kernels.device import CPU
from vdbtool.ops.sphere import make_sphere

pytestmark = pytest.mark.filterwarnings("ignore::vdbtool.VdbtoolWarning")


@pytest.fixture(scope="module")
def lidar():
    """Several batches and LAZ chunks. Only one point's values say how each field is stored."""
    random, count = np.random.default_rng(0), 120_000
    xyz = random.random((count, 3)) * (300, 40, 2) + (5e5, -4e6, 0)
    attributes = {
        "return_number": random.integers(0, 6, count, "u1"),
        "withheld": random.integers(0, 2, count, "i4"),
        "color": random.integers(0, 256, (count, 3), "u2"),
        "gps_time": random.random(count, "f4"),
        "id": random.integers(-(2**53), 2**53, count),
        "user_data": np.ones(count, "f4"),
        "half": random.random(count).astype("f2"),
        "intensity": random.random(count, "f4"),
    }
    last = xyz[:, 0].argmax()
    attributes["color"][last], attributes["user_data"][last] = 4000, 1e-45
    attributes["gps_time"][last], attributes["half"][last] = -1e-45, -np.nan
    return grid_of(xyz, attributes=attributes)


@pytest.mark.parametrize("format", TABLE_FORMATS)
def test_points_are_the_same_bytes_everywhere(exported, use_cores, tmp_path, lidar, format):
    use_cores(1)
    export(lidar, tmp_path / "alone", ExportOptions(format), CPU, lambda _: None)
    use_cores(5)
    assert exported(lidar, format).read_bytes() == (tmp_path / "alone").read_bytes()


@pytest.mark.parametrize("format", ["laz", "nvdb"])
def test_voxels_and_tiles_are_the_same_bytes_everywhere(exported, use_cores, tmp_path, format):
    grid, options = make_sphere(36, fog=True), {"codec": "zip"} if format == "nvdb" else {}
    use_cores(1)
    export(grid, tmp_path / "alone", ExportOptions(format, **options), CPU, lambda _: None)
    use_cores(5)
    assert exported(grid, format, **options).read_bytes() == (tmp_path / "alone").read_bytes()


@pytest.mark.parametrize("what", ["voxels", "points"])
def test_vdb_is_the_same_everywhere_but_for_its_uuid(exported, use_cores, tmp_path, lidar, what):
    use_cores(1)
    export(lidar, tmp_path / "alone", ExportOptions("vdb", what), CPU, lambda _: None)
    use_cores(5)
    found = exported(lidar, "vdb", what=what).read_bytes()
    assert found[57:] == (tmp_path / "alone").read_bytes()[57:]


def test_the_las_header_and_fields_suit_every_batch(exported, lidar):
    las = laspy.read(exported(lidar, "las"))
    assert_array_equal([las.header.mins, las.header.maxs], [las.xyz.min(0), las.xyz.max(0)])
    returns = np.bincount(np.asarray(las.return_number), minlength=16)
    assert_array_equal(las.header.number_of_points_by_return, returns[1:])
    assert las.header.point_count == 120_000 and returns[:6].all()
    assert (las.red.max(), las["user_data_2"].min()) == (4000, np.float32(1e-45))
    assert 0 < np.mean(las.withheld) < 1 and set(las.number_of_returns) == {1}


def test_progress_counts_each_row_once(backend, tmp_path, lidar):
    counts = []
    export(lidar, tmp_path / "a", ExportOptions("npz"), backend, counts.append)
    assert sum(counts) == 120_000


@pytest.mark.parametrize("sizes", [[], [0], [1], [736, 3 << 20, 65_521]])
def test_deflated_blocks_are_one_zlib_stream(use_cores, sizes):
    pieces = [np.random.default_rng(0).integers(250, 256, size, "u1") for size in sizes]
    streams = set()
    for cores in (1, 5):
        use_cores(cores)
        streams.add(b"".join(deflate(pieces)))
    [stream] = streams
    assert zlib.decompress(stream) == b"".join(pieces)


@pytest.mark.parametrize(("size", "kinds"), [(1, 1), (9 << 18, 5), (1 << 19, 2**32)])
def test_a_blosc_frame_is_the_one_that_a_single_thread_writes(use_cores, size, kinds):
    words = np.random.default_rng(0).integers(0, kinds, size + 7, "u4")
    words[1 << 19 : 1 << 20] = 0  # blocks that are finished before the first
    use_cores(5)
    alone = blosc_encode(words.data, 9, compressor="lz4", shuffle=1, numthreads=1)
    assert blosc_frame(words.view("u1").data) == alone
