"""A grid's nodes in the order of a ``.vdb`` file: depth first, with the upper nodes sorted."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import starts_of, unpack_bits
from vdbtool.grid.access import LEVELS, Depth, SlotKind, voxels_covered
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, GridType
from vdbtool.grid.values import Places, has_points, point_counts, read_field, read_values
from vdbtool.kernels.walk import Walk
from vdbtool.threads import blocks, even_blocks

_BATCH_VALUES = 1 << 20
_LEAF_WEIGHT = 32  # a leaf's masks are about as much work as so many values


class NodeBatch(NamedTuple):
    """Some nodes of one level, and what they hold. Of a point grid, that is numbers of points."""

    grid: GridBuffer
    depth: Depth
    offsets: np.ndarray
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

    def leaf_values(self) -> np.ndarray:
        """Those of every slot, active or not."""
        leaf, grid = self.grid.layout.leaf, self.grid
        if "values" in (leaf.names or ()) and leaf["values"].base == grid.value_dtype.base:
            return self.field("values").reshape(-1, *grid.value_dtype.shape)
        return values_at(grid, self.places(np.ones((len(self.offsets), 512), bool)))


def values_at(grid: GridBuffer, places: Places) -> np.ndarray:
    """Decoded values. A point grid's are numbers of points, and an active tile counts as one."""
    if not has_points(grid):
        return read_values(grid, places)
    if places.depth == Depth.LEAF:
        return point_counts(grid, places)
    return np.full(len(places.node), places.depth != Depth.BACKGROUND, np.uint64)


class TreeOrder:
    """A walk on the host, cut into batches that do not depend on the number of cores."""

    def __init__(self, walk: Walk) -> None:
        walk.grid.check_keys()
        self.walk, self.grid = walk, walk.grid
        self.uppers: list[int] = np.lexsort(walk.nodes(Depth.UPPER).origins.T[::-1]).tolist()
        self._first_lowers = walk.starts(Depth.UPPER, SlotKind.CHILD)
        self.first_leaves = walk.starts(Depth.LOWER, SlotKind.CHILD)  #: of each lower node
        self._masks = {d: walk.masks(d, SlotKind.ACTIVE) for d in (Depth.UPPER, Depth.LOWER)}
        self._masks[Depth.LEAF] = walk.leaves.masks
        self._counts = {
            d: np.diff(walk.backend.walk.bit_starts(m)[0]) for d, m in self._masks.items()
        }
        ends = self.first_leaves[self._first_lowers]
        runs = (np.arange(ends[upper], ends[upper + 1]) for upper in self.uppers)
        self.leaves = np.concatenate([np.empty(0, np.int64), *runs])  #: their rows in the walk

    def nodes(self, depth: Depth, rows: slice | np.ndarray) -> NodeBatch:
        offsets, masks = self.walk.nodes(depth).offsets[rows], self._masks[depth][rows]
        return NodeBatch(self.grid, depth, offsets, masks, self._counts[depth][rows])

    def lower_batches(self, upper: int) -> list[slice]:
        """The rows of an upper node's children."""
        first, end = self._first_lowers[upper : upper + 2].tolist()
        spans = even_blocks(end - first, _BATCH_VALUES // LEVELS[Depth.LOWER].slots)
        return [slice(first + span.start, first + span.stop) for span in spans]

    def leaf_batches(self, every_slot: bool) -> Iterator[np.ndarray]:
        """The rows of all the leaves, for work on their active values or on every slot's."""
        if every_slot:
            spans = blocks(len(self.leaves), _BATCH_VALUES // LEVELS[Depth.LEAF].slots)
        else:
            work = starts_of(self._counts[Depth.LEAF][self.leaves] + _LEAF_WEIGHT)
            edges = work[:-1].searchsorted(np.arange(0, work[-1], _BATCH_VALUES)).tolist()
            spans = [slice(a, b) for a, b in pairwise([*edges, len(self.leaves)]) if a < b]
        return (self.leaves[span] for span in spans)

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
