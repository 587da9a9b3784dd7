"""Spread host work over the cores. NumPy and file reads release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

BLOCK_ROWS = 1 << 16  # a block's temporaries stay in the L2 cache
_MOST_THREADS = 8  # beyond this, threads mostly wait for the GIL or for memory


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    items = list(items)
    if len(items) < 2 or thread_count() < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))  # an error cancels the items not yet begun


def blocks(count: int, size: int = BLOCK_ROWS) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
