"""A grid seen from above: a cell for each column of voxels, worked out where the grid is.

A batch of voxels is sorted by cell, and each run is reduced and joined to what its cell has so far.
Active tiles are never expanded. Those of one size are reduced into a raster with cells of that
size, from the largest down, and each such raster is the start of the next finer one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, ceil_div
from vdbtool.errors import TooLargeError, UsageError, VdbtoolError, check_choice, warn
from vdbtool.formats.table import scalar_names
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import named_arrays, value_name
from vdbtool.grid.values import has_points
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.reductions import Pick
from vdbtool.kernels.walk import Cells, Walk
from vdbtool.threads import blocks
from vdbtool.wording import byte_size, some_of

REDUCTIONS = ("max", "min", "sum", "mean", "count", "top", "bottom")
MOST_CELLS = 2**31 - 1  # a cell's number is a key of the sort, and GDAL's sides are int32

_BATCH = 1 << 21  # numbers. It fixes the order of a float sum, so both back ends take the same
_WORKING_BYTES = 26  # for each number of the result: sums, counts, a mask and the result itself
_LEANING = 1e-12  # of an axis, at most: a quarter turn by sine and cosine leaves some
_FLOAT = np.dtype(np.float64)

#: Gives (n, bands) float64 for a batch of voxels or tiles.
_Reader = Callable[[Cells], Array]


class Raster(NamedTuple):
    """Cells in rows from north to south, and columns from west to east. An empty one is NaN."""

    values: Array  #: (rows, columns), or (bands, rows, columns) for a vector
    bands: tuple[str, ...]  #: each one's name
    corner: tuple[float, float]  #: the world x and y of the north-west corner
    cell_size: tuple[float, float]

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The outer edges: west, south, east and north."""
        (west, north), (rows, columns) = self.corner, self.values.shape[-2:]
        return west, north - rows * self.cell_size[1], west + columns * self.cell_size[0], north


def rasterize(walk: Walk, channel: str | None = None, reduce: str = "max") -> Raster:
    """Reduce each column's active voxels: their ``channel``, or else their centres' height.

    NaN is left out, but ``top`` and ``bottom`` give whatever their voxel has. The result is float32
    where values are only picked and that type holds them all, and otherwise float64.
    """
    check_choice("reduction", reduce, REDUCTIONS)
    backend, source = walk.backend, None if channel is None else _find_source(walk.grid, channel)
    bands = source.bands if source else ("count" if reduce == "count" else "height",)
    columns = _Columns(walk, len(bands))
    if reduce in ("sum", "mean", "count"):
        values = columns.totals(reduce, source)
    elif source and reduce in ("top", "bottom"):
        values = columns.end_values(source, highest=reduce == "top")
    else:
        values = columns.extremes(source, highest=reduce in ("max", "top"))

    dtype = source.dtype if source else _FLOAT
    if dtype.kind in "iu" and reduce not in ("mean", "count"):
        low, high = backend.measure.ranges(values.ravel()).tolist()
        if max(-low, high) >= 2**53:
            warn(f"{channel!r} has whole numbers past 2^53, which a raster's float64 rounds")
    is_narrow = reduce not in ("sum", "mean", "count") and np.can_cast(dtype, np.float32)
    result = backend.xp.empty(values.shape[::-1], np.float32 if is_narrow else np.float64)
    backend.rows.store(backend.asarray(values.T), None, result)  # which gives NaN one bit pattern
    shape = columns.shape if len(bands) == 1 else (len(bands), *columns.shape)
    return Raster(result.reshape(shape), bands, *columns.placement)


class _Source(NamedTuple):
    """What a raster is of: a channel or the grid's own values, whole or one component."""

    bands: tuple[str, ...]
    dtype: np.dtype  #: of one number
    array: BlindArray | None
    component: slice

    def read(self, grid: GridBuffer, values: Array, backend: Backend) -> Array:
        """(n, bands) float64, for voxels at which a lookup gives these ``values``."""
        rows = values if self.array is None else backend.lookup.take_rows(grid, self.array, values)
        doubles = backend.table.to_doubles(rows.reshape(len(rows), -1)[:, self.component])
        return backend.asarray(doubles)


def _find_source(grid: GridBuffer, name: str) -> _Source:
    arrays: dict[str, BlindArray | None] = {} if has_points(grid) else {**named_arrays(grid)}
    for own in (value_name(grid), "value"):
        arrays.setdefault(own, None)
    wholes, components = {}, {}
    for whole, array in arrays.items():
        dtype = grid.value_dtype if array is None else array.dtype
        bands = tuple(scalar_names(whole, *dtype.shape)) if dtype.shape else (whole,)
        wholes[whole] = _Source(bands, dtype.base, array, slice(None))
        for number, band in enumerate(bands):
            components[band] = _Source((band,), dtype.base, array, slice(number, number + 1))
    if source := (components | wholes).get(name):
        return source
    if has_points(grid) and name in named_arrays(grid):
        cause = f"{grid.source}: {name!r} belongs to its points, not to its voxels"
        raise UsageError(cause, f"build the grid with `channels='{name}'`")
    remedy = f"choose from {some_of(list(wholes | components), 30)}, or name none for the height"
    raise UsageError(f"{grid.source}: has no channel named {name!r}", remedy)


