"""A cloud's voxels: the tree first, then whatever else is asked for, each worked out once."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

from vdbtool.arrays import Array
from vdbtool.builder.ordering import SortChoice, VoxelSorter, choose_sort
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.kernels.device import Backend


class Stopwatch:
    """Seconds by stage. It waits for the device at each lap, so the fastest builds have none."""

    def __init__(self, backend: Backend) -> None:
        self.seconds: dict[str, float] = {}
        self._backend, self._last = backend, time.perf_counter()

    def lap(self, stage: str) -> None:
        self._backend.synchronize()
        now = time.perf_counter()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._last
        self._last = now


def no_lap(_stage: str) -> None:
    """Stands in for ``Stopwatch.lap``."""


class Runs(NamedTuple):
    order: Array  #: the kept points' rows, by voxel and then by row
    starts: Array  #: where each voxel's run begins in ``order``, and where the last one ends


class Grouping(Protocol):
    """Points grouped by voxel: as much of ``Voxels`` as a channel needs."""

    backend: Backend

    def __len__(self) -> int: ...
    @property
    def numbers(self) -> Array: ...
    @property
    def runs(self) -> Runs: ...
    @property
    def counts(self) -> Array: ...
    def by_voxel(self, numbers: Array, values: Array = None) -> tuple[Array, Array]: ...


class Voxels:
    """``allow`` hears of the node counts as they grow, and raises if they are too many."""

    def __init__(
        self,
        xyz: Array,
        transform: Transform,
        backend: Backend,
        allow: Callable[[NodeCounts], None],
        lap: Callable[[str], None] = no_lap,
        sort: str = "auto",
        sort_threshold: int | None = None,
    ) -> None:
        self.transform, self.backend, self.lap = transform, backend, lap
        self._voxelizer = backend.tree.Voxelizer(xyz, transform)
        allow(self._voxelizer.find_lowers(allow))
        lap("tiles")
        allow(self._voxelizer.find_leaves())
        lap("leaves")
        self.topology = self._voxelizer.find_voxels()
        lap("voxels")
        self.dropped: int = self._voxelizer.dropped
        self.kept = len(xyz) - self.dropped
        self._sort_options = sort, sort_threshold
        self.sort: SortChoice | None = None  #: set once something has needed a sort

    def __len__(self) -> int:
        return self.topology.voxels

    @cached_property
    def numbers(self) -> Array:
        numbers = self._voxelizer.number_points()
        self.lap("number")
        return numbers

    @cached_property
    def runs(self) -> Runs:
        numbers, order = self.by_voxel(self.numbers)
        starts = self.backend.sort.run_starts(numbers, len(self))
        self.lap("sort")
        return Runs(order, starts)

    @cached_property
    def counts(self) -> Array:
        """Each voxel's count of points, which needs no sort."""
        if "runs" in self.__dict__:
            return self.runs.starts[1:] - self.runs.starts[:-1]
        return self._voxelizer.count_points()

    def by_voxel(self, numbers: Array, values: Array = None) -> tuple[Array, Array]:
        """Sort a pair for each point, stably, and leave out those of dropped points."""
        self.sort = choose_sort(self.topology.counts.upper, *self._sort_options)
        sorter = VoxelSorter(self.backend, self.topology, self.dropped, self.sort.strategy)
        numbers, values = sorter(numbers, values)
        return (numbers[: self.kept], values[: self.kept]) if self.dropped else (numbers, values)
