"""Choose where the work runs. CuPy is imported only once a GPU is wanted and seems to be there."""

import ctypes
import os
import re
import sys
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from vdbtool.arrays import Array, on_gpu, to_host
from vdbtool.errors import UsageError, VdbtoolError


class Backend:
    """The CPU, or one GPU. ``backend.sort`` is ``kernels.cpu.sort`` or ``kernels.gpu.sort``."""

    def __init__(self, gpu: int | None = None) -> None:
        self.gpu = gpu
        self.is_gpu = gpu is not None
        self.name = f"cuda:{gpu}" if self.is_gpu else "cpu"
        self.xp: ModuleType = import_module("cupy") if self.is_gpu else np

    def __getattr__(self, stage: str) -> Any:
        if stage.startswith("_"):
            raise AttributeError(stage)
        module = import_module(f"vdbtool.kernels.{'gpu' if self.is_gpu else 'cpu'}.{stage}")
        setattr(self, stage, module)
        return module

    def active(self) -> AbstractContextManager[Any]:
        """Make this GPU the current one for a ``with`` block."""
        return self.xp.cuda.Device(self.gpu) if self.is_gpu else nullcontext()

    def asarray(self, array: Array, dtype: Any = None) -> Array:
        """``array`` here and contiguous, copied only if it must be."""
        if not self.is_gpu:
            return np.ascontiguousarray(to_host(array), dtype)
        if not on_gpu(array):
            return self.xp.asarray(np.ascontiguousarray(array, dtype))
        with self.active():
            local = array if array.device.id == self.gpu else array.copy()
            return self.xp.ascontiguousarray(local, dtype)

    def synchronize(self) -> None:
        if self.is_gpu:
            self.xp.cuda.get_current_stream().synchronize()

    def has_room(self, size: int) -> bool:
        pooled = self.xp.get_default_memory_pool().free_bytes() if self.is_gpu else 0
        return size <= pooled or size <= self.free_memory()

    def free_memory(self) -> int:
        """Bytes that can still be allocated here."""
        if not self.is_gpu:
            return free_host_memory()
        return self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()


def free_host_memory() -> int:
    """Available memory, or what is left under a container's limit if that is less."""
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
        free = min(free, int(limit.read()) - psutil.Process().memory_info().rss)
    return free


CPU = Backend()


def select(device: str | None = None, *, like: Array = None, small: bool = False) -> Backend:
    """The back end for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``; None reads ``VDBTOOL_DEVICE``.

    ``auto`` follows ``like`` if that is a CuPy array, keeps a ``small`` job on the CPU, where it
    ends before CUDA would have started, and otherwise takes a GPU if there is one.
    """
    device = device or os.environ.get("VDBTOOL_DEVICE") or "auto"
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", device):
        raise UsageError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
    if device in ("auto", "cuda") and on_gpu(like):
        return _gpu_backend(like.device.id)
    if device == "cpu" or (device == "auto" and (small or gpu_problem())):
        return CPU
    if problem := gpu_problem():
        raise VdbtoolError(f"cannot use {device}: {problem}")
    number = device.partition(":")[2]
    return _gpu_backend(int(number) if number else import_module("cupy").cuda.runtime.getDevice())


@cache
def _gpu_backend(gpu: int) -> Backend:
    if gpu >= gpu_count():
        raise VdbtoolError(f"cannot use cuda:{gpu}: the GPUs here are 0 to {gpu_count() - 1}")
    return Backend(gpu)


def gpu_count() -> int:
    return 0 if gpu_problem() else import_module("cupy").cuda.runtime.getDeviceCount()


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the NVIDIA driver runs, or None without a driver."""
    driver, version = _driver(), ctypes.c_int()
    if driver is None or driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


@cache
def gpu_problem() -> str | None:
    """Why no GPU can be used and what to do about it, or None if one can."""
    version = driver_version()
    if version is None:
        return "no NVIDIA driver was found; install one for CUDA 12 or later, or use --device cpu"
    if version[0] < 12:
        return f"the NVIDIA driver runs only CUDA {version[0]}; install one for CUDA 12 or later"
    remedy = f"install vdbtool with its cu{min(version[0], 13)} extra, or use --device cpu"
    if find_spec("cupy") is None:
        return f"CuPy is not installed; {remedy}"
    # The driver takes as long to start as CuPy takes to import, and needs no GIL to do it.
    starting = threading.Thread(target=getattr(_driver(), "cuInit"), args=(0,))  # noqa: B009
    starting.start()
    try:
        import_module("cupy").cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        cause = next((line for line in str(error).splitlines() if line.strip("= ")), "unknown")
        return f"CuPy found no working GPU ({cause}); check nvidia-smi, {remedy}"
    finally:
        starting.join()
    return None
