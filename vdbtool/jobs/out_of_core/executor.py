"""What runs a job's tasks: threads of this process, unless ``cluster.py`` provides workers."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from vdbtool.errors import VdbtoolWarning
from vdbtool.kernels.backend import Backend
from vdbtool.progress import Lap, Progress
from vdbtool.threads import R, T, map_in_threads, thread_count

Results = AbstractContextManager[Iterator[R]]
_WORTH_A_THREAD = 128 << 20  # bytes; with less, more threads would only mean smaller parts


class Executor(Protocol):
    """Runs independent tasks, each within a share of the memory."""

    remote: bool  #: whether tasks run in other processes
    workers: int  #: processes
    threads: int  #: tasks that run at once, in all
    memory: int  #: bytes for one task
    limit: int  #: the memory limit that gives a task so much
    device: str | None  #: what a task passes to ``select``

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Results[R]:
        """The results in order. Leaving the block abandons the tasks that remain."""


class ThreadExecutor:
    """Threads of this process."""

    remote = False

    def __init__(self, backend: Backend, limit: int) -> None:
        self.workers, self.limit = 1, limit
        self.device: str | None = backend.name
        self.threads = min(thread_count(), max(2, limit // _WORTH_A_THREAD))
        self.memory = limit // self.threads

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Results[R]:
        return map_in_threads(task, items, self.threads, waiting=self.threads)


class Job(NamedTuple):
    """What every stage of a job in parts needs."""

    name: str  #: of the inputs, for messages
    folder: str  #: for temporary files
    executor: Executor
    progress: Progress
    lap: Lap


def with_warnings(task: Callable[[T], R], item: T) -> tuple[R, list[str]]:
    """A task's result and its cautions, for a process whose warnings the user would not see."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", VdbtoolWarning)
        result = task(item)
    return result, [str(w.message) for w in caught if w.category is VdbtoolWarning]
