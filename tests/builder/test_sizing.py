import numpy as np
import pytest

from tests.helpers import build, scattered, voxel_runs


def voxel_size(*args, **options):
    return build(*args, type="index", **options).transform.matrix[0, 0]


def sheet(n):
    uv = np.random.default_rng(0).uniform(0, 100, (n, 2))
    return np.column_stack([uv, 5 * np.sin(uv[:, 0] / 10)])


@pytest.mark.parametrize("resolution", [2, 64, 1000])
def test_resolution_is_the_length_of_the_longest_side(device, resolution):
    xyz = np.concatenate([scattered(300) + 1000.3, [[np.inf, 0, 0]]])
    box = build(xyz, resolution=resolution, device=device).root["box"]
    assert (box[1] - box[0] + 1).max() == resolution


@pytest.mark.parametrize("most", [1, 8])
def test_points_per_voxel_counts_distinct_positions(device, most):
    xyz = np.concatenate([sheet(150), np.zeros((30, 3)), -np.zeros((30, 3))])
    size = voxel_size(xyz, points_per_voxel=most, device=device)
    fullest = max(map(len, voxel_runs(xyz[:151], size).values()))
    assert most / 2 < fullest <= most
    assert size == voxel_size(xyz, points_per_voxel=most, device="cpu")


@pytest.mark.parametrize("n", [2_000, 300_000])
@pytest.mark.parametrize("shape", ["line", "sheet", "volume"])
def test_the_default_puts_a_few_points_in_each_voxel(n, shape):
    xyz = np.random.default_rng(0).uniform(0, 100, (n, 3))
    xyz = {"line": xyz * (1, 0, 0), "sheet": sheet(n), "volume": xyz}[shape]
    assert 1.5 < n / build(xyz, type="index", device="cpu").header["active_voxels"] < 40


def test_stray_points_do_not_change_the_default(device):
    clean = sheet(5000)
    strays = np.concatenate([[[9e5, 0, 0], [0, -4e4, 7e6], [np.nan] * 3], clean])
    assert voxel_size(strays, device=device) == voxel_size(clean, device="cpu")


@pytest.mark.parametrize("options", [{}, {"resolution": 10}, {"points_per_voxel": 1}])
@pytest.mark.parametrize("n", [0, 1, 5])
def test_a_cloud_with_no_extent_gets_unit_voxels(device, n, options):
    assert voxel_size(np.full((n, 3), 7.0), device=device, **options) == 1
