"""Arrays that may be NumPy's or CuPy's, told apart without importing CuPy."""

import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  #: a ``numpy.ndarray`` or a ``cupy.ndarray``


def on_gpu(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else np.asarray(array)


def row_dtype(array: Array) -> np.dtype:
    """The type of one row: ``uint8`` with shape (3,) for an (n, 3) array of colours."""
    return np.dtype((array.dtype, array.shape[1:]))


def view_rows(data: Array, offset: int, dtype: np.dtype, count: int) -> Array:
    """``count`` rows of ``dtype`` in a byte array, without copying."""
    span = data[offset : offset + count * dtype.itemsize]
    return span.view(dtype.base).reshape(count, *dtype.shape)


def put_bytes(data: Array, offset: int, content: bytes) -> None:
    """Copy a few bytes into a byte array, in order with the kernels launched so far."""
    source = np.frombuffer(content, np.uint8)
    if not on_gpu(data):
        data[offset : offset + len(source)] = source
    elif content:  # CUDA stages pageable memory before it returns, so the source may be freed
        (data.data + offset).copy_from_host_async(source.ctypes.data, len(source))
