"""A grid taken apart into plain arrays: what operations work on, between ``unpack`` and ``pack``.

The arrays are all on one device. Leaves, nodes and tiles are in NanoVDB's order (``order.py``).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.layout import GridClass, GridType, Level, node_layout
from vdbtool.grid.transform import Transform


class Parents(NamedTuple):
    """The origins of the nodes above some leaves."""

    upper: Array
    lower: Array


class Leaves(NamedTuple):
    """Distinct blocks of 8³ voxels. A voxel's *row* is its place among all their active voxels."""

    origins: Array  #: (n, 3) int32: each one's least voxel
    masks: Array  #: (n, 8) uint64: which voxels are active
    starts: Array  #: (n + 1,) int64: the row of each one's first voxel, and then ``voxel_count``
    voxel_count: int
    parents: Parents | None = None  #: if they were found on the way, which spares ``pack`` a pass


class Tiles(NamedTuple):
    """The constant regions at one depth. A slot that holds no tile or child has the background."""

    origins: Array  #: (n, 3) int32
    active: Array  #: bool
    values: Array  #: an index grid's are rows of its channels


class Column(NamedTuple):
    """A blind array, such as a channel or the points' positions, with its contents."""

    array: BlindArray
    rows: Array | Callable[[Array], None]  #: as they are stored, or a function that fills them in


class GridInfo(NamedTuple):
    """What a grid is, apart from its voxels."""

    grid_type: GridType
    grid_class: GridClass
    name: str
    transform: Transform
    background: bytes = b""  #: one value as it is stored; none stands for zero
    notes: Mapping[str, Any] | None = None  #: for the ``vdbtool`` array; with None, there is none
    has_ranges: bool = False  #: whether each node states its least and greatest active value

    @property
    def background_value(self) -> Any:
        dtype = node_layout(self.grid_type).value
        return np.frombuffer(self.background or bytes(dtype.itemsize), dtype)[0]


@dataclass(frozen=True)
class Volume:
    """A whole grid, or a range of its leaves. Index and mask grids have no ``values``.

    ``values`` is (leaves, 512, ...), inactive voxels included. ``active_values`` may stand in for
    it, with a row for each active voxel. A point grid's ``values`` are each leaf's running totals
    of points, and its ``active_values`` each voxel's first point and then the number of points.

    Row 0 of a channel is its background, and row r + 1 belongs to the voxel of row r. An index
    grid from another writer may number otherwise, as ``firsts`` and ``value_count`` then say.
    """

    info: GridInfo
    leaves: Leaves
    values: Array | None = None
    active_values: Array | None = None
    columns: Sequence[Column] = ()
    tiles: Mapping[Depth, Tiles] = field(default_factory=dict)
    firsts: Array | None = None  #: int64: each leaf's first index or point
    value_count: int | None = None  #: of indices, the background's included, or of points


class Extents(NamedTuple):
    """What a level of nodes tells the level above. Where nothing is active, least > greatest."""

    origins: Array
    boxes: Array  #: (n, 2, 3) int32: the least and the greatest active voxel
    ranges: Array | None  #: (n, 2): the least and the greatest active value, if a grid has ranges


class Branches(NamedTuple):
    """Some upper or lower nodes, and all the children and tiles that they hold."""

    level: Level
    origins: Array
    children: Extents
    tiles: Tiles | None
    first_child: int  #: the bytes from the first of these nodes to its first child
