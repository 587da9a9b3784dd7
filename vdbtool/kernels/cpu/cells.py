"""The leaves and tiles around a leaf or a tile. ``kernels/adjacency.py`` has the terms."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from vdbtool.arrays import Array, Pair, starts_of
from vdbtool.grid.access import LEVELS, STENCIL, TILE_DEPTHS, Depth
from vdbtool.grid.layout import LEAF
from vdbtool.grid.order import first_children
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.cpu.leaves import find
from vdbtool.threads import map_rows


def cells_around(cells: Mapping[Depth, Array], origins: Array, depth: Depth) -> Array:
    """``around`` for cubes the size of a tile at ``depth``, given the cells' ordered origins.

    A leaf is as large as a lower node's tile. Cells that are smaller than the cubes do not count.
    """
    levels = [cells.get(level, origins[:0]) for level in (Depth.LEAF, *TILE_DEPTHS)]
    firsts = starts_of(np.array([*map(len, levels)])).tolist()
    if depth == Depth.ROOT:
        found = _find_around(levels[depth], origins, depth.span)
        return np.where(found < 0, -1, firsts[depth] + found).astype(np.int32)
    # Cubes of one node share what is around that node, so only nodes are looked up by position.
    node, heads = LEVELS[depth], first_children(origins, LEVELS[depth])
    nodes, owners = origins[heads] & -node.span, _run_numbers(heads, len(origins))
    larger, tables = cells_around(cells, nodes, Depth(depth + 1)), []
    for level in (Depth.LEAF, depth) if depth == Depth.LOWER else (depth,):
        if len(ordered := levels[level]):
            heads = first_children(ordered, node)
            keys = _run_numbers(heads, len(ordered)) * node.slots + node.slot(*ordered.T)
            holders = _find_around(ordered[heads] & -node.span, nodes, node.span)
            tables.append((firsts[level], keys, holders * node.slots))
    directions, slots = _stencil_slots(node.bits)

    def some(span: slice) -> Array:
        own = node.slot(*origins[span].T)
        index = owners[span] * len(STENCIL) + directions.take(own, axis=1)
        around, slot = larger.take(index), slots.take(own, axis=1)
        for first, keys, holders in tables:
            found = keys.searchsorted(wanted := holders.take(index) + slot)
            np.copyto(around, first + found, where=keys.take(found, mode="clip") == wanted)
        return around.T

    return np.ascontiguousarray(map_rows(some, len(origins), 1 << 12))


def _find_around(ordered: Array, origins: Array, span: int) -> Array:
    """(n, 27): which of some ordered cubes is at each offset from others as wide, or -1."""
    moved = (origins[:, None] + STENCIL * np.int64(span)).reshape(-1, 3)
    fits = (wrapped := moved.astype(np.int32)) == moved
    found = np.where(fits[:, 0] & fits[:, 1] & fits[:, 2], find(ordered, wrapped), -1)
    return found.reshape(-1, len(STENCIL))


def _run_numbers(heads: Array, count: int) -> Array:
    return np.arange(len(heads)).repeat(np.diff(heads, append=count))


@cache
def _stencil_slots(bits: int) -> Pair:
    """``reached``, (27, slots), for each offset from each slot of a node."""
    return reached(STENCIL[:, None] + np.indices((1 << bits,) * 3).reshape(3, -1).T, bits)


def reached(ijk: Array, bits: int = LEAF.bits) -> Pair:
    """For slots counted from a node's origin: the direction of their node, and their slot in it."""
    return ((ijk >> bits) + 1) @ (9, 3, 1), (ijk & (1 << bits) - 1) @ (4**bits, 2**bits, 1)


def masks_of_cells(leaves: Leaves) -> Array:
    """The leaves' masks, then one for any tile, and at -1 that of no cell."""
    return np.vstack([leaves.masks, np.full(8, 2**64 - 1, np.uint64), np.zeros(8, np.uint64)])


def word_starts(leaves: Leaves) -> Array:
    """The row of the first voxel in each word of the masks."""
    return starts_of(np.bitwise_count(leaves.masks).ravel())
