"""Settings of the whole process that make a command quicker, and that no library should touch."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress


def tune_process() -> None:
    """Call this before NumPy is imported."""
    # Our matrices are 3 x 3, and idle BLAS threads spin: NumPy loads in 0.09 s, not 0.14.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage: a build on a GPU starts 0.06 s sooner.
    gc.set_threshold(50_000)
    sys.meta_path.insert(0, _LaspyWithoutPyproj())
    _keep_freed_memory()


def skip_teardown() -> Callable[[int], None]:
    """Have the process end after its exit handlers, without taking apart Python's modules and CUDA.

    That saves 0.07 s. Call this before any other handler is registered, so that it comes last. It
    takes effect once the function that it returns has been given the exit code.
    """
    codes: list[int] = []

    @atexit.register
    def leave() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        if codes:
            os._exit(codes[0])

    return codes.append


class _LaspyWithoutPyproj:
    """An import hook that hides pyproj from laspy while that loads, which saves 0.13 s.

    To laspy it is optional, and serves only functions that we never call. Most commands on a LAS
    file then need no pyproj, and the others import it as usual.
    """

    def find_spec(self, name: str, *_: object) -> None:
        laspy = sys.modules.get("laspy")
        if name == "pyproj" and laspy and not hasattr(laspy, "LasHeader"):
            raise ModuleNotFoundError("pyproj is hidden from laspy", name=name)


def _keep_freed_memory() -> None:
    """Have glibc keep freed arrays: 10 M points then build in 1.4 s on two cores, not 1.8."""
    import ctypes

    with suppress(AttributeError, OSError, TypeError):  # another C library
        for setting, size in ((-3, 32 << 20), (-1, 64 << 20)):  # the mmap and trim thresholds
            ctypes.CDLL(None).mallopt(setting, size)
