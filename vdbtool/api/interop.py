"""Other libraries' arrays and streams, as docs/python.md describes them.

A call runs on CuPy's current stream. ``adopt`` puts that stream behind whatever produces an input,
and ``working_on`` waits for it before the call returns. So between calls nothing of ours is in
flight, and no array or grid has to remember a stream.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from vdbtool.arrays import Array, on_gpu
from vdbtool.errors import UsageError
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import backend_of, gpu_problem, select

# DLPack's kinds of memory.
_HOST, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_REFUSALS = BufferError, RuntimeError, TypeError, ValueError
_FROM_A_PLUGIN = 2  # a NumPy dtype's ``isbuiltin``


def adopt(given: Any, what: str) -> Any:
    """A DLPack or CUDA array as a NumPy or CuPy view of it. Anything else is left as it is.

    Floats that the kernels lack, such as bfloat16, are copied as float32.
    """
    if not (on_gpu(given) or isinstance(given, np.ndarray)):
        try:
            given = _view(_exportable(given))
        except _REFUSALS as refusal:
            reason = str(refusal).strip().partition("\n")[0]
            remedy = "give a dense array of a type that NumPy has, on the CPU or one NVIDIA GPU"
            raise UsageError(f"cannot take {what} ({reason})", remedy) from None
    return _widened(_aligned(given) if on_gpu(given) else given)


@contextmanager
def working_on(backend: Backend) -> Iterator[None]:
    """A block that runs on ``backend``, and ends only when the work that it started has ended."""
    torch = sys.modules.get("torch")
    if backend.is_gpu and torch and torch.cuda.is_initialized():
        # PyTorch lets go of an earlier result while its kernels still read it, and CuPy's pool
        # would give that memory to this call.
        torch.cuda.current_stream(backend.name).synchronize()
    with backend.active():
        try:
            yield
        finally:
            backend.synchronize()


def _exportable(given: Any) -> Any:
    """The same numbers, in a form that DLPack carries to NumPy and CuPy."""
    scalar = getattr(dtype := getattr(given, "dtype", None), "_wp_scalar_type_", dtype)
    if getattr(scalar, "__name__", "") == "bfloat16":
        raise TypeError("it is Warp's bfloat16")  # NumPy's refusal would end in a SystemError
    torch = sys.modules.get("torch")
    if not (torch and isinstance(given, torch.Tensor)):
        return _widened(given)
    tensor = given.detach().resolve_neg()  # DLPack refuses a gradient, and drops a pending sign
    is_known = tensor.dtype in (torch.float16, torch.float32, torch.float64)
    return tensor if is_known or not tensor.is_floating_point() else tensor.float()


def _view(given: Any) -> Any:
    """DLPack comes first: PyTorch's and Warp's CUDA array interfaces name no stream to wait for."""
    memory = gpu = None
    with suppress(AttributeError, *_REFUSALS):  # as for a list, or a JAX array in shards
        memory, gpu = given.__dlpack_device__()
    if memory in (_HOST, _PINNED):
        is_arrow = hasattr(given, "null_count")  # whose nulls and booleans DLPack cannot carry
        return given if is_arrow else np.from_dlpack(given)
    if memory in (_CUDA, _MANAGED):
        if gpu_problem():
            with suppress(*_REFUSALS):  # JAX copies to the host by itself
                return np.asarray(given)
        return select(f"cuda:{gpu}").xp.from_dlpack(given)
    if hasattr(given, "__cuda_array_interface__") and not gpu_problem():
        return select("cuda").xp.asarray(given)
    return given if memory is None else np.asarray(given)


def _widened(array: Any) -> Any:
    dtype = getattr(array, "dtype", None)
    if getattr(dtype, "isbuiltin", 0) != _FROM_A_PLUGIN or "float" not in str(dtype):
        return array
    with working_on(backend_of(array)):
        return array.astype(np.float32)


def _aligned(array: Any) -> Array:
    """A kernel that loads a number from an odd address ends the process's use of the GPU."""
    size = array.itemsize
    if not array.data.ptr % size and (
        array.flags.c_contiguous or not any(stride % size for stride in array.strides)
    ):
        return array
    with working_on(backend_of(array)):
        as_bytes = type(array)((*array.shape, size), np.uint8, array.data, (*array.strides, 1))
        return as_bytes.copy().view(array.dtype).reshape(array.shape)
