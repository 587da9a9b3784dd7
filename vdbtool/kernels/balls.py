"""The interface of the stage that turns points with radii into distances or fog.

A *cell* is an aligned cube of voxels, a leaf or larger. Its *candidates* are the balls that may
decide one of its voxels. Lengths are in voxels. A ball's offset from a cell is taken in float64 and
all the rest in float32. Balls are combined by minima and whole sums, so their order never matters.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from vdbtool.arrays import Array, Pair

#: Is told of bytes that are about to be allocated, and raises if they are too many.
SizeCheck = Callable[[int], None]

#: A sheet's sums are in fixed point, with so many steps to a weight of 1 and to a voxel.
WEIGHT_STEPS, VOXEL_STEPS = 1 << 16, 1 << 8


class Shape(IntEnum):
    """What a voxel holds, where d is its distance from a ball's centre and r that ball's radius."""

    SKIN = 0  #: the least d - r
    FOG = 1  #: the greatest 1 - d² / r²
    SHEET = 2  #: the mean height above the balls' planes, weighted by (1 - (d² - least d²) / r²)²


class Balls(NamedTuple):
    """Points with radii, and what is to be made of them."""

    shape: Shape
    centers: Array  #: (n, 3) float64 voxel coordinates
    radii: Array | None  #: float32, if they differ
    normals: Array | None  #: (n, 3) float32 of length 1, for a sheet
    largest: np.float32  #: of the radii
    half_width: np.float32  #: 0 for fog
    voxel_size: np.float32  #: which turns a distance into the value that is stored

    @property
    def background(self) -> np.float32:
        return self.half_width * self.voxel_size


class CellSet(NamedTuple):
    """Cells of one size, in no order. Each draws its candidates from some lists of balls."""

    span: int  #: the voxels along an edge
    origins: Array  #: (n, 3) int32
    lists: Array  #: (n, k) int64: the numbers of up to 32 lists, or -1
    begins: Array  #: int64: where each list begins in ``members``
    ends: Array
    members: Array | None  #: uint32 rows of the balls; None stands for 0, 1, 2, ...


class BallsStage(Protocol):
    def narrow(
        self, balls: Balls, cells: CellSet, check_size: SizeCheck
    ) -> tuple[CellSet, Array]: ...
    def fill_leaves(self, balls: Balls, leaves: CellSet) -> Pair: ...
