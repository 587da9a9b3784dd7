"""The occupied voxels of a cloud, and each point's voxel."""

from functools import cached_property
from typing import NamedTuple

from vdbtool.arrays import Array, Pair
from vdbtool.builder.contents import Totals
from vdbtool.builder.limits import out_of_range
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.ordering import SortChoice, choose_sort, sort_by_voxel
from vdbtool.grid.plan import NodeCheck
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend, VoxelRangeError
from vdbtool.progress import Lap, ignore


class PointOrder(NamedTuple):
    order: Array  #: the kept points' rows, by voxel and then by row
    starts: Array  #: where each voxel's points begin in ``order``, and where the last one's end


class Grouping:
    """Points grouped by voxel, from each one's voxel number: all that a channel needs."""

    def __init__(self, numbers: Array, count: int, backend: Backend) -> None:
        self.numbers, self.count, self.backend = backend.asarray(numbers), count, backend

    @cached_property
    def ordered(self) -> PointOrder:
        numbers, order = self.by_voxel(self.numbers)
        return PointOrder(order, self.backend.sort.run_starts(numbers, self.count))

    @cached_property
    def counts(self) -> Array:
        """Each voxel's count of points."""
        return self.ordered.starts[1:] - self.ordered.starts[:-1]

    def by_voxel(self, numbers: Array, values: Array | None = None) -> Pair:
        """Sort a pair for each point by its voxel number, stably."""
        return self.backend.sort.sort_pairs(numbers, values, (self.count - 1).bit_length())


class Voxels(Grouping):
    """The occupied voxels of a cloud. Each point's voxel, and their order, are found when needed.

    ``check`` is called with the node counts as they grow, and raises if they are too many.
    """

    def __init__(
        self,
        xyz: Array,
        transform: Transform,
        backend: Backend,
        *,
        check: NodeCheck = ignore,
        lap: Lap = ignore,
        options: BuildOptions | None = None,
    ) -> None:
        self.transform, self.backend, self.lap = transform, backend, lap
        self._voxelizer = backend.tree.Voxelizer(xyz, transform)
        try:
            check(self._voxelizer.find_lowers(check))
        except VoxelRangeError:
            raise out_of_range(xyz, transform, backend) from None
        lap("tiles")
        check(nodes := self._voxelizer.find_leaves())
        lap("leaves")
        self.leaves = self._voxelizer.find_voxels()
        lap("voxels")
        self.count, self.dropped = self.leaves.voxel_count, self._voxelizer.dropped
        self.totals = Totals(nodes, self.count, len(xyz) - self.dropped)
        self._sort_options = (options.sort, options.sort_threshold) if options else ()
        self.sort: SortChoice | None = None  #: set once something has needed a sort

    @cached_property
    def numbers(self) -> Array:  # type: ignore[override]
        numbers = self._voxelizer.number_points()
        self.lap("number")
        return numbers

    @cached_property
    def counts(self) -> Array:
        """From the points' order if that is known, and otherwise without a sort."""
        return super().counts if "ordered" in vars(self) else self._voxelizer.count_points()

    def by_voxel(self, numbers: Array, values: Array | None = None) -> Pair:
        """Also leaves out the pairs of dropped points."""
        self.sort = choose_sort(self.totals.nodes.upper, *self._sort_options)
        strategy = self.sort.strategy
        numbers, values = sort_by_voxel(numbers, values, self.leaves, strategy, self.backend)
        self.lap("sort")
        kept = self.totals.points
        return (numbers[:kept], values[:kept]) if self.dropped else (numbers, values)
