"""A tree's active voxels as flat tables, in which many rays descend together without a branch.

A ray makes a hundred lookups and needs no value, so the tables soon repay what they cost to make.
At each level, node 0 stands for an inactive tile and node 1 for an active one; every child of such
a node is of its own kind, so all descents can go on to a leaf.
"""

import numpy as np

from vdbtool.grid.access import Depth
from vdbtool.grid.layout import LEAF, LOWER, TILE_SHIFT, UPPER
from vdbtool.grid.values import read_field
from vdbtool.kernels.walk import LEVELS, Walk

_ACTIVE, _FIRST_NODE = 1, 2
_LAST_VOXEL = np.array([depth.span - 1 for depth in map(Depth, (3, 2, 1, 0))], np.int32)


class Occupancy:
    """Answers for the voxels from ``low`` to ``high``."""

    def __init__(self, walk: Walk, low: np.ndarray, high: np.ndarray) -> None:
        self._corner = low >> TILE_SHIFT
        self._root = _root_table(walk, self._corner, high >> TILE_SHIFT)
        self._uppers, self._lowers = _slots(walk, Depth.UPPER), _slots(walk, Depth.LOWER)
        masks = read_field(walk.grid, "leaf", walk.nodes(Depth.LEAF).offset, "mask")
        self._leaves = np.vstack([np.array([[0], [255]], np.uint8).repeat(64, 1), masks.view("u1")])

    def find(self, ijk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of (3, n) voxels: whether each is active, and the span less one of its cube."""
        i, j, k = (ijk >> TILE_SHIFT) - self._corner[:, None]
        upper = self._root.take((i * self._root.shape[1] + j) * self._root.shape[2] + k)
        lower = _entry(self._uppers, upper, UPPER.slot(*ijk))
        leaf = _entry(self._lowers, lower, LOWER.slot(*ijk))
        slot = LEAF.slot(*ijk)
        active = _entry(self._leaves, leaf, slot >> 3) >> (slot & 7) & 1 != 0
        descents = sum((node >= _FIRST_NODE).view(np.uint8) for node in (upper, lower, leaf))
        return active, _LAST_VOXEL.take(descents)


def _entry(table: np.ndarray, node: np.ndarray, slot: np.ndarray) -> np.ndarray:
    return table.take(node * np.int64(table.shape[1]) + slot)


def _root_table(walk: Walk, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    entries, uppers = walk.grid.root_table, walk.nodes(Depth.UPPER)
    nodes = (entries["active"] != 0).astype(np.int32)
    nodes[uppers.parent] = _FIRST_NODE + np.arange(len(uppers.parent))
    tiles = walk.origins(Depth.ROOT) >> TILE_SHIFT
    inside = np.flatnonzero(((tiles >= first) & (tiles <= last)).all(axis=1))[::-1]
    table = np.zeros(last + 1 - first, np.int32)
    table[tuple((tiles[inside] - first).T)] = nodes[inside]
    return table


def _slots(walk: Walk, depth: Depth) -> np.ndarray:
    """For each slot of each upper or lower node, its node in the level below."""
    table = np.zeros((_FIRST_NODE + len(walk.nodes(depth).offset), LEVELS[depth].slots), np.int32)
    table[_ACTIVE] = _ACTIVE
    for tiles in walk.cells(depth):
        table[_FIRST_NODE + tiles.owner, tiles.places.slot] = _ACTIVE
    children = walk.nodes(Depth(depth - 1))
    table[_FIRST_NODE + children.parent, children.slot] = _FIRST_NODE + np.arange(
        len(children.slot)
    )
    return table
