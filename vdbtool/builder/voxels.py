"""The occupied voxels of a cloud, and each point's voxel."""

from functools import cached_property

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.builder.contents import Totals
from vdbtool.builder.limits import out_of_range
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.ordering import SortChoice, choose_sort, sort_by_voxel
from vdbtool.grid.plan import NodeCheck
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend, TreeBuilder, VoxelRangeError
from vdbtool.ops.grouping import Grouping
from vdbtool.progress import Lap, ignore

_CARRIED_BYTES = 12  # of a row, at most: a wider one costs a sort more than a gather costs
_SMALL_BYTES = 256 << 20  # of all rows: to ask if a gather is better costs what it could save


class Voxels(Grouping):
    """The occupied voxels of a cloud. Each point's voxel, and their order, are found when needed.

    ``check`` is called with the node counts as they grow, and raises if they are too many.
    A ``voxelizer`` for these points may have been started already.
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
        voxelizer: TreeBuilder | None = None,
    ) -> None:
        self.transform, self.backend, self.lap = transform, backend, lap
        self._voxelizer = voxelizer or backend.tree.Voxelizer(xyz, transform)
        try:
            check(known := self._voxelizer.find_lowers(check))
        except VoxelRangeError:
            raise out_of_range(xyz, transform, backend) from None
        lap("tiles")
        if (nodes := self._voxelizer.find_leaves()) != known:
            check(nodes)
        lap("leaves")
        self.leaves = self._voxelizer.find_voxels()
        lap("voxels")
        self.count, self.dropped = self.leaves.voxel_count, self._voxelizer.dropped
        self.kept = len(xyz) - self.dropped
        self.totals = Totals(nodes, self.count, self.kept)
        self._sort_options = (options.sort, options.sort_threshold) if options else ()
        self.sort: SortChoice | None = None  #: set once something has needed a sort

    def thin(self, how: str, xyz: Array) -> None:
        """Keep one point of each voxel, in ``order`` and in the totals."""
        is_first = how == "first"
        self.order = self.first_points() if is_first else self.nearest_points(xyz, self.transform)
        self.starts = self.backend.xp.arange(self.count + 1, dtype=np.uint32)
        self.kept, self.totals = self.count, self.totals.with_one_point_a_voxel()
        self.lap("thin")

    @cached_property
    def numbers(self) -> Array:  # type: ignore[override]
        numbers = self._voxelizer.number_points()
        self.lap("number")
        return numbers

    @cached_property
    def counts(self) -> Array:
        """From a sort if there has been one, and otherwise without."""
        return super().counts if "starts" in vars(self) else self._voxelizer.count_points()

    def in_order(self, rows: Array, out: Array | None = None, last: bool = False) -> Array:
        """Where a gather would miss the cache, the rows go through a sort of their own instead.

        After the ``last`` rows nothing more is sorted, so the points' numbers are room to work in.
        """
        if self.totals.thinned:  # the numbers are still those of all the points
            return super().in_order(rows, out)
        is_alone = last and self.sort is None and rows.nbytes <= _SMALL_BYTES
        fits = rows.nbytes <= _CARRIED_BYTES * len(rows) and (
            out is None or out.dtype == rows.dtype
        )
        is_worth_it = fits and (is_alone or self._voxelizer.misses_cache(rows.nbytes))
        if is_worth_it and not self._sorts_each_tile():
            shape = self.kept, *rows.shape[1:]
            out = self.backend.xp.empty(shape, rows.dtype) if out is None else out
            return self._sort(rows, out, spare=last)
        if last and "order" not in vars(self):
            self.order = self._sort(None, self.backend.xp.empty(self.kept, np.uint32), spare=True)
        return super().in_order(rows, out)

    def by_voxel(self, numbers: Array, values: Array | None = None) -> Pair:
        """Also leaves out the pairs of dropped points."""
        per_tile = self._sorts_each_tile()
        numbers, values = sort_by_voxel(numbers, values, self.leaves, per_tile, self.backend)
        self.lap("sort")
        return (numbers[: self.kept], values[: self.kept]) if self.dropped else (numbers, values)

    def _sort(self, rows: Array | None, out: Array, spare: bool = False) -> Array:
        if self._sorts_each_tile():
            numbers, order = self.by_voxel(self.numbers)
            self.starts = self.backend.sort.run_starts(numbers, self.count)
            return order
        super()._sort(rows, out, spare)
        self.lap("sort")
        return out

    def _sorts_each_tile(self) -> bool:
        tiles = self.totals.nodes.upper
        self.sort = self.sort or choose_sort(tiles, *self._sort_options)
        return self.sort.strategy == "per-tile" and tiles > 1
