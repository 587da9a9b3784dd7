"""The NVIDIA driver, reached without CuPy or NumPy, so that it can start while they load."""

import ctypes
import os
import re
import sys
import threading
from functools import cache
from importlib.util import find_spec

from vdbtool.errors import UsageError

_NOT_INITIALIZED = 3  # a CUresult
_started = threading.Lock()  # taken once, and never released


def device_name(device: str | None) -> str:
    """``auto``, ``cpu``, ``cuda`` or ``cuda:N``, checked. None reads ``VDBTOOL_DEVICE``."""
    name = ("" if device is None else str(device)) or os.environ.get("VDBTOOL_DEVICE") or "auto"
    if name not in ("auto", "cpu", "cuda") and not re.fullmatch("cuda:[0-9]{1,4}", name):
        raise UsageError(f"unknown device {name!r}", "use auto, cpu, cuda or cuda:N")
    return name


def driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the NVIDIA driver runs, or None without a driver."""
    driver, version = _driver(), ctypes.c_int()
    if driver is None or driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


def start_cuda(device: str | None) -> None:
    """Begin to start the driver and the device's context, which takes 0.23 s and needs no GIL.

    CuPy later waits for whatever is unfinished, and reports any fault. Nothing is done in a
    process that has started CUDA already, since it may have made another GPU the current one.
    """
    name = device_name(device)
    if name == "cpu" or not _started.acquire(blocking=False):
        return
    if (driver := _driver()) is None or find_spec("cupy") is None:
        return
    if driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _NOT_INITIALIZED:
        number = int(name.partition(":")[2] or 0)
        threading.Thread(target=_open_context, args=(driver, number)).start()


def _open_context(driver: ctypes.CDLL, number: int) -> None:
    """The GPU's primary context, which is the one that CuPy uses."""
    gpu, context = ctypes.c_int(), ctypes.c_void_p()
    if driver.cuInit(0) == 0 and driver.cuDeviceGet(ctypes.byref(gpu), number) == 0:
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), gpu)


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
