"""The two tasks of a part: count its leaves and voxels, then write them at their final places."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.builder.channel_specs import COUNT, Channel
from vdbtool.builder.channels import fill_channel, store
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.contents import Totals
from vdbtool.builder.voxels import Runs
from vdbtool.errors import VdbtoolError, naming
from vdbtool.grid.blind import storage_dtype
from vdbtool.grid.layout import LEAF, GridType, node_layout
from vdbtool.grid.plan import NodeCounts
from vdbtool.jobs.out_of_core.keys import count_parents, leaf_origins
from vdbtool.jobs.out_of_core.overlay import Overlay
from vdbtool.jobs.out_of_core.partition import Costs, Part
from vdbtool.jobs.out_of_core.recipe import Recipe
from vdbtool.jobs.out_of_core.runs import Run
from vdbtool.jobs.out_of_core.spill import Stored
from vdbtool.kernels.cpu.masks import count_bits, starts_of
from vdbtool.kernels.cpu.nodes import write_leaves, write_masks
from vdbtool.kernels.device import CPU, Backend, select
from vdbtool.kernels.topology import MAX_POINTS
from vdbtool.wording import byte_size

BOX = np.dtype((np.int32, (2, 3)))


class Tally(NamedTuple):
    totals: Totals
    ends: np.ndarray  #: the first and the last key
    fullest_leaf: int
    shared: bool  #: whether any voxel is in more than one run


class Places(NamedTuple):
    """Where a grid's leaves and rows go, or a part's."""

    leaves: Stored
    boxes: Stored  #: of the leaves, for the levels above
    arrays: list[Stored]  #: without an index grid's background row
    first_row: int = 0  #: the points before these in a point grid; otherwise, the voxels

    def after(self, leaves: int, rows: int) -> "Places":
        arrays = [array[rows:] for array in self.arrays]
        return Places(self.leaves[leaves:], self.boxes[leaves:], arrays, self.first_row + rows)


def fill_costs(recipe: Recipe, run: Run) -> Costs:
    """What ``fill_part`` holds at most. Columns pass through it one at a time."""
    leaf = 600 + node_layout(recipe.grid_type).leaf.itemsize
    if not recipe.needs_counts:
        return Costs(leaf, 0, 0)
    widest = max((column.dtype.itemsize for column in run.columns), default=0)
    if recipe.grid_type == GridType.POINTS:
        return Costs(leaf + 4 * LEAF.slots, 64, 16 + 2 * widest)
    values = sum(storage_dtype(channel.dtype).itemsize for channel in recipe.channels)
    return Costs(leaf + LEAF.slots, 128 + values, 64 + 3 * widest if recipe.sources else 0)


def count_part(part: Part) -> Tally:
    overlay = Overlay(part)
    keys, voxels = overlay.keys, int(count_bits(overlay.masks).sum())
    _, entries, points = map(sum, zip(*(span.sizes for span in part), strict=True))
    totals = Totals(NodeCounts(*count_parents(keys), len(keys)), voxels, points)
    fullest_leaf = int(np.diff(overlay.leaf_starts).max()) if points else 0
    return Tally(totals, keys[[0, -1]], fullest_leaf, entries > voxels)


@dataclass(frozen=True)
class Filler:
    """``memory`` is for one part, and ``lanes`` times that is the limit that the user knows."""

    name: str
    recipe: Recipe
    device: str | None
    memory: int
    lanes: int

    def fill_part(self, task: tuple[Part, Places]) -> None:
        part, places = task
        overlay, backend = Overlay(part), select(self.device)
        leaves = np.zeros(len(overlay.keys), places.leaves.dtype)
        with backend.active(), naming(self.name):
            if self.recipe.grid_type == GridType.POINTS:
                self._fill_points(overlay, leaves, places, backend)
            else:
                self._fill_values(overlay, leaves, places, backend)
        places.leaves.write(leaves)
        corners = leaves["box_min"], leaves["box_min"] + leaves["box_extent"]
        places.boxes.write(np.stack(corners, axis=1))

    def _fill_points(
        self, overlay: Overlay, leaves: np.ndarray, places: Places, backend: Backend
    ) -> None:
        totals, order = backend.join.join_points(overlay.records)
        write_masks(leaves, leaf_origins(overlay.keys), overlay.masks)
        leaves["totals"] = to_host(totals)
        leaves["first"] = overlay.leaf_starts[:-1] + places.first_row
        leaves["count"] = np.diff(overlay.leaf_starts)
        for column, array in enumerate(places.arrays):
            rows = overlay.read_column(column)
            if column == 0 and self.recipe.has_ids:
                first_ids = np.array([span.run.first_id for span in overlay.part], np.uint32)
                rows += np.repeat(first_ids, [span.sizes[2] for span in overlay.part])
            if len(overlay.part) > 1:
                rows = backend.rows.gather(backend.asarray(rows), order)
            array.write(rows, backend)

    def _fill_values(
        self, overlay: Overlay, leaves: np.ndarray, places: Places, backend: Backend
    ) -> None:
        channels = self._channels(overlay, backend) if self.recipe.channels else []
        grid_type, payload = self.recipe.grid_type, None
        if grid_type == GridType.FLOAT:
            [channel] = self.recipe.channels
            payload = _converted(channels.pop(), channel._replace(dtype=np.dtype(np.float32)))
        for array, values in zip(places.arrays, channels, strict=True):
            array.write(values)
        origins, first = leaf_origins(overlay.keys), starts_of(count_bits(overlay.masks))[:-1]
        write_leaves(leaves, grid_type, origins, overlay.masks, first, payload)
        if grid_type == GridType.INDEX:
            leaves["first"] += places.first_row

    def _channels(self, overlay: Overlay, backend: Backend) -> list[np.ndarray]:
        """Each channel's rows, as they are stored."""
        counts, channels = np.diff(overlay.starts), self.recipe.channels
        values = [
            _converted(counts, c)
            if c.source == COUNT
            else np.empty(len(counts), storage_dtype(c.dtype))
            for c in channels
        ]
        if not self.recipe.sources:
            return values
        for group in overlay.groups(self._points_at_once(overlay, int(counts.max()))):
            voxels = _Numbered(group.numbers, group.voxels.stop - group.voxels.start, backend)
            for channel, out in zip(channels, values, strict=True):
                if channel.source != COUNT:
                    column = self.recipe.sources.index((channel.attribute, channel.column))
                    rows = overlay.read_column(column, group.rows)
                    out[group.voxels] = voxels.reduce(channel, rows)
        return values

    def _points_at_once(self, overlay: Overlay, fullest_voxel: int) -> int:
        """A crowded leaf is reduced in groups of voxels, but a voxel's points must all meet."""
        cost = fill_costs(self.recipe, overlay.part[0].run).point
        most = min(self.memory // cost, MAX_POINTS)
        if fullest_voxel > most:
            raise VdbtoolError(
                f"one voxel has {fullest_voxel:,} points, and its channels need them in memory "
                f"together, which takes a limit of {byte_size(fullest_voxel * cost * self.lanes)}; "
                "use a smaller voxel size, a higher --memory-limit, or only --channel count"
            )
        return most


def _converted(values: np.ndarray, channel: Channel) -> np.ndarray:
    out = np.empty(len(values), storage_dtype(channel.dtype))
    store(values, channel.dtype, out, f"channel {channel.name!r}", CPU)
    return out


class _Numbered:
    """Points whose voxels are known, for the reductions of a build in memory (``Grouping``)."""

    def __init__(self, numbers: np.ndarray, voxels: int, backend: Backend) -> None:
        self.backend, self.numbers, self._voxels = backend, backend.asarray(numbers), voxels

    def __len__(self) -> int:
        return self._voxels

    @cached_property
    def runs(self) -> Runs:
        numbers, order = self.by_voxel(self.numbers)
        return Runs(order, self.backend.sort.run_starts(numbers, len(self)))

    @cached_property
    def counts(self) -> Array:
        return self.runs.starts[1:] - self.runs.starts[:-1]

    def by_voxel(self, numbers: Array, values: Array = None) -> tuple[Array, Array]:
        return self.backend.sort.sort_pairs(numbers, values, (len(self) - 1).bit_length())

    def reduce(self, channel: Channel, rows: np.ndarray) -> np.ndarray:
        """``rows`` are the channel's source and nothing else."""
        stored, source = storage_dtype(channel.dtype), self.backend.asarray(rows)
        out = self.backend.xp.empty((len(self), *stored.shape), stored.base)
        cloud = PointCloud(source, {channel.attribute or "": source})
        fill_channel(channel._replace(column=None), cloud, self, out)
        return to_host(out)
