"""From batches of points to runs, on the back end: the first half of a build in memory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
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
from vdbtool.jobs.out_of_core.scattered import INPUT_ROWS, is_scattered, set_aside
from vdbtool.kernels.backend import Backend
from vdbtool.ops.convert import new_rows
from vdbtool.wording import byte_size

MAX_IDS = 2**32
_MOST_POINTS = 1 << 25  # in a batch; more would save little, and overlap less
_LEAST_FOR_NODES = 2 << 20  # with less, a batch in a few tiles would crumble into single points

#: Bytes for each node while a batch is scanned: its ranked words, and a leaf's record.
_NODE_BYTES = NodeCounts(UPPER.slots, LOWER.slots // 2, 400)


class Scanned(NamedTuple):
    run: Run
    rows: int  #: dropped ones included
    dropped: int
    sort: SortChoice | None
    set_aside: list[str] | None = None  #: if the run has been, the names of its attributes


@dataclass(frozen=True)
class Scanner:
    """Turns batches of points into runs."""

    options: BuildOptions
    contents: Contents
    folder: str
    node_memory: int  #: for the nodes of one batch
    disk: int  #: the free bytes where the grid will go

    def scan(self, cloud: PointCloud, backend: Backend) -> list[Scanned]:
        """One run or a few, which may have been set aside for ``finish_scan``."""
        with backend.active():
            if not is_scattered(cloud.xyz, self.contents.info.transform, backend):
                with suppress(MemoryError):
                    return [self.scan_whole(cloud, backend)]
            return in_halves(self._set_aside, cloud, backend)

    def scan_whole(self, cloud: PointCloud, backend: Backend) -> Scanned:
        """Raises ``MemoryError`` if the nodes do not fit."""
        contents, transform, counts = self.contents, self.contents.info.transform, None
        voxels = Voxels(cloud.xyz, transform, backend, check=self._check, options=self.options)
        if contents.thin:
            voxels.thin(contents.thin, cloud.xyz)
        if contents.needs_order:
            counts = np.diff(to_host(voxels.starts))
        elif contents.needs_counts:
            counts = to_host(voxels.counts)
        run = write_run(self.folder, voxels.leaves, counts, self._columns(cloud, voxels))
        return Scanned(run, len(cloud), voxels.dropped, voxels.sort)

    def _set_aside(self, cloud: PointCloud, backend: Backend) -> Scanned:
        def check(coarse: NodeCounts) -> None:
            """A leaf stands for a lower node, and eight lower nodes for an upper one."""
            self._check(coarse, NodeCounts(coarse.lower // 8, max(coarse.lower, coarse.leaf)))

        transform, ids = self.contents.info.transform, self.contents.has_ids
        run, dropped = set_aside(cloud, transform, self.folder, backend, check, ids)
        names = [*cloud.attributes, *[INPUT_ROWS] * ids]
        return Scanned(run, len(cloud), dropped, None, set_aside=names)

    def _check(self, counts: NodeCounts, in_grid: NodeCounts | None = None) -> None:
        if np.dot(counts, _NODE_BYTES) <= self.node_memory:
            return
        size = level_starts(self.contents.info.grid_type, in_grid or counts)[-1]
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
            is_moved = number == 0 and INPUT_ROWS in cloud.attributes
            yield backend.rows.gather(cloud.attributes[INPUT_ROWS], out) if is_moved else out
        if self.contents.thin == "nearest":
            yield voxels.in_order(cloud.xyz)  # for the choice among runs, which an encoding blurs
        for parts in self.contents.sources:
            yield voxels.in_order(source_rows(cloud, parts, backend))


def batch_room(memory: int, point_bytes: int) -> tuple[int, int]:
    """The points of a batch that is scanned in so much memory, and the bytes for its nodes."""
    points = min((memory - memory // 3) // point_bytes + 1, _MOST_POINTS)
    return points, max(memory // 3, _LEAST_FOR_NODES)


def in_halves(
    scan: Callable[[PointCloud, Backend], Scanned], cloud: PointCloud, backend: Backend
) -> list[Scanned]:
    """One run, or several if the nodes do not fit."""
    try:
        return [scan(cloud, backend)]
    except MemoryError:
        if len(cloud) < 2:
            raise
    halves = slice(len(cloud) // 2), slice(len(cloud) // 2, None)
    return [part for half in halves for part in in_halves(scan, take_points(cloud, half), backend)]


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
