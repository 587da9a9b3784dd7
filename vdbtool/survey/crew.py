"""Who runs a job's tasks: threads of this process, unless ``cluster.py`` provides workers."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol, TypeVar

from vdbtool.kernels.device import Backend
from vdbtool.kernels.threads import thread_count

T = TypeVar("T")
R = TypeVar("R")

_WORTH_A_THREAD = 128 << 20  # bytes; with less, more threads would only mean smaller parts


class Crew(Protocol):
    workers: int  #: processes
    lanes: int  #: tasks that run at once, in all
    memory: int  #: bytes for one task
    limit: int  #: the memory limit that gives a task so much
    device: str | None  #: what a task passes to ``select``

    def map(
        self, task: Callable[[T], R], items: Iterable[T]
    ) -> AbstractContextManager[Iterator[R]]:
        """The results in order. Leaving the block abandons the tasks that remain."""


class Threads:
    def __init__(self, backend: Backend, limit: int) -> None:
        self.workers, self.limit = 1, limit
        self.device: str | None = backend.name
        self.lanes = min(thread_count(), max(2, limit // _WORTH_A_THREAD))
        self.memory = limit // self.lanes

    def map(
        self, task: Callable[[T], R], items: Iterable[T]
    ) -> AbstractContextManager[Iterator[R]]:
        return map_in_threads(task, items, self.lanes, waiting=self.lanes)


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

    pool = ThreadPoolExecutor(threads)
    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)
