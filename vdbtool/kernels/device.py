"""Choose where the work runs. CuPy is imported only once a GPU is wanted and seems to be there."""

import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from vdbtool.arrays import gpu_of
from vdbtool.errors import VdbtoolError, warn
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.cpu.backend import CpuBackend
from vdbtool.kernels.driver import device_name, driver_version, start_cuda

CPU = CpuBackend()


def select(device: str | None = None, *, like: object = None, small: bool = False) -> Backend:
    """The back end for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``; None reads ``VDBTOOL_DEVICE``.

    ``auto`` follows ``like`` if that is a CuPy array, keeps a ``small`` job on the CPU, where it
    ends before CUDA would have started, and otherwise takes a GPU if there is one.
    """
    device = device_name(device)
    number = int(device[5:]) if ":" in device else gpu_of(like)
    may_fall_back = device == "auto" and number is None
    if device == "cpu" or (may_fall_back and small):
        return CPU
    if "cupy" not in sys.modules:  # the driver starts while it loads
        start_cuda(device)
    if may_fall_back and gpu_problem():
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
def gpu_problem() -> VdbtoolError | None:
    """Why no GPU can be used and what to do about it, or None if one can."""
    version, remedy = driver_version(), "install one for CUDA 12 or later"
    if version is None:
        return VdbtoolError("no NVIDIA driver was found", f"{remedy}, or use `device='cpu'`")
    if version[0] < 12:
        return VdbtoolError(f"the NVIDIA driver runs only CUDA {version[0]}", remedy)
    remedy = f"install vdbtool with its cu{min(version[0], 13)} extra, or use `device='cpu'`"
    if find_spec("cupy") is None:
        return VdbtoolError("CuPy is not installed", remedy)
    try:
        with suppress(VdbtoolError):  # NVRTC loads while the driver starts; card_problem reports
            import_module("vdbtool.kernels.gpu.compiler").installed_nvrtc()
        import_module("cupy").cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        cause = next((line for line in str(error).splitlines() if line.strip("= ")), "unknown")
        return VdbtoolError(f"CuPy found no working GPU ({cause})", f"check nvidia-smi, {remedy}")
    return None
