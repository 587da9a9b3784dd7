"""Choose where the work runs. CuPy is imported only once a GPU is wanted and seems to be there."""

import ctypes
import os
import re
import sys
import threading
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from vdbtool.arrays import gpu_of
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.cpu.backend import CpuBackend

CPU: Backend = CpuBackend()


def select(device: str | None = None, *, like: object = None, small: bool = False) -> Backend:
    """The back end for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``; None reads ``VDBTOOL_DEVICE``.

    ``auto`` follows ``like`` if that is a CuPy array, keeps a ``small`` job on the CPU, where it
    ends before CUDA would have started, and otherwise takes a GPU if there is one.
    """
    device = device or os.environ.get("VDBTOOL_DEVICE") or "auto"
    if device in ("auto", "cuda") and gpu_of(like) is not None:
        return backend_of(like)
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", device):
        raise UsageError(f"unknown device {device!r}", "use auto, cpu, cuda or cuda:N")
    if device == "cpu" or (device == "auto" and (small or gpu_problem())):
        return CPU
    if problem := gpu_problem():
        raise VdbtoolError(f"cannot use {device}: {problem.cause}", problem.remedy)
    number = device.partition(":")[2]
    return _gpu_backend(int(number) if number else import_module("cupy").cuda.runtime.getDevice())


def backend_of(array: object) -> Backend:
    """The back end that holds ``array``."""
    number = gpu_of(array)
    return CPU if number is None else _gpu_backend(number)


@cache
def _gpu_backend(number: int) -> Backend:
    from vdbtool.kernels.gpu.backend import GpuBackend

    if number >= gpu_count():
        raise VdbtoolError(f"cannot use cuda:{number}: the GPUs here are 0 to {gpu_count() - 1}")
    return GpuBackend(number)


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
def gpu_problem() -> VdbtoolError | None:
    """Why no GPU can be used and what to do about it, or None if one can."""
    driver, version, remedy = _driver(), driver_version(), "install one for CUDA 12 or later"
    if driver is None or version is None:
        return VdbtoolError("no NVIDIA driver was found", f"{remedy}, or use `device='cpu'`")
    if version[0] < 12:
        return VdbtoolError(f"the NVIDIA driver runs only CUDA {version[0]}", remedy)
    remedy = f"install vdbtool with its cu{min(version[0], 13)} extra, or use `device='cpu'`"
    if find_spec("cupy") is None:
        return VdbtoolError("CuPy is not installed", remedy)
    # The driver takes as long to start as CuPy takes to import, and needs no GIL to do it.
    starting = threading.Thread(target=driver.cuInit, args=(0,))
    starting.start()
    try:
        import_module("cupy").cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        cause = next((line for line in str(error).splitlines() if line.strip("= ")), "unknown")
        return VdbtoolError(f"CuPy found no working GPU ({cause})", f"check nvidia-smi, {remedy}")
    finally:
        starting.join()
    return None
