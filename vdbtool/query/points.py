"""The points of a point grid, decoded to world positions where the grid is."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.errors import VdbtoolError
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.encodings import Encoding, find_encoding
from vdbtool.grid.layout import BlindClass, Semantic, label
from vdbtool.grid.values import has_points
from vdbtool.kernels.device import backend_of
from vdbtool.kernels.walk import Walk
from vdbtool.threads import blocks


class PointArrays:
    """A point grid's arrays: ``positions`` in their ``encoding``, and the other ``attributes``."""

    def __init__(self, grid: GridBuffer) -> None:
        if not has_points(grid):
            cause = f"{grid.source}: {label(grid.grid_type)} grids hold no points"
            raise VdbtoolError(cause, "build with `type='points'`")
        self.grid, self._backend = grid, backend_of(grid.data)
        self.positions, self.encoding = _positions(grid)
        self.count = self.positions.length
        self.attributes = [a for a in grid.arrays[1:] if a.blind_class == BlindClass.ATTRIBUTE]

    def rows(self, firsts: Array, counts: Array, size: int) -> Iterator[Pair]:
        """The rows of some voxels' points and each one's voxel, at most ``size`` at a time."""
        total, find = self._row_finder(firsts, counts)
        return map(find, blocks(total, size))

    def row_tasks(self, walk: Walk, size: int) -> Iterator[Callable[[], Pair]]:
        """For each ``size`` points at most, a function that finds their rows and (n, 3) voxels."""

        def located(find: Callable[[slice], Pair], ijk: Array, span: slice) -> Pair:
            rows, voxels = find(span)
            return rows, ijk.take(voxels, axis=0)

        seen = 0
        for voxels in walk.voxels(size):
            total, find = self._row_finder(*walk.backend.walk.points_at(self.grid, voxels.slots))
            if (seen := seen + total) > self.count:
                raise self.grid.fault(f"its voxels hold more than its {self.count:,} points")
            yield from (partial(located, find, voxels.ijk, span) for span in blocks(total, size))
        if left := self.count - seen:
            raise self.grid.fault(f"{left:,} of its {self.count:,} points are in no voxel")

    def take(self, array: BlindArray, rows: Array) -> Array:
        return self._backend.lookup.take_rows(self.grid, array, rows)

    def world_positions(self, rows: Array, ijk: Array) -> Array:
        """float32 as ``world32`` stores them, or else float64. ``id`` has only voxels' centres."""
        if self.encoding.is_id:
            return self.grid.transform.to_world(ijk)
        stored = self.take(self.positions, rows)
        if self.encoding.space == Semantic.WORLD:
            return stored
        index = self._backend.xp.empty(stored.shape, np.float64)
        self._backend.rows.store(stored, None, index)
        with np.errstate(all="ignore"):
            if stored.dtype.kind != "f":
                index = index / np.iinfo(stored.dtype).max - 0.5
            index = index + ijk if self.encoding.space == Semantic.VOXEL else index
            return self.grid.transform.to_world(index)

    def voxel_offsets(self, rows: Array, ijk: Array) -> Array:
        """From the centre of each point's voxel to the point, in voxels, as float32."""
        if self.encoding.space == Semantic.VOXEL and self.encoding.dtype.base.kind == "f":
            return self.take(self.positions, rows)
        index = self.grid.transform.to_index(self.world_positions(rows, ijk))
        return (index - ijk).astype(np.float32)

    def _row_finder(self, firsts: Array, counts: Array) -> tuple[int, Callable[[slice], Pair]]:
        """How many points some voxels hold, and a function from a span of those to ``rows``."""
        within = (firsts <= self.count) & (firsts + counts <= self.count)
        if not self._backend.measure.all_true(within):
            raise self.grid.missing_row(self.positions)
        counts = counts.view(np.int64)
        ends = counts.cumsum()
        moves = firsts.view(np.int64) + counts - ends

        def find(span: slice) -> Pair:
            numbers = self._backend.xp.arange(span.start, span.stop)
            voxels = ends.searchsorted(numbers, "right")
            return numbers + moves[voxels], voxels

        return int(counts.sum()), find


def _positions(grid: GridBuffer) -> tuple[BlindArray, Encoding]:
    if not grid.arrays:
        raise VdbtoolError(f"{grid.source}: this point grid was saved without its points")
    array = grid.arrays[0]
    older = {Semantic.UNKNOWN.value: Semantic.POINT_ID, Semantic.POSITION.value: Semantic.VOXEL}
    encoding = find_encoding(older.get(array.semantic, array.semantic), array.stored)
    if encoding is None:
        raise VdbtoolError(f"{grid.source}: its points have an encoding that is not supported")
    return array, encoding
