"""Boxes of voxels that share a row: what tiles are while they change size."""

from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.layout import LEAF, GridType
from vdbtool.kernels.backend import Backend
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.regions import Region

_BOX_BYTES = 200  # while it is cut out and placed

#: For each count from 0 to 8, the lowest bit of so many of a plane's bytes.
_FIRST_LINES = np.array([0x0101010101010101 >> 8 * (8 - n) for n in range(9)], np.uint64)


class Boxes(NamedTuple):
    """Each is from ``low`` up to, and not including, ``high``. All three are int64."""

    low: Array
    high: Array
    rows: Array

    def where(self, chosen: Array) -> "Boxes":
        return Boxes(self.low[chosen], self.high[chosen], self.rows[chosen])

    @property
    def volumes(self) -> Array:
        return product(self.high - self.low)


def product(sides: Array) -> Array:
    return sides[:, 0] * sides[:, 1] * sides[:, 2]


def tile_boxes(region: Region, backend: Backend) -> Boxes:
    """A region's tiles, of which there must be some, in the order of their rows."""
    xp, depths = backend.xp, sorted(region.tiles)
    lows = [region.tiles[depth].astype(np.int64) for depth in depths]
    highs = [low + depth.span for low, depth in zip(lows, depths, strict=True)]
    rows = xp.arange(1 + region.leaves.voxel_count, region.row_count)
    return Boxes(xp.concatenate(lows), xp.concatenate(highs), rows)


def cut(boxes: Boxes, side: int, backend: Backend, remedy: str) -> Boxes:
    """The same voxels, in boxes that each lie within one cube of a lattice of this ``side``."""
    xp, first = backend.xp, boxes.low // side
    across = (boxes.high - 1) // side - first + 1
    counts = product(across)
    ends = counts.cumsum()
    total = int(ends[-1]) if len(ends) else 0
    if total == len(ends):
        return boxes
    MemoryBudget(backend, GridType.INDEX, remedy=remedy).check_least(total * _BOX_BYTES)
    number = xp.arange(total)
    owner = xp.searchsorted(ends, number, "right")
    number -= (ends - counts)[owner]
    corners = first[owner]
    for axis in (2, 1, 0):
        along = across[:, axis][owner]
        corners[:, axis] += number % along
        number //= along
    corners *= side
    low, high = xp.maximum(corners, boxes.low[owner]), xp.minimum(corners + side, boxes.high[owner])
    return Boxes(low, high, boxes.rows[owner])


def box_pieces(least: Array, greatest: Array, backend: Backend) -> Pair:
    """The origins and masks of boxes that each lie within a leaf, from their extreme voxels."""
    xp, lines = backend.xp, backend.asarray(_FIRST_LINES)
    low, high, x = least & 7, (greatest & 7) + 1, xp.arange(LEAF.span)
    line = ((1 << high[:, 2]) - (1 << low[:, 2])).astype(np.uint64)
    plane = (lines[high[:, 1]] - lines[low[:, 1]]) * line
    masks = plane[:, None] * ((low[:, :1] <= x) & (x < high[:, :1]))
    return (least & -LEAF.span).astype(np.int32), masks
