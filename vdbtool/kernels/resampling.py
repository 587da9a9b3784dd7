"""The interface between a *fine* grid and a *coarse* one.

Fine voxel ``ijk`` is a *child* of coarse voxel ``floor(ijk / factor)``, its *parent*. A coarse leaf
covers whole fine leaves, whatever the factor, so all of a fine leaf's parents are in one leaf.
Leaves may be empty.
"""

from typing import Protocol

from vdbtool.arrays import Array, Pair
from vdbtool.grid.volume import Leaves

#: Any larger factor gives the same parents as this one, since indices are int32.
MAX_FACTOR = 2**31


class ResampleStage(Protocol):
    def coarse_pieces(self, fine: Leaves, factor: int) -> Pair: ...
    def fine_pieces(self, coarse: Leaves, factor: int, most: int) -> Pair: ...
    def parent_rows(self, fine: Leaves, coarse: Leaves, factor: int) -> Array: ...
    def inherit(
        self, fine: Leaves, coarse: Leaves, factor: int, rows: Array, out: Array
    ) -> None: ...
    def group_by_two(self, fine: Leaves, coarse: Leaves) -> Pair: ...
