"""From batches of points to runs, on the back end: the first half of a build in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.builder.build import fill_attribute, fill_positions, find_voxels
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.contents import Contents, Totals
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.ordering import SortChoice
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import TooLargeError, VdbtoolError
from vdbtool.grid import layout
from vdbtool.grid.layout import LEAF, LOWER, UPPER, GridType
from vdbtool.grid.plan import NodeCounts, plan_tree
from vdbtool.jobs.chunks import take_rows
from vdbtool.jobs.destination import REMEDY
from vdbtool.jobs.out_of_core.keys import later_keys, leaf_keys
from vdbtool.jobs.out_of_core.recipe import Recipe
from vdbtool.jobs.out_of_core.runs import Run, write_run
from vdbtool.kernels.device import Backend
from vdbtool.kernels.topology import Topology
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
    """``options`` state the voxel size."""

    options: BuildOptions
    contents: Contents
    folder: str
    node_memory: int  #: for the nodes of one batch
    disk: int  #: the free bytes where the grid will go

    @property
    def recipe(self) -> Recipe:
        return Recipe.of(self.contents)

    @property
    def voxel_size(self) -> float:
        assert self.options.voxel_size is not None
        return float(self.options.voxel_size)

    def scan(self, cloud: PointCloud, backend: Backend) -> list[Scanned]:
        """One run, or several if the points are so scattered that their nodes do not fit."""
        try:
            with backend.active():
                return [self._scan(cloud, backend)]
        except MemoryError:
            if len(cloud) < 2:
                raise
        halves = slice(len(cloud) // 2), slice(len(cloud) // 2, None)
        return [part for half in halves for part in self.scan(take_rows(cloud, half), backend)]

    def _scan(self, cloud: PointCloud, backend: Backend) -> Scanned:
        recipe, size = self.recipe, self.voxel_size
        voxels = find_voxels(cloud.xyz, size, self.options, backend, self._allow)
        counts = None
        if recipe.needs_points:
            counts = np.diff(to_host(voxels.runs.starts))
        elif recipe.needs_counts:
            counts = to_host(voxels.counts)
        is_points = recipe.grid_type == GridType.POINTS
        columns = self._stored(cloud, voxels) if is_points else _sources(recipe, cloud, voxels)
        run = write_run(self.folder, backend, *_leaves(voxels.topology), counts, columns)
        return Scanned(run, len(cloud), voxels.dropped, voxels.sort)

    def _allow(self, counts: NodeCounts) -> None:
        if np.dot(counts, _NODE_BYTES) <= self.node_memory:
            return
        size = plan_tree(self.contents.grid_type, counts).end
        if size > self.disk:  # going on in halves would be slow, and all for an exact figure
            raise TooLargeError(
                f"the grid would take at least {byte_size(size)}, and the disk has "
                f"{byte_size(self.disk)} free; {REMEDY}"
            )
        raise MemoryError

    def _stored(self, cloud: PointCloud, voxels: Voxels) -> Iterator[Array]:
        """A point grid's arrays. No encoding depends on points outside the batch."""
        totals = Totals(voxels.topology.counts, len(voxels), voxels.kept)
        for number, array in enumerate(self.contents.plan(totals)[1].arrays):
            out = voxels.backend.xp.empty((array.length, *array.stored.shape), array.stored.base)
            if number == 0:
                fill_positions(self.contents.encoding, cloud.xyz, voxels, out)
            else:
                fill_attribute(array, cloud.attributes[array.name], voxels, out)
            yield out


def number_rows(scanned: Iterable[Scanned], recipe: Recipe, name: str) -> Iterator[Scanned]:
    """Tell each run how many of the input's rows come before it."""
    rows = 0
    for part in scanned:
        yield part._replace(run=part.run._replace(first_id=rows))
        rows += part.rows
        check_ids(rows, recipe, name)


def check_ids(rows: int, recipe: Recipe, name: str) -> None:
    if recipe.has_ids and rows > MAX_IDS:
        raise VdbtoolError(
            f"{name}: the id encoding numbers at most {MAX_IDS:,} points, and there are at least "
            f"{rows:,}; use an encoding that stores positions"
        )


def _sources(recipe: Recipe, cloud: PointCloud, voxels: Voxels) -> Iterator[Array]:
    for attribute, column in recipe.sources:
        rows = cloud.xyz if attribute is None else cloud.attributes[attribute]
        if column is not None:
            rows = voxels.backend.asarray(rows[:, column])
        yield voxels.backend.rows.gather(rows, voxels.runs.order)


def _leaves(topology: Topology) -> tuple[np.ndarray, np.ndarray]:
    """The leaves' keys and masks, on the host."""
    tile, slot = np.divmod(to_host(topology.lower_places), UPPER.slots)
    lowers = layout.root_origin(to_host(topology.tile_keys))[tile] + UPPER.slot_offset(slot)
    lower, slot = np.divmod(to_host(topology.leaf_places), LOWER.slots)
    masks = np.ascontiguousarray(to_host(topology.leaf)[:, 0]).view(np.uint64)
    return later_keys(leaf_keys(lowers).take(lower), slot), masks.reshape(-1, LEAF.slots // 64)
