"""The steps of a ``Walk``: the masks of a level's nodes, their set bits, and what is at each."""

import numpy as np

from vdbtool.arrays import Array, Pair, pack_bits, starts_of
from vdbtool.grid.access import LEVELS, Depth, SlotKind, Slots
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.values import (
    Places,
    places_of,
    point_ranges,
    read_children,
    read_field,
    read_values,
)
from vdbtool.kernels.cpu.masks import count_bits
from vdbtool.threads import blocks, map_rows


def masks(grid: GridBuffer, depth: Depth, offsets: Array, kind: SlotKind) -> Array:
    """(nodes, words) uint64: which slots of the nodes at these checked offsets are of a kind."""
    if depth == Depth.LEAF:
        return map_rows(lambda rows: read_field(grid, "leaf", offsets[rows], "mask"), len(offsets))
    level = LEVELS[depth]
    children = read_field(grid, level.name, offsets, "child_mask")
    if kind == SlotKind.CHILD:
        return children
    tiles = read_field(grid, level.name, offsets, "tile_mask")
    if kind == SlotKind.TILE:
        background = np.frombuffer(grid.root["background"].tobytes(), np.uint8)
        for span in blocks(len(offsets), (1 << 19) // level.slots):
            table = read_field(grid, level.name, offsets[span], "table").view(np.uint8)
            values = table.reshape(len(table), level.slots, -1)[..., : len(background)]
            tiles[span] |= pack_bits((values != background).any(axis=2))
    return tiles & ~children


def bit_starts(masks: Array) -> tuple[Array, int]:
    """How many bits are set before each mask and in all, as int64; and that total."""
    starts = starts_of(count_bits(masks.reshape(-1, 8)))[:: masks.shape[1] // 8]
    return starts, int(starts[-1])


def list_bits(masks: Array, counted: tuple[Array, int] | None = None) -> Array:
    """The int64 position of each set bit. Leaves' ``bit_starts`` spare a GPU from counting."""
    octets = masks.view(np.uint8).ravel()
    used = np.flatnonzero(octets != 0)  # masks are sparse
    bits = np.flatnonzero(np.unpackbits(octets[used], bitorder="little").view(bool))
    return used[bits >> 3] << 3 | bits & 7


def origins_at(slots: Slots) -> Array:
    """(n, 3) int32: each slot's least voxel."""
    node, slot = slots.split()
    offsets = slots.level.slot_offset(np.arange(slots.level.slots))
    return slots.nodes.origins.take(node, axis=0) + offsets.take(slot, axis=0)


def children_at(grid: GridBuffer, slots: Slots) -> Array:
    """The checked offsets of the children in these slots."""
    depth, node, slot = places_of(slots)
    return map_rows(
        lambda rows: read_children(grid, Places(depth, node[rows], slot[rows])), len(node)
    )


def values_at(grid: GridBuffer, slots: Slots) -> Array:
    """Decoded values, of ``value_dtype``."""
    return read_values(grid, places_of(slots))


def points_at(grid: GridBuffer, slots: Slots) -> Pair:
    """The first row and the number of rows of each voxel's points, as uint64. Not checked."""
    return point_ranges(grid, places_of(slots))
