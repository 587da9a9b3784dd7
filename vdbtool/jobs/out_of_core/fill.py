"""The two tasks of a part: count its leaves and voxels, then write them at their final places."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, unpack_bits
from vdbtool.builder.channel_specs import COUNT
from vdbtool.builder.channels import as_floats, fill_channel
from vdbtool.builder.contents import Contents, Totals
from vdbtool.errors import VdbtoolError, naming
from vdbtool.grid.blind import storage_dtype
from vdbtool.grid.layout import LEAF, MAX_LEAF_POINTS, GridType, node_layout
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.volume import Leaves, Volume
from vdbtool.jobs.out_of_core.levels import StoredLevel
from vdbtool.jobs.out_of_core.overlay import Overlay
from vdbtool.jobs.out_of_core.partition import Costs, Part
from vdbtool.jobs.out_of_core.runs import Run
from vdbtool.jobs.out_of_core.spill import Stored
from vdbtool.kernels.backend import MAX_POINTS, Backend
from vdbtool.kernels.device import CPU, select
from vdbtool.ops.convert import new_rows, store
from vdbtool.ops.grouping import Grouping
from vdbtool.wording import byte_size


class PartCounts(NamedTuple):
    totals: Totals
    ends: np.ndarray  #: the origins of the first and the last leaf
    fullest_leaf: int  #: its points, or 0 if none can be too full
    shared: bool  #: whether any voxel is in more than one run

    def thinned(self) -> "PartCounts":
        """With one point in each voxel."""
        return self._replace(totals=self.totals.with_one_point_a_voxel(), fullest_leaf=0)


class PartOutput(NamedTuple):
    """Where a part's leaves and rows go."""

    leaves: StoredLevel
    arrays: list[Stored]  #: without an index grid's background row
    first_row: int  #: the points before these in a point grid; otherwise, the voxels


class _Joined(NamedTuple):
    """A part's points."""

    totals: Array  #: each leaf's running totals
    order: Array  #: their rows among the runs'
    leaf_points: np.ndarray


def fill_costs(contents: Contents, run: Run) -> Costs:
    """What ``fill_part`` holds at most. Columns pass through it one at a time."""
    leaf = 600 + node_layout(contents.info.grid_type).leaf.itemsize
    if not contents.needs_counts:
        return Costs(leaf, 0, 0)
    widest = max((column.dtype.itemsize for column in run.columns), default=0)
    if contents.encoding:
        return Costs(leaf + 4 * LEAF.slots, 64, 16 + 2 * widest)
    values = sum(storage_dtype(channel.dtype).itemsize for channel in contents.channels)
    doubles = 16 * max(math.prod(channel.dtype.shape) for channel in contents.channels)
    point = 64 + 3 * widest if contents.sources else 0
    return Costs(leaf + LEAF.slots, 112 + values + doubles, point)


def count_part(part: Part) -> PartCounts:
    overlay, (_, run_voxels, points) = Overlay(part), np.sum([s.sizes for s in part], 0).tolist()
    origins, voxels = overlay.leaves.origins, overlay.leaves.voxel_count
    totals = Totals(NodeCounts(*map(len, (*CPU.leaves.parents(origins), origins))), voxels, points)
    may_overflow = points and int(overlay.run_points.max()) * len(part) > MAX_LEAF_POINTS
    fullest_leaf = int(overlay.leaf_points().max()) if may_overflow else 0
    return PartCounts(totals, origins[[0, -1]], fullest_leaf, shared=run_voxels > voxels)


