"""From batches of points to runs, on the back end: the first half of a build in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.builder.build import fill_points
from vdbtool.builder.channels import source_rows
from vdbtool.builder.cloud import PointCloud, take_points
from vdbtool.builder.contents import Contents
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.ordering import SortChoice
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import TooLargeError, VdbtoolError
from vdbtool.grid.layout import LOWER, UPPER
from vdbtool.grid.plan import NodeCounts, level_starts
from vdbtool.jobs.destination import REMEDY
from vdbtool.jobs.out_of_core.runs import Run, write_run
from vdbtool.kernels.backend import Backend
from vdbtool.ops.convert import new_rows
from vdbtool.wording import byte_size

MAX_IDS = 2**32

#: Bytes for each node while a batch is scanned: its ranked words, and a leaf's record.
_NODE_BYTES = NodeCounts(UPPER.slots, LOWER.slots // 2, 400)


class Scanned(NamedTuple):
    run: Run
    rows: int  #: dropped ones included
    dropped: int
    sort: SortChoice | None


@dataclass(frozen=True)
class Scanner:
    """Turns batches of points into runs."""

    options: BuildOptions
    contents: Contents
    folder: str
    node_memory: int  #: for the nodes of one batch
    disk: int  #: the free bytes where the grid will go

    def scan(self, cloud: PointCloud, backend: Backend) -> list[Scanned]:
        """One run, or several if the points are so scattered that their nodes do not fit."""
        try:
            with backend.active():
                return [self._scan(cloud, backend)]
        except MemoryError:
            if len(cloud) < 2:
                raise
        halves = slice(len(cloud) // 2), slice(len(cloud) // 2, None)
        return [part for half in halves for part in self.scan(take_points(cloud, half), backend)]

    def _scan(self, cloud: PointCloud, backend: Backend) -> Scanned:
        contents, transform, counts = self.contents, self.contents.info.transform, None
        voxels = Voxels(cloud.xyz, transform, backend, check=self._check, options=self.options)
        if contents.needs_order:
            counts = np.diff(to_host(voxels.ordered.starts))
        elif contents.needs_counts:
            counts = to_host(voxels.counts)
        run = write_run(self.folder, voxels.leaves, counts, self._columns(cloud, voxels))
        return Scanned(run, len(cloud), voxels.dropped, voxels.sort)

    def _check(self, counts: NodeCounts) -> None:
        if np.dot(counts, _NODE_BYTES) <= self.node_memory:
            return
        size = level_starts(self.contents.info.grid_type, counts)[-1]
        if size > self.disk:  # going on in halves would be slow, and all for an exact figure
            free = f"the disk has {byte_size(self.disk)} free"
            cause = f"the grid would take at least {byte_size(size)}, and {free}"
            raise TooLargeError(cause, REMEDY)
        raise MemoryError

    def _columns(self, cloud: PointCloud, voxels: Voxels) -> Iterator[Array]:
        """A point grid's arrays, in their final form; or else the channels' sources."""
        backend, points = voxels.backend, voxels.totals.points
        for number, array in enumerate(self.contents.arrays if self.contents.encoding else ()):
            out = new_rows(points, array.stored, backend)
            fill_points(self.contents, number, cloud, voxels, out)
            yield out
        for source in self.contents.sources:
            yield backend.rows.gather(source_rows(cloud, *source, backend), voxels.ordered.order)


def number_rows(scanned: Iterable[Scanned], contents: Contents, name: str) -> Iterator[Scanned]:
    """Tell each run how many of the input's rows come before it."""
    rows = 0
    for part in scanned:
        yield part._replace(run=part.run._replace(first_id=rows))
        rows += part.rows
        check_ids(rows, contents, name)


def check_ids(rows: int, contents: Contents, name: str) -> None:
    if contents.has_ids and rows > MAX_IDS:
        limit = f"the id encoding numbers at most {MAX_IDS:,} points"
        cause = f"{name}: {limit}, and there are at least {rows:,}"
        raise VdbtoolError(cause, "use an encoding that stores positions")
