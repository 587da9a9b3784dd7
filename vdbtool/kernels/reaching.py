"""What the stages that cast rays and find nearest voxels share."""

from typing import NamedTuple, Protocol

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INT32_MIN, TILE_SHIFT, root_origin
from vdbtool.grid.transform import Transform
from vdbtool.grid.values import read_background

_SPREAD = [(32, 0x1F00000000FFFF), (16, 0x1F0000FF0000FF), (8, 0x100F00F00F00F00F)]
_SPREAD += [(4, 0x10C30C30C30C30C3), (2, 0x1249249249249249)]


class Reached(NamedTuple):
    """A row for each question. After the colon is what a miss has."""

    hit: Array  #: bool
    distance: Array  #: float64: infinity
    ijk: Array  #: (n, 3) int32: all -2^31
    position: Array  #: (n, 3) float64: NaN
    value: Array  #: of the grid's ``value_dtype``: the background


class RaycastStage(Protocol):
    def cast(
        self,
        grid: GridBuffer,
        box: np.ndarray,
        origins: Array,
        directions: Array,
        max_distance: float,
        level_set: bool,
    ) -> Reached: ...


def misses(grid: GridBuffer, count: int) -> Reached:
    """On the host, the answers to questions that found nothing."""
    return Reached(
        hit=np.zeros(count, bool),
        distance=np.full(count, np.inf),
        ijk=np.full((count, 3), INT32_MIN, np.int32),
        position=np.full((count, 3), np.nan),
        value=read_background(grid).repeat(count, axis=0),
    )


def heading_map(transform: Transform) -> tuple[Transform, float]:
    """The transform's linear part, with the inverse divided by its largest number; and that."""
    scale = float(np.abs(transform.inverse).max())
    return Transform(transform.matrix, transform.inverse / scale, np.zeros(3)), scale


def tile_codes(ijk: np.ndarray) -> np.ndarray:
    """The uint64 Morton codes of the root tiles that hold (3, n) int32 voxels."""
    bits: Array = (ijk.view(np.uint32) >> TILE_SHIFT).astype(np.uint64)
    for shift, mask in _SPREAD:
        bits = (bits | bits << shift) & mask
    return bits[0] << 2 | bits[1] << 1 | bits[2]


def used_tile_codes(grid: GridBuffer) -> np.ndarray:
    """Ascending, those of the root's entries that are upper nodes or active tiles."""
    table = grid.root_table
    used = table["key"][(table["child"] != 0) | (table["active"] != 0)]
    return np.sort(tile_codes(root_origin(used).T))