class _Axis(NamedTuple):
    """The axis of the voxels that runs along one of the world's."""

    number: int  #: 0, 1 or 2 for i, j or k
    step: float  #: from one voxel to the next, in the world; negative if it is mirrored
    origin: float

    def to_world(self, voxels: Array) -> Array:
        return voxels * self.step + self.origin


def _world_axes(grid: GridBuffer) -> list[_Axis]:
    matrix, origin = grid.transform.matrix, grid.transform.origin
    along = abs(matrix) > _LEANING * grid.transform.voxel_size
    if not ((along.sum(axis=0) == 1) & (along.sum(axis=1) == 1)).all():
        cause = f"{grid.source}: its voxels are turned or sheared, so no raster of them is north up"
        raise VdbtoolError(cause, "export them as points, and build a grid of those")
    indices = along.argmax(axis=1).tolist()
    return [_Axis(n, float(matrix[w, n]), float(origin[w])) for w, n in enumerate(indices)]


class _Side(NamedTuple):
    """A raster's rows or its columns, as a range of voxels along one axis."""

    axis: _Axis
    first: int  #: the voxel at the north or the west edge
    last: int

    @property
    def direction(self) -> int:
        return 1 if self.first <= self.last else -1

    def length(self, span: int = 1) -> int:
        """In cells that are ``span`` voxels wide, and aligned as tiles are."""
        return abs(self.last // span - self.first // span) + 1

    def cell_of(self, voxels: Array, span: int) -> Array:
        return (voxels.astype(np.int64) // span - self.first // span) * self.direction

    def voxel_in(self, cells: Array, span: int) -> Array:
        return (cells * self.direction + self.first // span) * span


class _Columns:
    """The columns of a grid's active voxels. Results are (cells, bands) float64, row by row."""

    def __init__(self, walk: Walk, bands: int) -> None:
        self._walk, self._backend, self._bands = walk, walk.backend, bands
        self._depths = [Depth(depth) for depth in (3, 2, 1, 0) if walk.active_totals[depth]]
        east, north, self._up = _world_axes(walk.grid)
        if not self._depths:
            raise VdbtoolError(f"{walk.grid.source}: has no active voxels, so there is no raster")
        box = self._box()
        west_to_east = sorted(box[:, east.number].tolist(), reverse=east.step < 0)
        north_to_south = sorted(box[:, north.number].tolist(), reverse=north.step > 0)
        self._sides = _Side(north, *north_to_south), _Side(east, *west_to_east)
        self.shape = tuple(side.length() for side in self._sides)
        self._check_size()

    @property
    def placement(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The north-west corner, and the size of a cell."""
        y, x = (side.axis.origin + side.first * side.axis.step for side in self._sides)
        height, width = (abs(side.axis.step) for side in self._sides)
        return (x - width / 2, y + height / 2), (width, height)

    def extremes(self, source: _Source | None, highest: bool) -> Array:
        """The greatest or the least value of each column."""
        if source is None:
            return self._up.to_world(self._end_voxels(highest))
        return self._pick(self._reader(source), self._bands, highest)

    def end_values(self, source: _Source, highest: bool) -> Array:
        """The value of each column's highest or lowest voxel."""
        grid, backend, xp = self._walk.grid, self._backend, self._backend.xp
        ends = self._end_voxels(highest)[:, 0]
        values = xp.full((len(ends), self._bands), np.nan)
        filled = xp.flatnonzero(ends == ends)
        for block in blocks(len(filled), ceil_div(_BATCH, self._bands)):
            cells = filled[block]
            ijk = xp.empty((len(cells), 3), np.int32)
            ijk[:, self._up.number] = ends[cells].astype(np.int32)
            places = cells // self.shape[1], cells % self.shape[1]
            for side, place in zip(self._sides, places, strict=True):
                ijk[:, side.axis.number] = side.voxel_in(place, 1).astype(np.int32)
            values[cells] = source.read(grid, backend.lookup.lookup(grid, ijk).value, backend)
        return values

    @np.errstate(all="ignore")
    def totals(self, reduce: str, source: _Source | None) -> Array:
        """The ``sum``, ``mean`` or ``count`` of each column's values that are not NaN."""
        stage = self._backend.reduce

        def add(before: Array, rows: Array, starts: Array, span: int) -> Array:
            sums, counts = (stage.sum_runs(rows, starts, _FLOAT, ones) for ones in (False, True))
            return before + np.stack([sums, counts], axis=2) * span

        totals = self._fold(self._reader(source), add, (self._bands, 2), 0.0)
        sums, counts = totals[..., 0], totals[..., 1]
        if reduce == "mean":
            return sums / counts
        return np.where(counts > 0, sums if reduce == "sum" else counts, np.nan)

    def _reader(self, source: _Source | None) -> _Reader:
        grid, backend = self._walk.grid, self._backend

        def read(cells: Cells) -> Array:
            if source is None:
                return self._up.to_world(self._levels(cells) + (cells.span - 1) / 2)
            if has_points(grid) and cells.depth == Depth.LEAF:
                return source.read(grid, backend.walk.points_at(grid, cells.slots)[1], backend)
            return source.read(grid, cells.value, backend)

        return read

    def _levels(self, cells: Cells) -> Array:
        """(n, 1): the vertical coordinate of each one's least voxel."""
        return cells.ijk[:, self._up.number].astype(np.float64)[:, None]

    def _end_voxels(self, highest: bool) -> Array:
        """(cells, 1): the vertical coordinate of each column's highest or lowest voxel."""
        greatest = highest == (self._up.step > 0)
        return self._pick(lambda c: self._levels(c) + (c.span - 1) * greatest, 1, greatest)

    def _pick(self, read: _Reader, bands: int, greatest: bool) -> Array:
        stage, pick = self._backend.reduce, Pick.MAX if greatest else Pick.MIN

        def choose(before: Array, rows: Array, starts: Array, _span: int) -> Array:
            keys = (stage.to_keys(rows, band) for band in range(bands))
            picked = [
                stage.from_keys(stage.pick_runs(k, starts, pick, _FLOAT), _FLOAT) for k in keys
            ]
            found = np.stack(picked, axis=1)
            is_better = found > before if greatest else found < before
            return np.where(is_better | (before != before), found, before)

        return self._fold(read, choose, (bands,), np.nan)

    def _fold(
        self,
        read: _Reader,
        join: Callable[[Array, Array, Array, int], Array],
        shape: tuple[int, ...],
        empty: float,
    ) -> Array:
        """Each cell's state, of some ``shape``, after every batch has been joined to it.

        ``join`` takes some cells' states, their rows in runs, where those start, and their span.
        """
        backend, xp = self._backend, self._backend.xp
        span = self._depths[0].span
        states = xp.full((self._cell_count(span), *shape), empty)
        for depth in self._depths:
            states, span = self._refined(states, span, depth.span), depth.span
            for cells in self._walk.cells(depth, ceil_div(_BATCH, self._bands)):
                row, column = (s.cell_of(cells.ijk[:, s.axis.number], span) for s in self._sides)
                keys = (row * self._sides[1].length(span) + column).astype(np.uint32)
                keys, order = backend.sort.sort_pairs(keys, None, (len(states) - 1).bit_length())
                edges = xp.ones(len(keys) + 1, bool)
                edges[1:-1] = keys[1:] != keys[:-1]
                starts = xp.flatnonzero(edges).astype(np.uint32)
                rows, touched = backend.rows.gather(read(cells), order), keys[starts[:-1]]
                states[touched] = join(states[touched], rows, starts, span)
        return self._refined(states, span, 1)

    def _refined(self, states: Array, coarse: int, fine: int) -> Array:
        """The states of cells of one span, repeated for the smaller cells within them."""
        if coarse == fine:
            return states
        arange = self._backend.xp.arange
        rows, columns = (
            side.cell_of(side.voxel_in(arange(side.length(fine)), fine), coarse)
            for side in self._sides
        )
        return states[(rows[:, None] * self._sides[1].length(coarse) + columns).ravel()]

    def _cell_count(self, span: int) -> int:
        return math.prod(side.length(span) for side in self._sides)

    def _box(self) -> np.ndarray:
        """The least and the greatest active voxel, from the tree: a header's box may be wrong."""
        boxes = [
            self._backend.measure.ranges(cells.ijk) + np.array([[0], [cells.span - 1]])
            for depth in self._depths
            for cells in self._walk.cells(depth)
        ]
        return np.stack([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])

    def _check_size(self) -> None:
        cells, backend = self._cell_count(1), self._backend
        needed = cells * self._bands * _WORKING_BYTES
        if cells <= MOST_CELLS and backend.has_room(needed):
            return
        size = f"{self.shape[1]:,} x {self.shape[0]:,} cells"
        size += f" in {self._bands:,} bands" * (self._bands > 1)
        reason = f"{backend.name} has {byte_size(backend.free_memory())} free"
        reason = f"the limit is {MOST_CELLS:,} cells" if cells > MOST_CELLS else reason
        raise TooLargeError(
            f"{self._walk.grid.source}: a raster of {size} needs {byte_size(needed)}, and {reason}",
            "build with a larger `voxel_size=`, or leave far points out with `crop=`",
        )
