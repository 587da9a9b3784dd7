import tracemalloc

import numpy as np
import pytest

from vdbtool.builder.channel_specs import parse_channels
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import UsageError
from vdbtool.jobs.build import build_file
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.resources import Resources, parse_limit
from vdbtool.kernels.device import CPU

LIMIT = 40 * 10**6


@pytest.mark.parametrize(
    ("text", "size"),
    [("4GB", 4 * 10**9), ("512m", 512 * 10**6), ("1.5 GiB", 3 << 29), ("2000000", 2 * 10**6)],
)
def test_limits(text, size):
    assert parse_limit(text) == size


@pytest.mark.parametrize("text", ["", "4", "-1GB", "nan", "1e9", "GB", "4 gigs", "999kB"])
def test_bad_limits(text):
    with pytest.raises(UsageError, match="such as 4GB"):
        parse_limit(text)


@pytest.mark.parametrize(
    ("voxel_size", "grid_type", "channels"),
    [
        (0.001, "points", []),
        (0.0001, "index", []),  # nearly a leaf for each point
        (0.001, "float", []),
        (0.001, "index", ["position", "z:median"]),
        (0.2, "index", ["position", "z:median"]),  # all in one leaf
    ],
)
def test_arrays_stay_within_the_limit(write_ply, tmp_path, voxel_size, grid_type, channels):
    xyz = np.random.default_rng(4).random((300_000, 3)) * (1, 1, 0.0003)
    inputs = Inputs([write_ply(tmp_path / "a.ply", xyz)] * 3)
    options = BuildOptions(voxel_size, type=grid_type, channels=parse_channels(channels))
    tracemalloc.start()
    try:
        build_file(
            inputs, options, Destination(str(tmp_path / "out")), CPU, resources=Resources(LIMIT)
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    (tmp_path / "out").unlink()
    assert peak < LIMIT
