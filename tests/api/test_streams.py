"""The order of work on streams. A slow kernel holds each stream back, so a missing wait shows."""

from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vdbtool
from tests.helpers import write_ply, xyz_columns
from vdbtool.arrays import to_host

pytestmark = pytest.mark.gpu

XYZ = np.random.default_rng(0).uniform(1, 30, (2000, 3)).astype("f4")
LONG, SHORT = 200_000_000, 10_000_000  # cycles: about 0.1 s and 5 ms
LATE_COPY = """extern "C" __global__ void late_copy(
    long long cycles, const float* from, volatile float* to, long long count
) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
    for (long long i = 0; i < count; ++i) to[i] = from[i];
}"""


def counts(xyz, device):
    return vdbtool.build(xyz, 0.05, channels="count", device=device)


#: Each is given a grid with a voxel for each point, and something that holds ``XYZ``.
CALLS = {
    "points": lambda grid, xyz: vdbtool.build(xyz, 1, device=grid.device),
    "attributes": lambda grid, xyz: vdbtool.build(
        XYZ, 1, attributes={"a": xyz}, channels="a", device=grid.device
    ),
    "where": lambda grid, xyz: vdbtool.build(xyz, 1, where="z > 9", device=grid.device),
    "with_channel": lambda grid, xyz: grid.with_channel("a", xyz),
    "probe": lambda grid, xyz: grid.probe(xyz, world=True, sample="linear").channels["count"],
    "index": lambda grid, xyz: grid.index(xyz, world=True),
}
WITHOUT_INPUT = {
    "voxels": lambda grid, _: grid.voxels(),
    "channels": lambda grid, _: grid.channels["count"],
    "raster": lambda grid, _: grid.raster("count"),
    "to": lambda grid, _: grid.to("cpu").to(grid.device),
}


def assert_as_on_the_cpu(result, call):
    expected = call(counts(XYZ, "cpu"), XYZ)
    if isinstance(result, vdbtool.Grid):
        assert result.to_bytes() == expected.to_bytes()
    else:
        assert_array_equal(to_host(result), expected)


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def late_copy(cupy):
    """Holds CuPy's current stream back for some cycles, and then copies.

    It is one kernel, since CUDA may make other streams wait for a copy that is queued by itself.
    """
    kernel = cupy.RawKernel(LATE_COPY, "late_copy")

    def launch(cycles, source=None, out=None):
        kernel((1,), (1,), (cycles, source, out, 0 if out is None else out.size))

    launch(0)
    return launch


@pytest.fixture
def check_order(cupy, late_copy, grid):
    """Makes a call on ``ours``, with ``given``, while ``theirs`` has yet to fill ``xyz``."""

    def check(call, xyz, given, theirs, ours):
        source = cupy.asarray(XYZ)
        for _ in range(3):  # at first, loading kernels and allocating memory may wait by chance
            xyz.fill(0)
            cupy.cuda.Device().synchronize()
            with theirs:
                late_copy(LONG, source, xyz)
            with ours:
                assert_as_on_the_cpu(call(grid, given), call)

    return check


@pytest.fixture
def stream(cupy):
    return cupy.cuda.Stream(non_blocking=True)


@pytest.fixture
def grid():
    return counts(XYZ, "cuda")


@pytest.fixture
def lagging(cupy, late_copy, stream):
    """A block on ``stream``, in which whatever fills a new array starts late."""

    class Lag(cupy.cuda.MemoryHook):
        def malloc_postprocess(self, **_):
            late_copy(SHORT)

    @contextmanager
    def block():
        with stream, Lag():
            yield

    return block


class DlpackProducer:
    """An array of a library whose work is on a stream of its own."""

    def __init__(self, array, stream):
        self.array, self.stream, self.__dlpack_device__ = array, stream, array.__dlpack_device__
        self.consumers = set()

    def __dlpack__(self, **options):
        self.consumers.add(options.get("stream"))
        with self.stream:
            return self.array.__dlpack__(**options)


class InterfaceProducer:
    def __init__(self, array, stream):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"stream": stream.ptr}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("producer", [None, DlpackProducer, InterfaceProducer])
def test_an_input_is_read_after_it_is_written(cupy, check_order, stream, name, producer):
    theirs, xyz = cupy.cuda.Stream(non_blocking=True) if producer else stream, cupy.asarray(XYZ)
    given = producer(xyz, theirs) if producer else xyz
    check_order(CALLS[name], xyz, given, theirs, stream)
    if producer is DlpackProducer:  # which holds even where the GPU runs one stream at a time
        assert given.consumers == {stream.ptr}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("theirs_is_default", [False, True])
def test_a_tensor_is_read_after_it_is_written(
    cupy, torch, check_order, stream, name, theirs_is_default
):
    default = cupy.cuda.Stream.null
    ours, theirs = (stream, default) if theirs_is_default else (default, stream)
    tensor = torch.tensor(XYZ, device="cuda")
    xyz = cupy.from_dlpack(tensor)
    current = torch.cuda.ExternalStream(theirs.ptr) if theirs.ptr else torch.cuda.default_stream()
    with torch.cuda.stream(current):
        check_order(CALLS[name], xyz, tensor, theirs, ours)


@pytest.mark.parametrize("name", CALLS | WITHOUT_INPUT)
def test_a_call_leaves_nothing_running(cupy, stream, lagging, grid, name):
    """So its result may be used on another stream, and its input and its grid be reused."""
    call, xyz = (CALLS | WITHOUT_INPUT)[name], cupy.asarray(XYZ, blocking=True)
    for _ in range(2):
        with lagging():
            result = call(grid, xyz)
        assert stream.done
    xyz.fill(0)
    assert_as_on_the_cpu(result, call)


def test_a_result_that_pytorch_still_reads_is_not_written_over(torch, grid):
    other, expected = counts(XYZ + 50, "cuda"), to_host(grid.voxels())
    with torch.cuda.stream(torch.cuda.Stream()):
        kept = torch.empty(expected.shape, dtype=torch.int32, device="cuda")
        for _ in range(2):
            ijk = torch.from_dlpack(grid.voxels())
            torch.cuda._sleep(LONG)
            kept.copy_(ijk)
            del ijk
            other.voxels()
            torch.cuda.synchronize()
    assert_array_equal(kept.cpu(), expected)


@pytest.mark.parametrize("encoding", ["binary_little_endian", "ascii"])
def test_files_are_read_and_written_in_order(lagging, tmp_path, encoding):
    """Threads with streams of their own do these copies."""
    cloud = write_ply(tmp_path / "cloud.ply", xyz_columns(XYZ), encoding)

    def files(device):
        grid = vdbtool.build(vdbtool.read_points(cloud, device=device), 1, device=device)
        grid.save(tmp_path / "a.nvdb", checksum=True)
        vdbtool.load(tmp_path / "a.nvdb", device=device).export(tmp_path / "a.ply")
        return [(tmp_path / name).read_bytes() for name in ("a.nvdb", "a.ply")]

    with lagging():
        assert files("cuda") == files("cpu")
