"""Other libraries' arrays give what NumPy's give, and are not copied."""

import numpy as np
import pyarrow
import pytest
from numpy.testing import assert_array_equal

import vdbtool
from vdbtool.api.interop import adopt
from vdbtool.arrays import on_gpu, to_host

RNG = np.random.default_rng(0)
XYZ = RNG.integers(-20, 20, (300, 3)).astype("f4") / 4  # which bfloat16 holds exactly
HEAT = RNG.integers(0, 100, 300).astype("f4")
COLOR = RNG.integers(0, 256, (300, 3)).astype("u1")
WIDE = RNG.integers(0, 100, (300, 8)).astype("f4")


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyCudaInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def answers(make, device):
    """What each function that takes arrays gives for those that ``make`` makes of NumPy's."""
    options = dict(channels=["heat:max", "color:first", "z:median", "f"], device=device)
    attributes = {"heat": make(HEAT), "color": make(COLOR), "f": make(WIDE)}
    grid = vdbtool.build(make(XYZ), 2, origin=make(XYZ[0]), attributes=attributes, **options)
    columns = {axis: make(XYZ[:, i].copy()) for i, axis in enumerate("xyz")}
    marked = grid.with_channel("mark", make(WIDE[: grid.active_voxels]))
    chosen = dict(crop=make(np.float32([-3, -3, 3, 3])), transform=make(np.eye(4, dtype="f4")))
    points = vdbtool.build(vdbtool.PointCloud(make(XYZ), attributes), 2, device=device, **chosen)
    table = vdbtool.build(columns | attributes, make(np.float32([1, 2, 4])), **options)
    return {
        "grids": [each.to_bytes() for each in (marked, points, table)],
        "index": grid.index(make(XYZ), world=True),
        "probe": grid.probe(make(XYZ), world=True, sample="linear").channels["heat"],
    }


def check(make, device, is_on_gpu):
    found, expected = answers(make, device), answers(np.asarray, "cpu")
    assert found.pop("grids") == expected["grids"]
    for name, rows in found.items():
        assert on_gpu(rows) == is_on_gpu
        assert_array_equal(to_host(rows), expected[name])


def address(array):
    return array.data.ptr if on_gpu(array) else array.ctypes.data


def test_dlpack_alone_will_do(backend, device):
    check(lambda rows: OnlyDlpack(backend.asarray(rows)), device, backend.is_gpu)
    xyz = backend.asarray(XYZ)
    assert address(adopt(OnlyDlpack(xyz), "points")) == address(xyz)


def test_a_column_that_dlpack_cannot_carry_is_still_taken():
    attributes = {"heat": pyarrow.array([1.0, None]), "seen": pyarrow.array([True, True])}
    grid = vdbtool.build(np.zeros((2, 3)), 1, attributes=attributes, channels=["heat", "seen:sum"])
    assert {name: rows.tolist() for name, rows in grid.channels.items()} == dict(heat=[1], seen=[2])


def test_a_refusal_is_our_error():
    with pytest.raises(vdbtool.VdbtoolError, match=r"cannot take attribute 'a' \(DLPack only"):
        vdbtool.build(XYZ, attributes={"a": OnlyDlpack(HEAT.astype(">f4"))})


def test_warp(warp, backend):
    def make(rows):
        vector = {"f": warp.vec3, "u": warp.vec3ub}[rows.dtype.kind]
        return warp.array(rows, vector if rows.shape[1:] == (3,) else float, device="cpu")

    check(make, backend.name, False)
    xyz = make(XYZ)
    assert address(adopt(xyz, "points")) == xyz.ptr
    with pytest.raises(vdbtool.VdbtoolError, match="Warp's bfloat16"):
        vdbtool.build(XYZ, attributes={"a": warp.zeros(len(XYZ), warp.bfloat16, device="cpu")})


