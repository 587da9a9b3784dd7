"""Spread host work over the cores. NumPy and file reads release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat
from typing import Any, Generic, TypeVar

import numpy as np

from vdbtool.arrays import ceil_div

T = TypeVar("T")
R = TypeVar("R")

BLOCK_ROWS = 1 << 16  # a block's temporaries stay in the L2 cache
_MOST_THREADS = 8  # beyond this, threads mostly wait for the GIL or for memory

_share = threading.local()


class UnlockedProperty(Generic[R]):
    """A ``cached_property`` without Python 3.11's lock, which all of a class's objects share."""

    def __init__(self, find: Callable[[Any], R]) -> None:
        self._find, self.__doc__ = find, find.__doc__

    def __get__(self, owner: object, _: object = None) -> R:
        return vars(owner).setdefault(self._find.__name__, self._find(owner))


def thread_count() -> int:
    """The threads that work may use. In a pool's thread, that is its share of the cores."""
    return min(core_count(), _MOST_THREADS)


def core_count() -> int:
    """Likewise, for work that neither takes the GIL nor waits for memory, as compression."""
    if hasattr(_share, "cores"):
        return _share.cores
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _pool(threads: int) -> ThreadPoolExecutor:
    share = max(1, core_count() // threads)
    return ThreadPoolExecutor(threads, initializer=setattr, initargs=(_share, "cores", share))


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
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
        for future in map(pool.submit, repeat(task), items):  # which holds on to no item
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


def map_ahead(task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results in order, worked out on all cores while the caller's thread makes the items."""
    with map_in_threads(task, items, thread_count(), waiting=2) as results:
        yield from results


def map_rows(work: Callable[[slice], np.ndarray], count: int, size: int = BLOCK_ROWS) -> np.ndarray:
    """The results for each block of ``count`` rows, end to end."""
    return np.concatenate(in_threads(work, blocks(count, size) or [slice(0, 0)]))


def blocks(count: int, size: int = BLOCK_ROWS) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def even_blocks(count: int, most: int) -> list[slice]:
    """As many as ``blocks`` gives, without a small one at the end."""
    return blocks(count, ceil_div(count, ceil_div(count, most))) if count else []
