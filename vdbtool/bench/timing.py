"""How everything is measured: wall time to an idle device, and peak memory."""

import platform
import statistics
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

from vdbtool.kernels.device import Backend
from vdbtool.kernels.inventory import describe_gpu
from vdbtool.threads import thread_count

MOST_RUNS = 21


def median_ms(work: Callable[[], object], backend: Backend, seconds: float = 1.0) -> float:
    """After a warm-up, the median of as many runs as fit in ``seconds``: from 3 to 21."""
    work()
    backend.synchronize()
    times: list[float] = []
    while len(times) < 3 or (len(times) < MOST_RUNS and sum(times) < seconds):
        start = time.perf_counter()
        result = work()
        backend.synchronize()
        times.append(time.perf_counter() - start)
        del result
    return 1000 * statistics.median(times)


def peak_bytes(work: Callable[[], object], backend: Backend) -> int:
    """The most array memory that ``work`` held at once, its result included."""
    if not backend.is_gpu:
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    pool = backend.xp.get_default_memory_pool()
    before = peak = pool.used_bytes()

    def note(_hook: object, **_: Any) -> None:
        nonlocal peak
        peak = max(peak, pool.used_bytes())

    with type(
        "Peak", (backend.xp.cuda.MemoryHook,), {"name": "peak", "malloc_postprocess": note}
    )():
        work()
    return peak - before


def copy_bandwidth(backend: Backend) -> float:
    """Bytes read plus bytes written each second by a copy far larger than any cache."""
    size = min(1 << (30 if backend.is_gpu else 27), backend.free_memory() // 4)
    source = backend.xp.ones(size // 8, np.uint64)
    target = backend.xp.empty_like(source)
    return 2 * source.nbytes / median_ms(lambda: backend.xp.copyto(target, source), backend) * 1000


def hardware(backend: Backend) -> str:
    """What the figures were measured on."""
    if backend.gpu is not None:
        return describe_gpu(backend.gpu)["name"]
    return f"{platform.machine()} CPU, {thread_count()} threads"
