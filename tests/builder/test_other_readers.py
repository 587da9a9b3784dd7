"""Warp and NanoVDB's own tools read what we write."""

import io
import subprocess

import numpy as np
import pytest

import vdbtool
from tests.helpers import scattered, voxel_runs

XYZ = scattered(2000)
RUNS = voxel_runs(XYZ, 0.5)
VOXELS = np.array(list(RUNS), np.int32)
COUNTS = [len(rows) for rows in RUNS.values()]


@pytest.fixture
def saved(tmp_path):
    def save(codec="none", checksum=False, **options):
        path = tmp_path / "grid.nvdb"
        vdbtool.build(XYZ, 0.5, device="cpu", **options).save(path, codec=codec, checksum=checksum)
        return path

    return save


def volume(warp, path):
    return warp.Volume.load_from_nvdb(io.BytesIO(path.read_bytes()), device="cpu")


def look_up(warp, grid, ijk):
    """(float values, indices) as Warp's kernels find them."""
    from tests.warp_kernels import look_up

    out = warp.zeros(len(ijk), float, device="cpu"), warp.zeros(len(ijk), int, device="cpu")
    is_index = int(grid.is_index)
    coordinates = warp.array(ijk, warp.vec3i, device="cpu")
    warp.launch(look_up, len(ijk), [grid.id, coordinates, is_index, *out], device="cpu")
    return out[is_index].numpy().tolist()


@pytest.mark.parametrize("codec", ["none", "zip", "blosc"])
def test_warp_finds_the_same_voxels(warp, saved, codec):
    grid = volume(warp, saved(codec, checksum=True, type="index"))
    assert grid.get_voxels().numpy().tolist() == VOXELS.tolist()
    assert look_up(warp, grid, VOXELS) == list(range(len(VOXELS)))
    assert look_up(warp, grid, [[999, 0, 0]]) == [-1]
    assert list(grid.get_voxel_size()) == [0.5] * 3


def test_warp_builds_the_same_order_from_these_voxels(warp):
    shuffled = np.random.default_rng(0).permutation(VOXELS)
    theirs = warp.Volume.allocate_by_voxels(
        warp.array(shuffled, warp.vec3i, device="cpu"), 0.5, device="cpu"
    )
    ours = vdbtool.build(XYZ, 0.5, type="index", device="cpu")
    assert theirs.get_voxels().numpy().tolist() == ours.voxels().tolist()


def test_warp_finds_the_same_floats(warp, saved):
    assert look_up(warp, volume(warp, saved(type="float")), [*VOXELS, [999, 0, 0]]) == [*COUNTS, 0]


def test_warp_reads_the_points(warp, saved):
    order = np.concatenate(list(RUNS.values()))
    grid = volume(warp, saved(attributes={"row": np.arange(len(XYZ), dtype=np.uint16)}))
    assert grid.feature_array(0).numpy().tolist() == XYZ[order].tolist()
    assert grid.feature_array(1).numpy().tolist() == order.tolist()


@pytest.mark.parametrize("dtype", "uint8 int16 uint16 int32 uint32 int64 float32 float64".split())
def test_warp_reads_a_channel_of_each_type(warp, saved, dtype):
    values = np.arange(len(XYZ)) % 256
    grid = volume(warp, saved(attributes={"a": values}, channels=["count", f"a:first:{dtype}"]))
    assert [grid.get_feature_array_info(i).name for i in range(3)] == ["count", "a", "vdbtool"]
    assert grid.feature_array(0).numpy().tolist() == [0, *COUNTS]
    assert grid.feature_array(1).numpy().tolist() == [0, *(rows[0] % 256 for rows in RUNS.values())]


def test_warp_reads_vector_channels(warp, saved):
    color = (np.arange(XYZ.size) % 256).astype(np.uint8).reshape(-1, 3)
    grid = volume(
        warp, saved(attributes={"color": color}, channels=["position:last", "color:last"])
    )
    last = [rows[-1] for rows in RUNS.values()]
    assert grid.feature_array(0).numpy()[1:].tolist() == XYZ[last].tolist()
    assert grid.feature_array(1).numpy()[1:].tolist() == color[last].tolist()


@pytest.mark.parametrize(("width", "dtype"), [(2, "f8"), (4, "u1"), (5, "u2"), (32, "f4")])
def test_warp_reads_wide_rows_as_numbers_of_a_type_that_nanovdb_has(warp, saved, width, dtype):
    rows = (np.arange(len(XYZ) * width) % 251).astype(dtype).reshape(-1, width)
    grid = volume(warp, saved(attributes={"f": rows}, channels="f:last"))
    channel = grid.feature_array(0)
    last = [run[-1] for run in RUNS.values()]
    assert channel.reshape((-1, width)).numpy().tolist() == [[0] * width, *rows[last].tolist()]
    grid = volume(warp, saved(attributes={"f": rows}))
    attribute = grid.feature_array(1)
    order = np.concatenate(list(RUNS.values()))
    assert attribute.reshape((-1, width)).numpy().tolist() == rows[order].tolist()


@pytest.mark.parametrize("codec", ["none", "zip"])
def test_nanovdb_validates_the_float_grid(tool, saved, codec):
    def verdict(path):  # it exits with 0 whatever it finds
        command = [tool("nanovdb_validate", "libnanovdb-tools"), "-v", path]
        return subprocess.run(command, capture_output=True, text=True).stdout

    assert "passed" in verdict(saved(codec, type="float"))
    path = saved(type="float")
    start = path.read_bytes().index(b"NanoVDB0", 8)
    path.write_bytes(path.read_bytes()[:start] + b"X" + path.read_bytes()[start + 1 :])
    assert "passed" not in verdict(path)
