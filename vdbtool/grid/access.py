"""The words of a lookup, which both back ends and ``kernels/cuda/accessor.cuh`` share."""

from enum import IntEnum
from typing import NamedTuple

from vdbtool.arrays import Array

RUN = 32  # the consecutive lookups that share one accessor, and so one cache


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
        return (1, 8, 128, 4096, 4096)[self]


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


class Found(NamedTuple):
    """A row for each lookup."""

    depth: Array  #: uint8, a ``Depth``
    active: Array  #: bool
    value: Array  #: of ``values.value_dtype``
    start: Array  #: uint8, the ``Depth`` of the cached node where the descent began, or the root's
