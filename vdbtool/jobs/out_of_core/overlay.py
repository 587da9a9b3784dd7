"""The union of a part's runs, on the host: its leaves, then its voxels, each worked out once."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import starts_of
from vdbtool.grid.volume import Leaves
from vdbtool.jobs.out_of_core.partition import Part
from vdbtool.jobs.out_of_core.spill import read_joined
from vdbtool.kernels.device import CPU


class VoxelGroup(NamedTuple):
    """The points of consecutive voxels, run by run."""

    voxels: slice
    numbers: np.ndarray  #: uint32: each point's voxel, counted from the first of ``voxels``
    rows: list[slice]  #: in each span's run


class Overlay:
    """A part's runs laid over each other. What ``run_`` names is theirs, end to end."""

    def __init__(self, part: Part) -> None:
        self.part = part
        origins = read_joined([span.run.origins[span.leaves] for span in part])
        masks = read_joined([span.run.masks[span.leaves] for span in part])
        self.leaves, self._runs = CPU.leaves.unite(origins, masks), (origins, masks)

    @cached_property
    def run_leaves(self) -> Leaves:
        """In input order, as each voxel's points then stay."""
        return Leaves(*self._runs, *CPU.walk.bit_starts(self._runs[1]))

    @cached_property
    def leaf_of(self) -> np.ndarray:
        """The leaf that each of ``run_leaves`` is part of."""
        return CPU.leaves.find(self.leaves.origins, self.run_leaves.origins)

    @cached_property
    def run_points(self) -> np.ndarray:
        """The points of each of ``run_leaves``."""
        return np.concatenate([np.diff(span.read_firsts()[:, 1]) for span in self.part])

    @cached_property
    def run_counts(self) -> np.ndarray:
        """The points of each voxel of ``run_leaves``."""
        return read_joined([s.run.counts[s.voxels] for s in self.part if s.run.counts is not None])

    def leaf_points(self) -> np.ndarray:
        return np.bincount(self.leaf_of, self.run_points).astype(np.int64)

    @cached_property
    def voxel_points(self) -> np.ndarray:
        return np.bincount(self.voxel_of, self.run_counts).astype(np.int64)

    def read_column(self, column: int, rows: list[slice] | None = None) -> np.ndarray:
        """A column of all the points, or of a group's, run by run."""
        pairs = zip(self.part, rows or [span.points for span in self.part], strict=True)
        return read_joined([span.run.columns[column][points] for span, points in pairs])

    def groups(self, most: int) -> Iterator[VoxelGroup]:
        """All the voxels, in groups of at most ``most`` points. No voxel may have more."""
        numbers, firsts = self.voxel_of, starts_of(self.run_counts)
        edges = starts_of(np.array([span.sizes[1] for span in self.part])).tolist()
        begin, starts = 0, starts_of(self.voxel_points)
        while begin < self.leaves.voxel_count:
            end = int(np.searchsorted(starts, starts[begin] + most, "right")) - 1
            rows = []
            for span, low, high in zip(self.part, edges, edges[1:], strict=False):
                voxels = low + np.searchsorted(numbers[low:high], [begin, end])
                rows.append(slice(*(firsts[voxels] - firsts[low] + span.points.start).tolist()))
            chosen = (numbers >= begin) & (numbers < end)
            own = np.repeat((numbers[chosen] - begin).astype(np.uint32), self.run_counts[chosen])
            yield VoxelGroup(slice(begin, end), own, rows)
            begin = end

    @cached_property
    def voxel_of(self) -> np.ndarray:
        """The voxel that each voxel of ``run_leaves`` is."""
        return CPU.leaves.voxel_map(self.run_leaves, self.leaves)