@dataclass(frozen=True)
class Filler:
    """Writes parts. ``memory`` is for one, and ``limit`` is what the user gave for all."""

    name: str
    contents: Contents
    device: str | None
    memory: int
    limit: int

    def fill_part(self, task: tuple[Part, PartOutput]) -> None:
        (part, output), backend, info = task, select(self.device), self.contents.info
        overlay, values, active_values, firsts = Overlay(part), None, None, None
        with backend.active(), naming(self.name):
            origins, masks, starts, count, _ = overlay.leaves
            origins, masks, starts = map(backend.asarray, (origins, masks, starts))
            if self.contents.encoding:
                join = self._thin_points if self.contents.thin else self._join_points
                values, order, points = join(overlay, backend)
                self._write_points(overlay, order, output, backend)
                firsts = backend.asarray(output.first_row + points.cumsum() - points)
            elif info.grid_type == GridType.FLOAT:
                [rows] = self._channels(overlay, backend)
                active_values = as_floats(self.contents.channels[0], rows, backend)
            else:
                firsts = backend.asarray(overlay.leaves.starts + output.first_row + 1)
                channels = self._channels(overlay, backend)
                for array, rows in zip(output.arrays, channels, strict=True):
                    array.write(rows)
            leaves = Leaves(origins, masks, starts, count)
            volume = Volume(info, leaves, values, active_values, firsts=firsts)
            out = backend.nodes.allocate(len(origins) * output.leaves.nodes.dtype.itemsize, 0)
            output.leaves.write(out, backend.nodes.write_leaves(out, volume))

    def _join_points(self, overlay: Overlay, backend: Backend) -> _Joined:
        runs = overlay.run_leaves, overlay.leaf_of, overlay.run_points, overlay.run_counts
        return _Joined(*backend.leaves.join_points(*runs), overlay.leaf_points())

    def _thin_points(self, overlay: Overlay, backend: Backend) -> _Joined:
        """Each run offers one point for a voxel. For ``nearest`` its last column says where."""
        leaves, thin = overlay.leaves, self.contents.thin
        if (overlay.run_counts != 1).any():
            raise VdbtoolError("a grid is said to be thinned, and a voxel of it has several points")
        offers = Grouping(overlay.voxel_of.astype(np.uint32), leaves.voxel_count, backend)
        if thin == "nearest" and len(overlay.voxel_of) > leaves.voxel_count:
            xyz = backend.asarray(overlay.read_column(-1))
            order = offers.nearest_points(xyz, self.contents.info.transform)
        else:
            order = offers.first_points()
        totals = unpack_bits(leaves.masks).cumsum(axis=1, dtype=np.uint16)
        return _Joined(backend.asarray(totals), order, np.diff(leaves.starts))

    def _write_points(
        self, overlay: Overlay, order: Array, output: PartOutput, backend: Backend
    ) -> None:
        for column, array in enumerate(output.arrays):
            rows = overlay.read_column(column)
            if column == 0 and self.contents.has_ids:
                first_ids = np.array([span.run.first_id for span in overlay.part], np.uint32)
                rows += np.repeat(first_ids, [span.sizes[2] for span in overlay.part])
            if len(overlay.part) > 1:
                rows = backend.rows.gather(backend.asarray(rows), order)
            array.write(rows)

    def _channels(self, overlay: Overlay, backend: Backend) -> list[Array]:
        """Each channel's rows, as they are stored."""
        channels, sources = self.contents.channels, self.contents.sources
        values = [new_rows(overlay.leaves.voxel_count, c.dtype, backend) for c in channels]
        for channel, out in zip(channels, values, strict=True):
            if channel.source == COUNT:
                counts = backend.asarray(overlay.voxel_points)
                store(counts, channel.dtype, out, f"channel {channel.name!r}", backend)
        for group in overlay.groups(self._points_at_once(overlay)) if sources else ():
            voxels = Grouping(group.numbers, group.voxels.stop - group.voxels.start, backend)
            for channel, out in zip(channels, values, strict=True):
                if channel.source != COUNT:
                    column = sources.index(channel.parts)
                    rows = backend.asarray(overlay.read_column(column, group.rows))
                    fill_channel(channel, rows, voxels, out[group.voxels])
        return values

    def _points_at_once(self, overlay: Overlay) -> int:
        """A crowded leaf is reduced in groups of voxels, but a voxel's points must all meet."""
        cost = fill_costs(self.contents, overlay.part[0].run).point
        most, fullest = min(self.memory // cost, MAX_POINTS), int(overlay.voxel_points.max())
        if fullest > most:
            raise VdbtoolError(
                f"one voxel has {fullest:,} points, and its channels need them in memory together, "
                f"which takes a limit of {byte_size(fullest * cost * (self.limit // self.memory))}",
                "use a smaller voxel size, a higher --memory-limit, or only --channel count",
            )
        return most
