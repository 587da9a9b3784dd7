"""Arrays that may be NumPy's or CuPy's, told apart without importing CuPy; and small helpers."""

import math
import sys
from array import array as HostArray
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

#: On either device. CuPy follows NumPy's interface, so the type checker holds both to that.
Array: TypeAlias = np.ndarray
Pair: TypeAlias = tuple[Array, Array]
DTypes: TypeAlias = Mapping[str, np.dtype]  #: the type of each named column's rows


def gpu_of(array: Any) -> int | None:
    """The number of the GPU that holds ``array``, or None if it is not CuPy's."""
    is_cupy = isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))
    return array.device.id if is_cupy else None


def on_gpu(array: object) -> bool:
    return gpu_of(array) is not None


def to_host(array: Any) -> np.ndarray:
    return array.get() if on_gpu(array) else np.asarray(array)


def host_array(given: Any) -> np.ndarray:
    """A caller's lists or array as NumPy's. What cannot be one gives an array of objects."""
    try:
        return np.asarray(given)
    except (RuntimeError, TypeError, ValueError):  # ragged lists, or another library's refusal
        return np.empty(0, object)


def row_dtype(array: Array) -> np.dtype:
    """The type of one row: ``uint8`` with shape (3,) for an (n, 3) array of colours."""
    return np.dtype((array.dtype, array.shape[1:]))


def describe_column(name: str, dtype: np.dtype) -> dict[str, Any]:
    return {"name": name, "dtype": dtype.base.name, "components": math.prod(dtype.shape)}


def view_rows(data: Array, offset: int, dtype: np.dtype, count: int) -> Array:
    """``count`` rows of ``dtype`` in a byte array, without copying."""
    span = data[offset : offset + count * dtype.itemsize]
    return span.view(dtype.base).reshape(count, *dtype.shape)


def put_bytes(data: Any, offset: int, content: bytes) -> None:
    """Copy a few bytes into a byte array, in order with the kernels launched so far."""
    if isinstance(data, np.ndarray):
        data[offset : offset + len(content)] = np.frombuffer(content, np.uint8)
    elif content:  # CUDA stages pageable memory before it returns, so the source may be freed
        source = HostArray("B", content)
        (data.data + offset).copy_from_host_async(*source.buffer_info())


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def run_heads(keys: np.ndarray) -> np.ndarray:
    """True where a sorted array takes a new value."""
    heads = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=heads[1:])
    return heads


def are_whole(values: np.ndarray) -> bool:
    return bool((np.floor(values) == values).all())


def distinct(ascending: np.ndarray) -> np.ndarray:
    return ascending.compress(run_heads(ascending))


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where runs of these lengths begin when laid end to end, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts


def joined_ranges(firsts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """The int64 numbers of many ranges, one range after another."""
    starts = starts_of(lengths)
    return (firsts - starts[:-1]).repeat(lengths) + np.arange(starts[-1])


def pack_bits(slots: np.ndarray) -> np.ndarray:
    """Rows of booleans as masks of uint64 words."""
    return np.packbits(slots, axis=1, bitorder="little").view(np.uint64)


def unpack_bits(masks: np.ndarray) -> np.ndarray:
    return np.unpackbits(masks.view(np.uint8), axis=1, bitorder="little").view(bool)
