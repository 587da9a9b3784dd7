"""A job's points: whole if they fit, otherwise in batches, as often as they are needed."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator

from vdbtool.builder.cloud import PointCloud, take_points
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.joining import join_parts
from vdbtool.jobs.out_of_core.spill import Stored, spill_file
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.progress import Progress


class ChunkReader:
    """Reads a job's points. Those read in the hope that all would fit are kept for the batches."""

    def __init__(
        self, inputs: Inputs, wanted: Collection[str], backend: Backend, progress: Progress
    ) -> None:
        self.inputs, self.wanted, self.backend, self.progress = inputs, wanted, backend, progress
        self.count = inputs.count  #: known once all the points have been met
        self.row_bytes = 3 * inputs.position_dtype.itemsize
        self.row_bytes += sum(inputs.attributes[name].itemsize for name in wanted)
        self.file_bytes = sum(map(os.path.getsize, inputs.paths)) if inputs.rereadable else None
        self._held: deque[PointCloud] = deque()
        self._rest: Iterator[PointCloud] | None = None
        self._spool: list[tuple[Stored, dict[str, Stored]]] | None = None
        self._bytes_read, self._reading = 0, inputs.progress
        inputs.progress = self._advance

    def whole(self, fits: Callable[[int], bool], step: int, share: float) -> PointCloud | None:
        """All the points, if their number ``fits``. If that is not known, it grows by ``step``."""
        if self.count is not None and not fits(self.count):
            return None
        self.progress.stage(share, self.file_bytes)
        self._rest = self.inputs.batches(self.wanted, self.backend, self.count or step)
        count = 0
        for part in self._rest:
            self._held.append(part)
            if not fits(count := count + len(part)):
                return None
        self.count, self._held = count, deque([join_parts(self._held, self.backend)])
        return self._held[0]

    def batches(self, size: int, share: float) -> Iterator[PointCloud]:
        """One pass over the points, on the back end, which takes this ``share`` of the job."""
        return self._pass(self.wanted, self.backend, size, share)

    def positions(self, size: int, share: float) -> Iterator[PointCloud]:
        """One pass over the positions alone, on the host."""
        self.forget()
        return self._pass((), CPU, size, share)

    def spool(self, folder: str, size: int) -> None:
        """Make sure that there can be more than one pass, by copying a pipe's points to disk."""
        if self.inputs.rereadable:
            return
        spool = []
        with spill_file(folder) as add:
            for batch in self.batches(size, 0):
                xyz = add(batch.xyz)
                spool.append((xyz, {k: add(v) for k, v in batch.attributes.items()}))
        self._spool = spool

    def forget(self) -> None:
        """Let go of the points in hand, if they can be read again."""
        if self.inputs.rereadable:
            self.release()

    def release(self) -> None:
        self._held.clear()
        self._rest = None

    def _pass(
        self, wanted: Collection[str], backend: Backend, size: int, share: float
    ) -> Iterator[PointCloud]:
        if self._spool is not None:
            parts = self._spooled(wanted, backend, share)
        elif self._rest is None:
            self.progress.stage(share, self.file_bytes)
            parts = self.inputs.batches(wanted, backend, size)
        else:
            self.progress.stage(share, self.file_bytes and self.file_bytes - self._bytes_read)
            parts = self._resumed()
        count = 0
        for batch in _regroup(parts, size, backend):
            count += len(batch)
            yield batch
        self.count = count

    def _resumed(self) -> Iterator[PointCloud]:
        rest, self._rest = self._rest or (), None
        while self._held:
            yield self._held.popleft()
        yield from rest

    def _spooled(
        self, wanted: Collection[str], backend: Backend, share: float
    ) -> Iterator[PointCloud]:
        self.progress.stage(share, self.count)
        for xyz, attributes in self._spool or ():
            columns = {name: backend.asarray(attributes[name].read()) for name in wanted}
            yield PointCloud(backend.asarray(xyz.read()), columns)
            self.progress.advance(len(xyz))

    def _advance(self, nbytes: int) -> None:
        self._bytes_read += nbytes
        self._reading(nbytes)
        self.progress.advance(nbytes)


def _regroup(parts: Iterable[PointCloud], size: int, backend: Backend) -> Iterator[PointCloud]:
    """Batches of at most ``size`` points. Parts are joined only while they are under half of it."""
    held: list[PointCloud] = []
    for part in parts:
        for start in range(0, len(part), size):
            piece = take_points(part, slice(start, start + size))
            if sum(map(len, held)) + len(piece) > size:
                yield join_parts(held, backend)
            held.append(piece)
            if 2 * sum(map(len, held)) >= size:
                yield join_parts(held, backend)
    if held:
        yield join_parts(held, backend)
