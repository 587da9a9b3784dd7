"""A tree's active voxels as flat tables, in which many rays descend together without a branch.

A ray makes a hundred lookups and needs no value, so the tables soon repay what they cost to make.
At each level, node 0 stands for an inactive tile and node 1 for an active one; every child of such
a node is of its own kind, so all descents can go on to a leaf.
"""

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.access import LEVELS, Depth, Nodes, SlotKind, Slots
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, LOWER, TILE_SHIFT, UPPER, root_origin
from vdbtool.kernels.cpu import walk

_ACTIVE, _FIRST_NODE = 1, 2
_LAST_VOXEL = np.array([depth.span - 1 for depth in map(Depth, (3, 2, 1, 0))], np.int32)


class Occupancy:
    """Answers for the voxels from ``low`` to ``high``."""

    def __init__(self, grid: GridBuffer, low: Array, high: Array) -> None:
        self._corner, children = low >> TILE_SHIFT, grid.root_table["child"]
        self._root = _root_table(grid.root_table, self._corner, high >> TILE_SHIFT)
        uppers = grid.start("root") + children[children != 0]
        self._uppers, lowers = _slots(grid, Depth.UPPER, uppers)
        self._lowers, leaves = _slots(grid, Depth.LOWER, lowers)
        masks = walk.masks(grid, Depth.LEAF, leaves, SlotKind.ACTIVE)
        self._leaves = np.vstack([np.array([[0], [255]], np.uint8).repeat(64, 1), masks.view("u1")])

    def find(self, ijk: Array) -> Pair:
        """Of (3, n) voxels: whether each is active, and the span less one of its cube."""
        i, j, k = (ijk >> TILE_SHIFT) - self._corner[:, None]
        upper = self._root.take((i * self._root.shape[1] + j) * self._root.shape[2] + k)
        lower = _entry(self._uppers, upper, UPPER.slot(*ijk))
        leaf = _entry(self._lowers, lower, LOWER.slot(*ijk))
        slot = LEAF.slot(*ijk)
        active = _entry(self._leaves, leaf, slot >> 3) >> (slot & 7) & 1 != 0
        descents = sum((node >= _FIRST_NODE).view(np.uint8) for node in (upper, lower, leaf))
        return active, _LAST_VOXEL.take(descents)


def _entry(table: Array, node: Array, slot: Array) -> Array:
    return table.take(node * np.int64(table.shape[1]) + slot)


def _root_table(entries: Array, first: Array, last: Array) -> Array:
    is_node, tiles = entries["child"] != 0, root_origin(entries["key"]) >> TILE_SHIFT
    nodes = np.where(is_node, _FIRST_NODE + np.cumsum(is_node) - 1, entries["active"] != 0)
    inside = np.flatnonzero(((tiles >= first) & (tiles <= last)).all(axis=1))[::-1]
    table = np.zeros(last + 1 - first, np.int32)
    table[tuple((tiles[inside] - first).T)] = nodes[inside]
    return table


def _slots(grid: GridBuffer, depth: Depth, offsets: Array) -> Pair:
    """For each slot of each node, its node in the level below; and the offsets of those."""
    table = np.zeros((_FIRST_NODE + len(offsets), LEVELS[depth].slots), np.int32)
    table[_ACTIVE] = _ACTIVE
    tiles = walk.list_bits(walk.masks(grid, depth, offsets, SlotKind.ACTIVE))
    table[_FIRST_NODE:].put(tiles, _ACTIVE)
    children = walk.list_bits(walk.masks(grid, depth, offsets, SlotKind.CHILD))
    table[_FIRST_NODE:].put(children, _FIRST_NODE + np.arange(len(children)))
    return table, walk.children_at(grid, Slots(depth, Nodes(offsets, offsets[:0]), children))
