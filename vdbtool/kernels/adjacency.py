"""The interface of the stage that looks at each voxel's neighbours.

A *cell* is a leaf or an active tile. Cells are numbered from the leaves to the largest tiles. A
table named ``around`` has a row of 27 int32 for each of some cubes: the cell that covers the equal
cube at each offset of ``STENCIL``, or -1.
"""

from collections.abc import Mapping
from typing import Protocol

from vdbtool.arrays import Array, Pair
from vdbtool.grid.access import Depth
from vdbtool.grid.volume import Leaves

#: Rows are uint32 while components are found.
MAX_LABELED_ROWS = 2**32 - 1


class AdjacentStage(Protocol):
    def select(self, leaves: Leaves, flags: Array) -> Array: ...
    def cells_around(self, cells: Mapping[Depth, Array], origins: Array, depth: Depth) -> Array: ...
    def count_neighbors(self, leaves: Leaves, own: Leaves, around: Array) -> Array: ...
    def neighbor_rows(self, leaves: Leaves, around: Array, offsets: Array) -> Array: ...
    def components(self, leaves: Leaves, around: Array, tile_sizes: Array, axes: int) -> Pair: ...
