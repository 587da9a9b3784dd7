"""Launch kernels. Launchers say how much work there is; only this module knows about grids."""

import math
import threading
from array import array as HostArray
from collections.abc import Callable
from functools import cache
from struct import Struct
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from vdbtool.arrays import Array, ceil_div
from vdbtool.kernels.gpu.compiler import Defines, code_of, load_module
from vdbtool.threads import in_threads

BLOCK, WARP, MOST_BLOCKS = 256, 32, 1024  # as in common.cuh
MOST_WARPS = MOST_BLOCKS * BLOCK // WARP

_loading = threading.Lock()  # threads that need the same file wait for one to compile it


def launch(kernel: str, threads: int, *args: Any, block: int = BLOCK, **defines: Any) -> None:
    """Run ``file.kernel`` on at least ``threads`` threads of the current stream.

    Arguments are contiguous CuPy arrays, device memory, None (a null pointer), Python ints
    (``i64``), Python floats (``f64``), or structs, as ``by_value`` makes them.
    """
    if threads <= 0:
        return
    for arg in args:
        if type(arg) is cupy.ndarray and not arg._c_contiguous:
            raise ValueError(f"{kernel} was given an array that is not contiguous")
    function = _function(kernel, tuple(defines.items()), runtime.getDevice())
    function((ceil_div(threads, block),), (block,), args)


def launch_together(
    kernel: str, threads: int, *args: Any, block: int = BLOCK, shared: int = 0, **defines: Any
) -> None:
    """Run a kernel whose blocks wait for each other, and so must all be on the GPU at once.

    It gets about ``threads`` threads, as far as they fit, and a block on every multiprocessor.
    ``shared`` is a block's bytes of dynamic shared memory.
    """
    how = kernel, tuple(defines.items()), runtime.getDevice(), block, shared
    function, least, most = _cooperative(*how)
    function((min(max(threads // block, least), most),), (block,), args, shared, None, True)


def synchronize() -> None:
    cupy.cuda.get_current_stream().synchronize()


def compile_together(*files: tuple[str, Defines]) -> None:
    """Have files ready that are about to be needed one after another, so as to use every core."""
    capability = int(cupy.cuda.Device().compute_capability)
    with _loading:
        in_threads(lambda file: code_of(*file, capability), files)


def struct(**fields: Any) -> np.dtype:
    """The twin of a kernel's struct, laid out as C does it. A test holds the two together."""
    return np.dtype(list(fields.items()), align=True)


def by_value(dtype: np.dtype, *numbers: object) -> np.ndarray:
    """A struct argument, as plain bytes: CuPy takes several times longer to pass a record."""
    pack, opaque = _packer(dtype)
    return np.frombuffer(pack(*numbers), opaque)


def one_struct(*parts: np.ndarray) -> np.ndarray:
    """A struct argument whose fields are these, which must need no padding between them."""
    return np.frombuffer(whole := b"".join(map(bytes, parts)), f"V{len(whole)}")


def address(array: Any) -> int:
    """Where a CuPy array begins, or 0 for None. Keep the array alive while that is used."""
    return 0 if array is None else array.data.ptr


def addresses(*arrays: Any) -> list[int]:
    """``address`` of arrays that a kernel takes to be contiguous."""
    for array in arrays:
        if array is not None and not array._c_contiguous:
            raise ValueError("a kernel was given an array that is not contiguous")
    return [0 if array is None else array.data.ptr for array in arrays]


@cache
def c_type(dtype: np.dtype) -> str:
    """The name in ``common.cuh`` of the type that holds a NumPy type's bits."""
    return f"{'u' if dtype.char in '?e' else dtype.kind}{8 * dtype.itemsize}"


def resident_threads() -> int:
    """The threads that the GPU can run at once: enough for a grid-stride loop."""
    attributes = _attributes(runtime.getDevice())
    return attributes["MultiProcessorCount"] * attributes["MaxThreadsPerMultiProcessor"]


def cache_bytes() -> int:
    """The size of the GPU's L2 cache."""
    return _attributes(runtime.getDevice())["L2CacheSize"]


def usable_cache() -> int:
    """The bytes within which random accesses stay quick: both halves of an H100's keep a copy."""
    return cache_bytes() * 3 // 5


def shared_bytes() -> int:
    """The most shared memory that a block can have."""
    return _attributes(runtime.getDevice())["MaxSharedMemoryPerBlockOptin"]


def read_back(array: Any, count: int) -> list[int]:
    """Wait for the last ``count`` numbers of a uint32 array. Quicker than slicing and ``get``."""
    numbers = HostArray("I", bytes(4 * count))
    source = array.data + (array.nbytes - 4 * count)
    source.copy_to_host_async(numbers.buffer_info()[0], 4 * count)
    synchronize()
    return numbers.tolist()


def clear(array: Any, nbytes: int) -> Array:
    """``array``, with its first bytes set to zero."""
    if nbytes:
        array.data.memset_async(0, nbytes)
    return array


def cleared(nbytes: int) -> Any:
    """Zeroed device memory, for what only kernels look at."""
    memory = cupy.cuda.alloc(nbytes)
    memory.memset_async(0, nbytes)
    return memory


def zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    array = cupy.empty(shape, dtype)
    return clear(array, array.nbytes)


@cache
def _attributes(gpu: int) -> dict[str, int]:
    return cupy.cuda.Device(gpu).attributes


@cache
def _function(kernel: str, defines: Defines, gpu: int) -> Any:
    file, name = kernel.split(".")
    with _loading:
        return _module(file, defines, gpu).get_function(name)


@cache
def _cooperative(kernel: str, defines: Defines, gpu: int, block: int, shared: int) -> Any:
    """The function, and the fewest and the most blocks that it runs on."""
    function, units = _function(kernel, defines, gpu), _attributes(gpu)["MultiProcessorCount"]
    limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    driver.funcSetAttribute(function.ptr, limit, shared)
    each = driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, block, shared)
    return function, units, min(units * each, MOST_BLOCKS)


@cache
def _module(file: str, defines: Defines, gpu: int) -> Any:
    return load_module(file, defines, int(cupy.cuda.Device(gpu).compute_capability))


@cache
def _packer(dtype: np.dtype) -> tuple[Callable[..., bytes], np.dtype]:
    def codes(part: np.dtype) -> str:
        if part.names:
            padding = "0" + np.dtype(f"u{part.alignment}").char
            return "".join(codes(part[name]) for name in part.names) + padding
        return f"{part.itemsize}s" if part.kind == "S" else part.base.char * math.prod(part.shape)

    return Struct(codes(dtype)).pack, np.dtype(f"V{dtype.itemsize}")
