import numpy as np
import pytest

import vdbtool
from tests.helpers import write_ply, xyz_columns
from vdbtool.formats.clouds.opening import open_cloud
from vdbtool.jobs.describe import describe_cloud
from vdbtool.kernels.device import CPU


def describe(path):
    with open_cloud(path) as source:
        return describe_cloud(source, CPU)


@pytest.mark.parametrize("sample", ["knot.ply", "survey.laz"])
def test_the_suggestion_is_what_build_makes(samples, sample):
    suggested, cloud = (
        describe(samples / sample)["suggested"],
        vdbtool.read_points(samples / sample),
    )
    for kind in ("index", "points"):
        stats = vdbtool.build(cloud, type=kind, device="cpu").stats()
        assert suggested["bytes"][kind] == stats["bytes"]["total"]
        assert suggested["voxel_size"] == stats["voxel_size"][0]
        assert suggested["nodes"] == stats["nodes"]


def test_the_box_and_the_count_leave_out_what_is_not_finite(tmp_path):
    xyz = np.array([[1, 2, 3], [np.nan, 99, 0], [-1, 5, 3]])
    found = describe(write_ply(tmp_path / "a.ply", xyz_columns(xyz)))
    assert (found["points"], found["dropped"], found["bbox"]) == (2, 1, [[-1, 2, 3], [1, 5, 3]])
