"""Launch kernels. Launchers say how much work there is; only this module knows about grids."""

import struct
import threading
from array import array as HostArray
from functools import cache
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.gpu.compiler import load_cubin

BLOCK = 256  # as in common.cuh

_loading = threading.Lock()  # threads that need the same file wait for one to compile it

#: The names that common.cuh gives to NumPy's types, for a kernel's ``-D`` values.
C_TYPES = {
    np.dtype(code): f"{code[0]}{8 * int(code[1])}"
    for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")
}


def launch(kernel: str, threads: int, *args: Any, block: int = BLOCK, **defines: object) -> None:
    """Run ``file.kernel`` on at least ``threads`` threads of the current stream.

    Arguments are contiguous CuPy arrays, None (a null pointer), Python ints (``i64``), Python
    floats (``f64``), or structs, as ``by_value`` makes them or as NumPy records.
    """
    if threads <= 0:
        return
    for arg in args:
        if type(arg) is cupy.ndarray and not arg._c_contiguous:
            raise ValueError(f"{kernel} was given an array that is not contiguous")
    function = _function(kernel, tuple(defines.items()), cupy.cuda.runtime.getDevice())
    function((-(-threads // block),), (block,), args)


def by_value(layout: str, *fields: float | bytes) -> np.ndarray:
    """A struct argument. CuPy takes several times longer to pass a structured array."""
    return np.frombuffer(struct.pack(layout, *fields), _opaque(layout))


def resident_threads() -> int:
    """The threads that the GPU can run at once: enough for a grid-stride loop."""
    return _resident_threads(cupy.cuda.runtime.getDevice())


def read_back(array: Array, count: int) -> list[int]:
    """Wait for the last ``count`` numbers of a uint32 array. Quicker than slicing and ``get``."""
    numbers = HostArray("I", bytes(4 * count))
    source = array.data + (array.nbytes - 4 * count)
    source.copy_to_host_async(numbers.buffer_info()[0], 4 * count)
    cupy.cuda.get_current_stream().synchronize()
    return numbers.tolist()


def zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    array = cupy.empty(shape, dtype)
    if array.nbytes:
        array.data.memset_async(0, array.nbytes)
    return array


@cache
def _opaque(layout: str) -> np.dtype:
    return np.dtype((np.void, struct.calcsize(layout)))


@cache
def _resident_threads(gpu: int) -> int:
    attributes = cupy.cuda.Device(gpu).attributes
    return attributes["MultiProcessorCount"] * attributes["MaxThreadsPerMultiProcessor"]


@cache
def _function(kernel: str, defines: tuple[tuple[str, object], ...], gpu: int) -> Any:
    file, name = kernel.split(".")
    with _loading:
        return _module(file, defines, gpu).get_function(name)


@cache
def _module(file: str, defines: tuple[tuple[str, object], ...], gpu: int) -> Any:
    module = cupy.cuda.Module()
    module.load(load_cubin(file, dict(defines), f"sm_{cupy.cuda.Device(gpu).compute_capability}"))
    return module
