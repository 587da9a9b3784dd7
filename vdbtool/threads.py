"""Spread host work over the cores. NumPy and file reads release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

BLOCK_ROWS = 1 << 16  # a block's temporaries stay in the L2 cache
_MOST_THREADS = 8  # beyond this, threads mostly wait for the GIL or for memory

_share = threading.local()


def thread_count() -> int:
    """The threads that work may use. In a pool's thread, that is its share of the cores."""
    return min(_cores(), _MOST_THREADS)


def _pool(threads: int) -> ThreadPoolExecutor:
    share = max(1, _cores() // threads)
    return ThreadPoolExecutor(threads, initializer=setattr, initargs=(_share, "cores", share))


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    _keep_temporaries()
    items = list(items)
    if len(items) < 2 or thread_count() < 2:
        return [work(item) for item in items]
    with _pool(thread_count()) as pool:
        return list(pool.map(work, items))  # an error cancels the items not yet begun


@contextmanager
def map_in_threads(
    task: Callable[[T], R], items: Iterable[T], threads: int, waiting: int = 0
) -> Iterator[Iterator[R]]:
    """The results in order. The next item is made while the threads work, so ``threads + waiting
    + 1`` exist at a time. No task is running once the block has been left."""

    def results() -> Iterator[R]:
        pending: deque[Future[R]] = deque()
        for future in map(lambda item: pool.submit(task, item), items):  # noqa: C417 (holds no item)
            pending.append(future)
            while pending and (pending[0].done() or len(pending) > threads + waiting):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    pool = _pool(threads)
    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)


def blocks(count: int, size: int = BLOCK_ROWS) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def even_blocks(count: int, most: int) -> list[slice]:
    """As many as ``blocks`` gives, without a small one at the end."""
    return blocks(count, -(-count // -(-count // most))) if count else []


@cache
def _keep_temporaries() -> None:
    """glibc keeps twice the largest block yet freed, and gives the rest back to the system. Without
    this one, each block of work would fault its temporaries in afresh, at half the speed."""
    np.empty(30 << 20, np.uint8)  # it heeds none above 32 MiB


def _cores() -> int:
    if hasattr(_share, "cores"):
        return _share.cores
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
