"""The types of lookups and walks, which both back ends and ``cuda/accessor.cuh`` share."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.layout import LEAF, LOWER, UPPER, Level
from vdbtool.grid.transform import Transform

_SPANS = 1, 8, 128, 4096, 4096
RUN = 32  # the consecutive lookups that share one accessor, and so one cache
STENCIL = np.indices((3, 3, 3), np.int32).reshape(3, -1).T - 1  #: a voxel's 27 offsets


class Depth(IntEnum):
    """Where a descent ends: at a voxel of a leaf, at a node's tile, or outside every root tile."""

    LEAF = 0
    LOWER = 1
    UPPER = 2
    ROOT = 3
    BACKGROUND = 4

    @property
    def span(self) -> int:
        """The side, in voxels, of the aligned cube that has one value here."""
        return _SPANS[self]


LEVELS = {Depth.LEAF: LEAF, Depth.LOWER: LOWER, Depth.UPPER: UPPER}
TILE_DEPTHS = Depth.LOWER, Depth.UPPER, Depth.ROOT


def voxels_covered(counts: Sequence[int]) -> int:
    """How many voxels there are in so many cells at each depth."""
    return sum(count * span**3 for count, span in zip(counts, _SPANS, strict=False))


class Nodes(NamedTuple):
    """Nodes of one level of a stored grid, or entries of its root."""

    offsets: Array  #: int64 bytes from the start of the grid
    origins: Array  #: (n, 3) int32


class SlotKind(IntEnum):
    CHILD = 0
    ACTIVE = 1  #: an active voxel or tile
    TILE = 2  #: a tile that is active, or that does not hold the background


class Slots(NamedTuple):
    """Some slots of some nodes. A root entry counts as slot 0 of a node shaped like a leaf."""

    depth: Depth
    nodes: Nodes
    positions: Array  #: int64: a node's number * its slots + a slot

    @property
    def level(self) -> Level:
        return LEVELS.get(self.depth, LEAF)

    def split(self) -> Pair:
        """Each position's node and slot."""
        return self.positions >> 3 * self.level.bits, self.positions & self.level.slots - 1


class Cache(IntEnum):
    """How many levels an accessor remembers a node of, from the leaf up."""

    NONE = 0
    LEAF = 1
    LOWER = 2
    ALL = 3


class Border(IntEnum):
    """What linear sampling takes where the data ends."""

    BACKGROUND = 0  #: whatever a lookup gives there
    CLAMP = 1  #: the position is first moved into the box of the active voxels
    ACTIVE = 2  #: only active neighbours have weight


class Sampling(NamedTuple):
    """How positions are sampled. One with no active corner takes its nearest voxel's value."""

    transform: Transform
    bounds: np.ndarray  #: (2, 3), in index space: positions are first moved into them
    active_only: bool  #: whether inactive corners have no weight


class Found(NamedTuple):
    """A row for each lookup."""

    depth: Array  #: uint8, a ``Depth``
    active: Array  #: bool
    value: Array  #: of the grid's ``value_dtype``
    start: Array  #: uint8, the ``Depth`` of the cached node where the descent began, or the root's


def cache_starts(ijk: np.ndarray, depth: np.ndarray, cache: Cache, run: int = RUN) -> np.ndarray:
    """Where each descent begins when every ``run`` consecutive lookups share an accessor.

    A level remembers the last node that a descent passed through there. Lookups that a level
    below has answered never come to it, so the levels can be settled from the leaf up.
    """
    start = np.full(len(ijk), Depth.ROOT, np.uint8)
    missed = np.ones(len(ijk), bool)
    for level in map(Depth, range(cache)):
        rows = np.flatnonzero(missed & (depth <= level))
        node = ijk[rows] & -LEVELS[level].span
        hits = rows[1:][(node[1:] == node[:-1]).all(axis=1) & (np.diff(rows // run) == 0)]
        start[hits], missed[hits] = level, False
    return start
