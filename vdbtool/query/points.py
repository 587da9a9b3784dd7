"""The points of a point grid on the host, decoded to world positions, with their attributes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.encodings import Encoding, find_encoding
from vdbtool.grid.layout import BlindClass, Semantic, label
from vdbtool.grid.values import Places, has_points, point_ranges
from vdbtool.kernels.walk import BATCH, Walk


class Points(NamedTuple):
    """Points in storage order. The ``id`` encoding has no ``xyz``, and an attribute ``id``."""

    ijk: np.ndarray  #: (n, 3) int32: each point's voxel
    xyz: np.ndarray | None  #: (n, 3): float32 as stored by ``world32``, otherwise float64
    attributes: dict[str, np.ndarray]  #: in their true types


class PointArrays:
    """A point grid's arrays: ``positions`` in their ``encoding``, and the other ``attributes``."""

    def __init__(self, grid: GridBuffer) -> None:
        if not has_points(grid):
            raise VdbtoolError(
                f"{grid.source}: {label(grid.grid_type)} grids hold no points; "
                "build with --type points"
            )
        self.grid = grid
        self.positions, self.encoding = _positions(grid)
        self.count = self.positions.length
        self.attributes = [a for a in grid.arrays[1:] if a.blind_class == BlindClass.ATTRIBUTE]

    def in_voxels(self, voxels: Places, ijk: np.ndarray, size: int = BATCH) -> Iterator[Points]:
        """The points of some voxels of leaves, at most ``size`` at a time."""
        first, count = self.ranges(voxels)
        ends = np.cumsum(count)
        total = int(count.sum())
        for start in range(0, total, size):
            number = np.arange(start, min(start + size, total))
            voxel = np.searchsorted(ends, number, side="right")
            yield self._read(number + (first + count - ends)[voxel], ijk[voxel])

    def none(self) -> Points:
        """No points, which shows the columns that these have."""
        return self._read(np.empty(0, np.int64), np.empty((0, 3), np.int32))

    def ranges(self, voxels: Places) -> tuple[np.ndarray, np.ndarray]:
        """Each voxel's first row and number of rows, checked, as int64."""
        first, count = point_ranges(self.grid, voxels)
        if ((first > self.count) | (first + count > self.count)).any():
            raise self.grid.missing_row(self.positions)
        return first.astype(np.int64), count.astype(np.int64)

    def _read(self, rows: np.ndarray, ijk: np.ndarray) -> Points:
        stored = self.grid.take(self.positions, rows)
        attributes = {array.name: self.grid.take(array, rows) for array in self.attributes}
        if self.encoding.is_id:  # an attribute of that name keeps it
            return Points(
                ijk, None, {"point_id" if "id" in attributes else "id": stored} | attributes
            )
        if self.encoding.space == Semantic.WORLD:
            return Points(ijk, stored, attributes)
        with np.errstate(all="ignore"):
            index = (
                stored if stored.dtype.kind == "f" else stored / np.iinfo(stored.dtype).max - 0.5
            )
            if self.encoding.space == Semantic.VOXEL:
                index = ijk + index.astype(np.float64)
            return Points(ijk, self.grid.transform.to_world(index), attributes)


def walk_points(
    walk: Walk, size: int = BATCH, attributes: list[BlindArray] | None = None
) -> Iterator[Points]:
    """Every point of a point grid, at most ``size`` at a time, with these or all attributes."""
    arrays, seen = PointArrays(walk.grid), 0
    if attributes is not None:
        arrays.attributes = attributes
    for voxels in walk.voxels(size):
        for points in arrays.in_voxels(voxels.places, voxels.ijk, size):
            if (seen := seen + len(points.ijk)) > arrays.count:
                raise walk.grid.fault(f"its voxels hold more than its {arrays.count:,} points")
            yield points


def _positions(grid: GridBuffer) -> tuple[BlindArray, Encoding]:
    if not grid.arrays:
        raise VdbtoolError(f"{grid.source}: this point grid was saved without its points")
    array = grid.arrays[0]
    older = {Semantic.UNKNOWN.value: Semantic.POINT_ID, Semantic.POSITION.value: Semantic.VOXEL}
    encoding = find_encoding(older.get(array.semantic, array.semantic), array.stored)
    if encoding is None:
        raise VdbtoolError(f"{grid.source}: its points have an encoding that is not supported")
    return array, encoding
