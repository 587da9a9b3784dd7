"""A grid's nodes in the order of a ``.vdb`` file: depth first, with the upper nodes sorted."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import starts_of, unpack_bits
from vdbtool.grid.access import LEVELS, Depth, SlotKind, voxels_covered
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, LEAF, GridType
from vdbtool.grid.values import Places, has_points, point_counts, read_field, read_values
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk
from vdbtool.threads import even_blocks

_PARENTS = Depth.UPPER, Depth.LOWER
_BATCH_VALUES = 1 << 20
_LEAF_WEIGHT = 32  # a leaf's masks are about as much work as so many values


class NodeBatch(NamedTuple):
    """Some nodes of one level, and what they hold. Of a point grid, that is numbers of points."""

    grid: GridBuffer
    depth: Depth
    rows: slice  #: among the level's nodes
    offsets: np.ndarray
    origins: np.ndarray
    active: np.ndarray  #: masks
    counts: np.ndarray  #: of each one's active slots

    def field(self, name: str) -> np.ndarray:
        return read_field(self.grid, LEVELS[self.depth].name, self.offsets, name)

    def places(self, slots: np.ndarray) -> Places:
        """Where the true slots are, given a row of booleans for each node."""
        row, slot = np.divmod(np.flatnonzero(slots), slots.shape[1])
        return Places(self.depth, self.offsets[row], slot)

    def active_values(self) -> np.ndarray:
        if self.depth == Depth.LEAF and self.grid.grid_type == GridType.INDEX:
            starts = starts_of(self.counts)
            moves = self.field("first") - starts[:-1].view(np.uint64)
            moves = moves[0] if (moves == moves[0]).all() else moves.repeat(self.counts)
            return np.arange(starts[-1], dtype=np.uint64) + moves
        used = self.counts > 0  # few upper and lower nodes have tiles
        some = self._replace(offsets=self.offsets[used])
        return values_at(self.grid, some.places(unpack_bits(self.active[used])))

    def own_slots(self) -> np.ndarray:
        """Which slots of upper or lower nodes have a value, and not a child."""
        return ~unpack_bits(self.field("child_mask"))

    def every_value(self) -> np.ndarray:
        """Active or not."""
        if self.depth != Depth.LEAF:
            return values_at(self.grid, self.places(self.own_slots()))
        leaf, grid = self.grid.layout.leaf, self.grid
        if "values" in (leaf.names or ()) and leaf["values"].base == grid.value_dtype.base:
            return self.field("values").reshape(-1, *grid.value_dtype.shape)
        return values_at(grid, self.places(np.ones((len(self.offsets), LEAF.slots), bool)))


def values_at(grid: GridBuffer, places: Places) -> np.ndarray:
    """Decoded values. A point grid's are numbers of points, and an active tile counts as one."""
    if not has_points(grid):
        return read_values(grid, places)
    if places.depth == Depth.LEAF:
        return point_counts(grid, places)
    return np.full(len(places.node), places.depth != Depth.BACKGROUND, np.uint64)


class TreeOrder:
    """A grid on the host, cut into batches that do not depend on the number of cores."""

    def __init__(self, grid: GridBuffer) -> None:
        grid.check_keys()
        self.walk = walk = Walk(grid, CPU, sort_root=True)
        self.grid = walk.grid
        #: By depth, the row of each node's first child.
        self.first_children = {depth: walk.starts(depth, SlotKind.CHILD) for depth in _PARENTS}
        self._masks = {depth: walk.masks(depth, SlotKind.ACTIVE) for depth in _PARENTS}
        self._counts = {d: np.diff(CPU.walk.bit_starts(m)[0]) for d, m in self._masks.items()}
        self._masks[Depth.LEAF] = walk.leaves.masks
        self._counts[Depth.LEAF] = np.diff(walk.leaves.starts)

    def parent_batches(self) -> Iterator[NodeBatch]:
        """Each upper node, and then its lower nodes."""
        most = _BATCH_VALUES // LEVELS[Depth.LOWER].slots
        for upper, (first, end) in enumerate(pairwise(self.first_children[Depth.UPPER].tolist())):
            yield self._batch(Depth.UPPER, upper, upper + 1)
            for span in even_blocks(end - first, most):
                yield self._batch(Depth.LOWER, first + span.start, first + span.stop)

    def leaf_batches(self, every_slot: bool) -> Iterator[NodeBatch]:
        """All the leaves, for work on their active values or on every slot's."""
        counts = self._counts[Depth.LEAF]
        work = starts_of(np.full_like(counts, LEAF.slots) if every_slot else counts + _LEAF_WEIGHT)
        edges = np.unique(work.searchsorted([*range(0, work[-1], _BATCH_VALUES), work[-1]]))
        return (self._batch(Depth.LEAF, first, end) for first, end in pairwise(edges.tolist()))

    def _batch(self, depth: Depth, first: int, end: int) -> NodeBatch:
        rows = slice(first, end)
        arrays = *self.walk.nodes(depth), self._masks[depth], self._counts[depth]
        return NodeBatch(self.grid, depth, rows, *(array[rows] for array in arrays))

    def voxel_count(self) -> int:
        """How many voxels are active, those of tiles too."""
        return voxels_covered(self.walk.active_totals)

    def active_box(self) -> np.ndarray:
        """(2, 3) int32: the least and the greatest active voxel. With none, least > greatest."""
        low, high = np.full(3, INT32_MAX, np.int32), np.full(3, INT32_MIN, np.int32)
        for tiles in self.walk.tiles():
            low = np.minimum(low, tiles.ijk.min(axis=0))
            high = np.maximum(high, tiles.ijk.max(axis=0) + (tiles.span - 1))
        used, leaves = np.flatnonzero(self._counts[Depth.LEAF]), self.walk.leaves
        for axis in range(3) if len(used) else ():
            origins = leaves.origins[used, axis]
            for origin in origins.min(), origins.max():  # only the outermost leaves matter
                masks = leaves.masks[used[origins == origin]]
                united = unpack_bits(np.bitwise_or.reduce(masks, keepdims=True))
                reached = origin + united.reshape(8, 8, 8).nonzero()[axis]
                low[axis] = min(low[axis], reached.min())
                high[axis] = max(high[axis], reached.max())
        return np.array([low, high])
