"""Rows grouped by the voxel that they belong to."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.reductions import run_blocks, take_runs
from vdbtool.threads import in_threads


class Grouping:
    """Points grouped by voxel, from each one's voxel number: all that a channel needs.

    When a grid is coarsened, its voxels are the points.
    """

    is_local = False  #: whether a voxel's points lie close together in the input
    most: int | None = None  #: a bound on a voxel's points, if one is known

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


def order_by_words(rows: Array, backend: Backend) -> Array:
    """The stable order of rows, each read as one little-endian number of whole 32-bit words."""
    words = rows.reshape(len(rows), rows.size // max(len(rows), 1)).view(np.uint32)
    order = None
    for column in range(words.shape[1]):
        keys = backend.asarray(words[:, column])
        keys = keys if order is None else backend.rows.gather(keys, order)
        _, order = backend.sort.sort_pairs(keys, order, 32)
    assert order is not None
    return order
