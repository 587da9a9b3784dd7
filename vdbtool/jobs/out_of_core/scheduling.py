"""How a job's points reach the scanners, and how many at a time."""

import os
import threading
from collections.abc import Collection, Generator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from itertools import chain

from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import naming, warn
from vdbtool.jobs.chunks import ChunkReader
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.out_of_core.executor import Job, with_warnings
from vdbtool.jobs.out_of_core.scan import Scanned, Scanner, batch_room
from vdbtool.jobs.resources import point_bytes
from vdbtool.kernels.device import select
from vdbtool.threads import map_in_threads

_MOST_THREADS = 4  # each has its share of the cores; more would only contend for the GIL
_GROUP_BYTES = 32 << 20  # smaller files share a task, so that they do not each become a run

_Runs = Generator[Scanned, None, None]


class ScanScheduler:
    """Shares the points out among an executor's threads, each of which reads files of its own.

    A pipe, or a file that would keep one thread busy while others idle, is read here instead.
    """

    def __init__(self, reader: ChunkReader, options: BuildOptions, job: Job) -> None:
        self._reader, self._job, executor = reader, job, job.executor
        self._threads = min(executor.threads, _MOST_THREADS)
        self._groups = _groups(
            reader.inputs, executor.threads if executor.remote else self._threads
        )
        sizes = [size for _, size in self._groups]
        if executor.remote:
            self._threads, share = 1, executor.memory
        elif sizes and max(sizes) * self._threads <= sum(sizes):
            share = executor.limit // self._threads
        else:
            self._groups, share = [], executor.limit // (self._threads + 1)
        each = point_bytes(reader.row_bytes, options, reader.backend)
        self.batch, self.node_memory = batch_room(share, each)

    def scan(self, scanner: Scanner) -> _Runs:
        """The runs, in input order. Closing this stops the work."""
        share = 0.45 if scanner.contents.needs_order else 0.8
        if not self._groups:
            return self._scan_batches(scanner, share)
        reader, executor = self._reader, self._job.executor
        reader.forget()
        reader.inputs.filtered = 0
        self._job.progress.stage(share, reader.file_bytes)
        task = _FileScan(scanner, reader.wanted, self.batch, executor.device)
        return self._scan_on_workers(task) if executor.remote else self._scan_on_threads(task)

    def _scan_batches(self, scanner: Scanner, share: float) -> _Runs:
        def scan(cloud: PointCloud) -> list[Scanned]:
            with naming(self._job.name):
                return scanner.scan(cloud, self._reader.backend)

        batches = self._reader.batches(self.batch, share)
        with map_in_threads(scan, batches, self._threads) as results:
            yield from chain.from_iterable(results)

    def _scan_on_threads(self, task: "_FileScan") -> _Runs:
        over = threading.Event()

        def advance(nbytes: int) -> None:
            if over.is_set():  # after a fault or a signal, nobody should wait for a whole file
                raise CancelledError
            self._job.progress.advance(nbytes)

        groups = (self._reader.inputs.some(files, advance) for files, _ in self._groups)
        with map_in_threads(task, groups, self._threads, waiting=self._threads) as results:
            try:
                for scanned, filtered in results:
                    self._reader.inputs.filtered += filtered
                    yield from scanned
            finally:
                over.set()

    def _scan_on_workers(self, task: "_FileScan") -> _Runs:
        groups = (self._reader.inputs.some(files) for files, _ in self._groups)
        with self._job.executor.map(partial(with_warnings, task), groups) as results:
            for (_, size), ((scanned, filtered), cautions) in zip(
                self._groups, results, strict=True
            ):
                for caution in cautions:
                    warn(caution)
                self._job.progress.advance(size)
                self._reader.inputs.filtered += filtered
                yield from scanned


@dataclass(frozen=True)
class _FileScan:
    """A thread's task: the runs of a few files, and how many of their points were filtered."""

    scanner: Scanner
    wanted: Collection[str]
    batch: int
    device: str | None

    def __call__(self, files: Inputs) -> tuple[list[Scanned], int]:
        backend, scanned = select(self.device), []
        with backend.active():
            for cloud in files.batches(self.wanted, backend, self.batch):
                with naming(files.name):
                    scanned += self.scanner.scan(cloud, backend)
                del cloud  # before the next is read
        return scanned, files.filtered


def _groups(inputs: Inputs, threads: int) -> list[tuple[slice, int]]:
    """The files of each task, and their bytes. There are none if an input is a pipe."""
    if not inputs.rereadable:
        return []
    sizes = [*map(os.path.getsize, inputs.paths)]
    most, groups = min(_GROUP_BYTES, sum(sizes) // (4 * threads)), [(slice(0, 1), sizes[0])]
    for number, size in enumerate(sizes[1:], 1):
        files, held = groups[-1]
        if held + size <= most:
            groups[-1] = slice(files.start, number + 1), held + size
        else:
            groups.append((slice(number, number + 1), size))
    return groups
