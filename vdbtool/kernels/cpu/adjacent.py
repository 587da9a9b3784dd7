"""Choose voxels by a flag each, and count or list their neighbours."""

import numpy as np

from vdbtool.arrays import Array, unpack_bits
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.cpu.cells import cells_around as cells_around
from vdbtool.kernels.cpu.cells import masks_of_cells, reached, word_starts
from vdbtool.kernels.cpu.components import components as components
from vdbtool.kernels.cpu.walk import list_bits
from vdbtool.threads import blocks, in_threads, map_rows

_SLOTS = np.indices((8, 8, 8)).reshape(3, -1).T


def select(leaves: Leaves, flags: Array) -> Array:
    """The masks of the voxels whose flag is set: a bool for each row, or a bit of uint64 masks."""
    flags = flags if flags.dtype == bool else unpack_bits(flags).ravel()

    def some(span: slice) -> Array:
        slots = unpack_bits(leaves.masks[span]).ravel()
        slots[np.flatnonzero(slots)] = flags[leaves.starts[span.start] : leaves.starts[span.stop]]
        return np.packbits(slots, bitorder="little").view(np.uint64).reshape(-1, 8)

    return map_rows(some, len(leaves.masks), 1 << 11)


def count_neighbors(leaves: Leaves, own: Leaves, around: Array) -> Array:
    """For each voxel of ``own``, how many of its 26 neighbours are in the cells, as uint8.

    A leaf is unpacked with a border, 10 x 10 x 24 slots in all, and summed along each axis.
    """
    octets = masks_of_cells(leaves).view(np.uint8).ravel()
    direction, slot = reached(np.indices((10, 10, 3)).reshape(3, -1).T * (1, 1, 8) - (1, 1, 8))
    corners = (_SLOTS + np.array([0, 0, 7])) @ (240, 24, 1)

    def some(span: slice) -> Array:
        numbers = np.minimum(around[span], len(leaves.masks)).astype(np.int64)
        bordered = octets.take(numbers.take(direction, axis=1) * 64 + (slot >> 3))
        sums = np.unpackbits(bordered.ravel(), bitorder="little")
        for step in (240, 24, 1):
            sums = sums[: -2 * step] + sums[step:-step] + sums[2 * step :]
        positions = list_bits(own.masks[span])
        return sums.take((positions >> 9) * 2400 + corners.take(positions & 511)) - 1

    return map_rows(some, len(around), 1 << 8)


def neighbor_rows(leaves: Leaves, around: Array, offsets: Array) -> Array:
    """(voxels, offsets) int64: the row of the voxel at each of (n, 3) offsets on the host, or -1.

    No tile may be ``around``.
    """
    rows = np.empty((leaves.voxel_count, len(offsets)), np.int64)
    words, firsts = masks_of_cells(leaves).ravel(), word_starts(leaves)
    direction, slot = reached(_SLOTS[:, None] + offsets)
    planes, bits = slot >> 6, np.uint64(1) << (slot & 63).astype(np.uint64)

    def fill(span: slice) -> None:
        positions = list_bits(leaves.masks[span])
        own = positions & 511
        cell = around[span].take((positions >> 9)[:, None] * 27 + direction.take(own, axis=0))
        index, bit = cell * np.int64(8) + planes.take(own, axis=0), bits.take(own, axis=0)
        word = words.take(index)
        found = firsts.take(index, mode="clip") + np.bitwise_count(word & bit - 1)
        rows[leaves.starts[span.start] : leaves.starts[span.stop]] = np.where(word & bit, found, -1)

    in_threads(fill, blocks(len(around), 1 << 6))
    return rows
