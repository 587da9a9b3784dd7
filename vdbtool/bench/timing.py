"""How everything is measured: checked first, and then by the wall time to an idle device."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.backend import Backend

MOST_RUNS = 21

#: One measurement, as ``--json`` prints it.
Row = dict[str, Any]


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


def copy_bandwidth(backend: Backend) -> float:
    """Bytes read plus bytes written each second by a copy far larger than any cache."""
    size = min(1 << (30 if backend.is_gpu else 27), backend.free_memory() // 4)
    source = backend.xp.ones(size // 8, np.uint64)
    target = backend.xp.empty_like(source)
    return 2 * source.nbytes / median_ms(lambda: backend.xp.copyto(target, source), backend) * 1000


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise VdbtoolError(f"a wrong result is not timed: {what} {found}, not {wanted}")


def expect_rows(what: str, found: Array, wanted: np.ndarray) -> None:
    expect(f"rows of {what}", len(found), len(wanted))
    expect(f"numbers of {what} that differ", np.count_nonzero(to_host(found) != wanted), 0)
