"""The occupied voxels of a cloud, and each point's voxel."""

from collections.abc import Callable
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
from vdbtool.kernels.reductions import run_blocks, take_runs
from vdbtool.progress import Lap, ignore
from vdbtool.threads import in_threads

_CARRIED_BYTES = 12  # of a row, at most: a wider one costs a sort more than a gather costs
_SMALL_BYTES = 256 << 20  # of all rows: to ask if a gather is better costs what it could save


class Grouping:
    """Points grouped by voxel, from each one's voxel number: all that a channel needs."""

    def __init__(self, numbers: Array, count: int, backend: Backend) -> None:
        self.numbers, self.count, self.backend = backend.asarray(numbers), count, backend
        self.kept = len(numbers)

    @cached_property
    def order(self) -> Array:
        """The kept points' rows, by voxel and then by row."""
        return self._sort(None, self.backend.xp.empty(self.kept, np.uint32))

    @cached_property
    def starts(self) -> Array:
        """Where each voxel's points begin in that order, and where the last one's end."""
        _ = self.order  # any sort finds them
        return self.starts

    @cached_property
    def counts(self) -> Array:
        """Each voxel's count of points."""
        return self.starts[1:] - self.starts[:-1]

    def in_order(self, rows: Array, out: Array | None = None) -> Array:
        """The kept points' ``rows`` in that order, cast into ``out`` if that is given."""
        return self.backend.rows.gather(rows, self.order, out)

    def map_runs(self, rows: Array, reduce: Callable[[Array, Array], Array]) -> Array:
        """A result for each voxel, from ``reduce(rows in order, starts)``.

        The CPU takes a few voxels at a time on each core, so that their rows stay in its cache.
        """
        if self.backend.is_gpu:
            return reduce(self.in_order(rows), self.starts)
        order, starts = self.order, self.starts

        def reduce_some(voxels: slice) -> Array:
            return reduce(*take_runs(rows, order, starts, voxels))

        return np.concatenate(in_threads(reduce_some, run_blocks(starts, rows.size // len(rows))))

    def first_points(self) -> Array:
        """The row of each voxel's first point."""
        return self.backend.rows.gather(self.order, self.starts[:-1])

    def nearest_points(self, xyz: Array, transform: Transform) -> Array:
        """The row of the point that is nearest to each voxel's centre, or of the first of those."""
        return self.backend.reduce.nearest(xyz, self.order, self.starts, transform)

    def by_voxel(self, numbers: Array, values: Array | None = None) -> Pair:
        """Sort a pair for each point by its voxel number, stably."""
        return self.backend.sort.sort_pairs(numbers, values, (self.count - 1).bit_length())

    def _sort(self, rows: Array | None, out: Array, spare: bool = False) -> Array:
        """With ``spare``, the points' numbers are used up."""
        self.starts = self.backend.sort.sort_rows(self.numbers, rows, self.count, out, spare)
        if spare:
            del self.numbers
        return out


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
