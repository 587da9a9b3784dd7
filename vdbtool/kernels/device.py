"""Choose where the work runs. CuPy is imported only once a GPU is wanted and seems to be there."""

import ctypes
import os
import re
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from vdbtool.arrays import gpu_of
from vdbtool.errors import UsageError, VdbtoolError, warn
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.cpu.backend import CpuBackend

CPU: Backend = CpuBackend()


def select(device: str | None = None, *, like: object = None, small: bool = False) -> Backend:
    """The back end for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``; None reads ``VDBTOOL_DEVICE``.

    ``auto`` follows ``like`` if that is a CuPy array, keeps a ``small`` job on the CPU, where it
    ends before CUDA would have started, and otherwise takes a GPU if there is one.
    """
    device = ("" if device is None else str(device)) or os.environ.get("VDBTOOL_DEVICE") or "auto"
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", device):
        raise UsageError(f"unknown device {device!r}", "use auto, cpu, cuda or cuda:N")
    number = int(device[5:]) if ":" in device else gpu_of(like)
    if device == "cpu" or (device == "auto" and number is None and (small or gpu_problem())):
        return CPU
    if problem := gpu_problem():
        raise VdbtoolError(f"cannot use {device}: {problem.cause}", problem.remedy)
    if number is None:
        number = import_module("cupy").cuda.runtime.getDevice()
        number = next(iter(usable_gpus()), number) if card_problem(number) else number
    if problem := card_problem(number):
        if device != "auto":
            raise VdbtoolError(f"cannot use cuda:{number}: {problem.cause}", problem.remedy)
        warn(f"running on the CPU, not on cuda:{number}: {problem}")
        return CPU
    return _gpu_backend(number)


def backend_of(array: object) -> Backend:
    """The back end that holds ``array``."""
    number = gpu_of(array)
    return CPU if number is None else _gpu_backend(number)


@cache
def _gpu_backend(number: int) -> Backend:
    from vdbtool.kernels.gpu.backend import GpuBackend

    return GpuBackend(number)


def gpu_count() -> int:
    return 0 if gpu_problem() else import_module("cupy").cuda.runtime.getDeviceCount()


def usable_gpus() -> list[int]:
    return [number for number in range(gpu_count()) if not card_problem(number)]


def describe_gpus() -> list[dict[str, Any]]:
    """Every GPU, whether or not the kernels can run on it."""
    return [_gpu_backend(number).describe() for number in range(gpu_count())]


@cache
def card_problem(number: int) -> VdbtoolError | None:
    """Why the kernels cannot run on one GPU and what to do about it, or None if they can."""
    from vdbtool.kernels.gpu.compiler import installed_nvrtc

    if number >= gpu_count():
        return VdbtoolError(f"the GPUs here are 0 to {gpu_count() - 1}")
    try:
        installed_nvrtc().target(int(import_module("cupy").cuda.Device(number).compute_capability))
    except VdbtoolError as problem:
        return problem
    return None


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
        with suppress(VdbtoolError):  # NVRTC is loaded meanwhile; card_problem reports a fault
            import_module("vdbtool.kernels.gpu.compiler").installed_nvrtc()
        import_module("cupy").cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        cause = next((line for line in str(error).splitlines() if line.strip("= ")), "unknown")
        return VdbtoolError(f"CuPy found no working GPU ({cause})", f"check nvidia-smi, {remedy}")
    finally:
        starting.join()
    return None
