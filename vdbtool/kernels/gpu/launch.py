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

from vdbtool.arrays import Array, ceil_div
from vdbtool.kernels.gpu.compiler import Defines, code_of, load_module
from vdbtool.threads import in_threads

BLOCK, WARP = 256, 32  # as in common.cuh

_loading = threading.Lock()  # threads that need the same file wait for one to compile it


def launch(kernel: str, threads: int, *args: Any, block: int = BLOCK, **defines: Any) -> None:
    """Run ``file.kernel`` on at least ``threads`` threads of the current stream.

    Arguments are contiguous CuPy arrays, None (a null pointer), Python ints (``i64``), Python
    floats (``f64``), or structs, as ``by_value`` makes them.
    """
    if threads <= 0:
        return
    for arg in args:
        if type(arg) is cupy.ndarray and not arg._c_contiguous:
            raise ValueError(f"{kernel} was given an array that is not contiguous")
    function = _function(kernel, tuple(defines.items()), cupy.cuda.runtime.getDevice())
    function((ceil_div(threads, block),), (block,), args)


@cache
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


def address(array: Any) -> int:
    """Where a CuPy array begins, or 0 for None. Keep the array alive while that is used."""
    return 0 if array is None else array.data.ptr


def c_type(dtype: np.dtype) -> str:
    """The name in ``common.cuh`` of the type that holds a NumPy type's bits."""
    return f"{'u' if dtype.char in '?e' else dtype.kind}{8 * dtype.itemsize}"


def resident_threads() -> int:
    """The threads that the GPU can run at once: enough for a grid-stride loop."""
    return _resident_threads(cupy.cuda.runtime.getDevice())


def read_back(array: Any, count: int) -> list[int]:
    """Wait for the last ``count`` numbers of a uint32 array. Quicker than slicing and ``get``."""
    numbers = HostArray("I", bytes(4 * count))
    source = array.data + (array.nbytes - 4 * count)
    source.copy_to_host_async(numbers.buffer_info()[0], 4 * count)
    cupy.cuda.get_current_stream().synchronize()
    return numbers.tolist()


def clear(array: Any, nbytes: int) -> Array:
    """``array``, with its first bytes set to zero."""
    if nbytes:
        array.data.memset_async(0, nbytes)
    return array


def zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    array = cupy.empty(shape, dtype)
    return clear(array, array.nbytes)


@cache
def _resident_threads(gpu: int) -> int:
    attributes = cupy.cuda.Device(gpu).attributes
    return attributes["MultiProcessorCount"] * attributes["MaxThreadsPerMultiProcessor"]


@cache
def _function(kernel: str, defines: Defines, gpu: int) -> Any:
    file, name = kernel.split(".")
    with _loading:
        return _module(file, defines, gpu).get_function(name)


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
