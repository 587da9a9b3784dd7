"""What the stages of a build hand to one another, on either back end."""

from typing import NamedTuple

from vdbtool.arrays import Array
from vdbtool.grid.plan import NodeCounts

#: Points in one build in memory. A point's row and a voxel's number are both uint32.
MAX_POINTS = 2**32 - 2


class Topology(NamedTuple):
    """Which voxels are occupied.

    Each level is its nodes' child masks end to end, as an (n, 2) uint32 array of *ranked words*:
    32 mask bits, and the number of set bits in all earlier words. Nodes are in NanoVDB's order,
    so the rank of a set bit is the number of its child: a lower node, a leaf or a voxel. Above
    the leaves, an empty word's rank may be left out unless it is its node's first.
    """

    tile_keys: Array  #: uint64 root keys, ascending by signed origin
    upper: Array
    lower: Array
    leaf: Array
    lower_places: Array  #: int64: for each lower node, its parent's number * slots + its slot
    leaf_places: Array
    counts: NodeCounts
    voxels: int


class VoxelRangeError(Exception):
    """A finite point's voxel index does not fit in int32."""
