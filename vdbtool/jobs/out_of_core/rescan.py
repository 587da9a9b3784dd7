"""The second scan, of the points that were set aside: a part of space at a time."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from vdbtool.errors import naming
from vdbtool.jobs.out_of_core.executor import Job
from vdbtool.jobs.out_of_core.partition import Costs, Part, partition
from vdbtool.jobs.out_of_core.runs import whole
from vdbtool.jobs.out_of_core.scan import Scanned, Scanner, batch_room, in_halves
from vdbtool.jobs.out_of_core.scattered import read_part
from vdbtool.jobs.out_of_core.spill import discard
from vdbtool.jobs.resources import point_bytes
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import select

_POINTS = Costs(leaf=0, voxel=0, point=1)


def finish_scan(
    scanned: list[Scanned], scanner: Scanner, job: Job, backend: Backend
) -> list[Scanned]:
    """Runs that can be joined, and in which each voxel's points come in input order.

    Those that were set aside give way to others.
    """
    finished: list[Scanned] = []
    for names, stretch in groupby(scanned, lambda each: each.set_aside):
        runs = list(stretch)
        finished += runs if names is None else _rescan(runs, names, scanner, job, backend)
    return finished


def _rescan(
    aside: list[Scanned], names: list[str], scanner: Scanner, job: Job, backend: Backend
) -> list[Scanned]:
    row_bytes = sum(column.dtype.itemsize for column in aside[0].run.columns)
    batch, node_memory = batch_room(
        job.executor.memory, point_bytes(row_bytes, scanner.options, backend)
    )
    task = _PartScan(replace(scanner, node_memory=node_memory), names, batch, job.executor.device)
    spans = [whole(each.run) for each in aside if len(each.run.masks)]
    parts = [*partition(spans, _POINTS, batch)] if spans else []
    job.progress.stage(0.5 * len(aside) / (len(aside) + 8), len(parts))
    found: list[Scanned] = []
    with naming(job.name), job.executor.map(task, parts) as results:
        for runs in results:
            found += runs
            job.progress.advance(1)
    discard(each.run.masks for each in aside)
    return found


@dataclass(frozen=True)
class _PartScan:
    scanner: Scanner
    names: list[str]
    batch: int
    device: str | None

    def __call__(self, part: Part) -> list[Scanned]:
        backend, scan = select(self.device), self.scanner.scan_whole
        points = sum(map(_POINTS.of, part))
        with backend.active():
            if points <= self.batch:
                with suppress(MemoryError):
                    return [scan(next(read_part(part, self.names, points, backend)), backend)]
            if len(pieces := [*partition(part, _POINTS, 3 * points // 4 + 1)]) > 1:
                return [run for piece in pieces for run in self(piece)]
            clouds = read_part(part, self.names, self.batch, backend)
            return [run for cloud in clouds for run in in_halves(scan, cloud, backend)]
