import numpy as np
import pytest

import vdbtool
from tests.helpers import assert_same_bytes, build, scattered
from vdbtool.formats.clouds.poses import moved, pose_of

POSE = pose_of((0.9, 0.1, -0.2, 0.4), (0.5, -0.25, 7))


def placed(xyz):
    return np.stack(moved([*xyz.astype(np.float64).T], POSE), axis=1)


@pytest.mark.parametrize("least", [0.1, 0.9])
@pytest.mark.parametrize(
    "channels", [(), ("count",), ("v:median", "v2=v:sum"), ("z:max",)], ids=str
)
def test_it_is_the_grid_of_points_chosen_and_moved_beforehand(device, least, channels):
    xyz, v = scattered(5000), np.random.default_rng(2).random(5000)
    xyz[::97, 1], xyz[v < 0.01] = np.nan, 1e30
    options = dict(type="index", channels=channels)
    with pytest.warns(vdbtool.VdbtoolWarning, match=f"dropped {(v[::97] > least).sum()} "):
        select = dict(where=f"v > {least}", transform=POSE, device=device)
        found = vdbtool.build(xyz, 0.5, attributes={"v": v}, **select, **options)
    kept = v > least
    expected = build(placed(xyz[kept]), 0.5, attributes={"v": v[kept]}, device="cpu", **options)
    assert_same_bytes(found._buffer, expected)


def test_a_point_moved_out_of_range_is_reported_where_it_lands(device):
    far = np.column_stack([np.eye(3), [0, 5e9, 0]])
    with pytest.raises(vdbtool.VdbtoolError, match="y = 5000000001 has voxel index"):
        vdbtool.build(np.eye(3), 1, type="index", transform=far, device=device)


@pytest.mark.gpu
def test_a_large_cloud_with_strays():
    rng = np.random.default_rng(3)
    xyz, v = rng.random((4_300_000, 3), np.float32) * 60, rng.random(4_300_000, np.float32)
    xyz[5::40_000] *= 300
    select = dict(attributes={"v": v}, where="v > 0.3", transform=POSE)
    found = build(xyz, 1, channels="count", device="cuda", **select)
    assert_same_bytes(found, build(placed(xyz[v > 0.3]), 1, channels="count", device="cpu"))


def kept_rows(where, **attributes):
    """Of three points, whose x is their row and whose y is 0, 1 and 0."""
    xyz = [[0, 0, 0], [1, 1, 0], [2, 0, 0]]
    return vdbtool.build(xyz, 1, attributes=attributes, where=where).voxels()[:, 0].tolist()


def test_a_name_means_what_it_does_in_a_channel():
    with pytest.warns(vdbtool.VdbtoolWarning, match="for the coordinate, write Y"):
        assert kept_rows("y > 0", y=[1, 0, 1]) == [0, 2]
    assert kept_rows("Y > 0", y=[1, 0, 1]) == [1]
    assert kept_rows("color_2 > 0 or normal_0 > 0", color=np.eye(3), normal=np.eye(3)) == [0, 2]
    with pytest.raises(vdbtool.VdbtoolError, match=r"'f' is a vector; .* f_0 to f_99$"):
        kept_rows("f > 0", f=np.ones((3, 100)))
