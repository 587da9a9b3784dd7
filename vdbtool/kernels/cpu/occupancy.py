"""A tree's active voxels as flat tables, in which many rays descend together without a branch.

A ray makes a hundred lookups, so the tables soon repay what they cost to make.
At each level, node 0 stands for an inactive tile and node 1 for an active one; every child of such
a node is of its own kind, so all descents can go on to a leaf.
"""

from weakref import WeakKeyDictionary

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.access import LEVELS, Depth, Nodes, SlotKind, Slots
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, LOWER, UPPER, root_key
from vdbtool.kernels.cpu import walk
from vdbtool.kernels.reaching import tile_codes, used_tile_codes

_ACTIVE, _FIRST_NODE = 1, 2
_LAST_VOXEL = np.array([depth.span - 1 for depth in map(Depth, (3, 2, 1, 0))], np.int32)
_VOID_LEVELS = np.arange(20, dtype=np.uint64)  # a void is 2^level root tiles wide


class Occupancy:
    def __init__(self, grid: GridBuffer) -> None:
        keys, entries = np.unique(grid.root_table["key"], return_index=True)
        table = grid.root_table[entries]
        is_node = table["child"] != 0
        nodes = np.where(is_node, _FIRST_NODE + np.cumsum(is_node) - 1, table["active"] != 0)
        self._keys = np.append(keys, np.uint64(2**64 - 1))
        self._root, self._codes = np.append(nodes, 0), used_tile_codes(grid)
        uppers = grid.start("root") + table["child"][is_node]
        self._uppers, lowers = _slots(grid, Depth.UPPER, uppers)
        self._lowers, leaves = _slots(grid, Depth.LOWER, lowers)
        self._leaf_offsets = np.append(np.zeros(_FIRST_NODE, np.int64), leaves)
        masks = walk.masks(grid, Depth.LEAF, leaves, SlotKind.ACTIVE)
        self._leaves = np.vstack([np.array([[0], [255]], np.uint8).repeat(64, 1), masks.view("u1")])

    def find(self, ijk: Array) -> Pair:
        """Of (3, n) voxels: whether each is active, and the span less one of its cube."""
        upper, lower, leaf = self._descend(ijk)
        slot = LEAF.slot(*ijk)
        active = _entry(self._leaves, leaf, slot >> 3) >> (slot & 7) & 1 != 0
        descents = sum((node >= _FIRST_NODE).view(np.uint8) for node in (upper, lower, leaf))
        last = _LAST_VOXEL.take(descents)
        if len(outside := np.flatnonzero(upper == 0)):
            last[outside] = self._void_spans(ijk[:, outside]) - 1
        return active, last

    def leaf_offsets(self, ijk: Array) -> Array:
        """Of (3, n) voxels: where the leaf of each is in the grid, or 0 if it has none."""
        return self._leaf_offsets.take(self._descend(ijk)[-1])

    def _descend(self, ijk: Array) -> tuple[Array, Array, Array]:
        """Each voxel's upper node, lower node and leaf."""
        keys = root_key(ijk.T)
        entry = self._keys.searchsorted(keys)
        upper = self._root.take(entry) * (self._keys.take(entry) == keys)
        lower = _entry(self._uppers, upper, UPPER.slot(*ijk))
        return upper, lower, _entry(self._lowers, lower, LOWER.slot(*ijk))

    def _void_spans(self, ijk: Array) -> Array:
        """The span of the largest aligned cube around each voxel that has no used root tile."""
        code = tile_codes(ijk)
        after = self._codes.searchsorted(code)
        difference = np.minimum(
            *(code ^ self._codes.take(i, mode="clip") for i in (after - 1, after))
        )
        return UPPER.span << (1 << 3 * _VOID_LEVELS).searchsorted(difference | 1, "right") - 1


_made: WeakKeyDictionary[GridBuffer, Occupancy] = WeakKeyDictionary()


def occupancy_of(grid: GridBuffer) -> Occupancy:
    """The grid's tables, which are kept for as long as it lives."""
    if grid not in _made:
        _made[grid] = Occupancy(grid)
    return _made[grid]


def _entry(table: Array, node: Array, slot: Array) -> Array:
    return table.take(node * np.int64(table.shape[1]) + slot)


def _slots(grid: GridBuffer, depth: Depth, offsets: Array) -> Pair:
    """For each slot of each node, its node in the level below; and the offsets of those."""
    table = np.zeros((_FIRST_NODE + len(offsets), LEVELS[depth].slots), np.int32)
    table[_ACTIVE] = _ACTIVE
    tiles = walk.list_bits(walk.masks(grid, depth, offsets, SlotKind.ACTIVE))
    table[_FIRST_NODE:].put(tiles, _ACTIVE)
    children = walk.list_bits(walk.masks(grid, depth, offsets, SlotKind.CHILD))
    table[_FIRST_NODE:].put(children, _FIRST_NODE + np.arange(len(children)))
    return table, walk.children_at(grid, Slots(depth, Nodes(offsets, offsets[:0]), children))