@pytest.mark.gpu
class TestOnTheGpu:
    @pytest.fixture
    def cupy(self, monkeypatch):
        monkeypatch.delenv("VDBTOOL_DEVICE", raising=False)
        return pytest.importorskip("cupy")

    @pytest.mark.parametrize("kind", [OnlyDlpack, OnlyCudaInterface])
    def test_either_protocol_is_built_where_it_is_or_where_it_is_told(self, cupy, kind):
        xyz = cupy.asarray(XYZ)
        assert address(adopt(kind(xyz), "points")) == address(xyz)
        assert vdbtool.build(kind(xyz), 1).device == "cuda:0"
        for device in ("cuda", "cpu"):
            check(lambda rows: kind(cupy.asarray(rows)), device, True)

    @pytest.mark.parametrize("offset", [1, 4])
    @pytest.mark.parametrize("padding", [0, 1, 4])
    def test_rows_may_start_anywhere(self, cupy, offset, padding):
        def make(rows):
            strides = rows.strides[0] + padding, *rows.strides[1:]
            raw = np.zeros(offset + len(rows) * strides[0], "u1")
            np.ndarray(rows.shape, rows.dtype, raw, offset, strides)[...] = rows
            return cupy.ndarray(rows.shape, rows.dtype, cupy.asarray(raw).data + offset, strides)

        check(make, "cuda", True)

    def test_a_table_may_be_partly_on_the_host(self, cupy):
        grid = vdbtool.build({"x": XYZ[:, 0], "y": cupy.asarray(XYZ)[:, 1], "z": XYZ[:, 2]}, 1)
        assert grid.to_bytes() == vdbtool.build(XYZ, 1, device="cpu").to_bytes()

    def test_arrays_on_another_gpu(self, cupy):
        if cupy.cuda.runtime.getDeviceCount() < 2:
            pytest.skip("needs a GPU besides the first")
        check(lambda rows: OnlyDlpack(cupy.asarray(rows)), "cuda:1", True)


def floats(change):
    return lambda tensor: change(tensor) if tensor.is_floating_point() else tensor


TENSORS = {
    "plain": lambda tensor: tensor,
    "requires grad": floats(lambda tensor: tensor.requires_grad_() * 1),
    "bfloat16": floats(lambda tensor: tensor.bfloat16()),
    "float16": floats(lambda tensor: tensor.half()),
    "strided": lambda tensor: tensor.repeat_interleave(2, 0)[::2],
    "transposed": lambda tensor: tensor.t().contiguous().t(),
    "offset": lambda tensor: tensor.new_empty(len(tensor) + 1, *tensor.shape[1:])[1:].copy_(tensor),
    "negated lazily": floats(lambda tensor: (tensor * -1j).conj().imag),
}


@pytest.mark.gpu
@pytest.mark.parametrize("place", ["cpu", "cuda"])
class TestPyTorch:
    @pytest.mark.parametrize("kind", TENSORS)
    def test_tensors(self, torch, place, kind):
        def make(rows):
            return TENSORS[kind](torch.tensor(rows, device=place))

        check(make, "cuda", place == "cuda")

    def test_nothing_is_copied_either_way(self, torch, place):
        xyz = torch.tensor(XYZ, device=place, requires_grad=True)
        assert address(adopt(xyz, "points")) == xyz.data_ptr()
        rows = vdbtool.build(xyz, 1, device=place).index(xyz, world=True)
        assert torch.from_dlpack(rows).data_ptr() == address(rows)

    def test_no_rows_and_sparse_rows(self, torch, place):
        nothing = torch.empty((0, 3), device=place)
        assert vdbtool.build(nothing, 1, device=place).index(nothing).shape == (0,)
        with pytest.raises(vdbtool.VdbtoolError, match="cannot take positions"):
            vdbtool.build(torch.eye(3, device=place).to_sparse())


@pytest.mark.gpu
def test_pinned_tensors(torch):
    check(lambda rows: torch.tensor(rows).pin_memory(), "cuda", False)


@pytest.mark.gpu
@pytest.mark.parametrize("place", ["cpu", "gpu"])
@pytest.mark.parametrize("real", ["float32", "bfloat16"])
def test_jax(jax, place, real):
    def make(rows):
        array = jax.device_put(rows, jax.devices(place)[0])
        return array.astype(real) if rows.dtype.kind == "f" else array

    check(make, "cuda", place == "gpu")
    xyz = jax.device_put(XYZ, jax.devices(place)[0])
    assert address(adopt(xyz, "points")) == xyz.unsafe_buffer_pointer()
    rows = vdbtool.build(xyz, 1).index(xyz, world=True)
    assert_array_equal(jax.numpy.from_dlpack(rows), to_host(rows))
