"""Order points by voxel, stably. A voxel's number is the key, and there are two ways to sort it.

Both give the same order. Voxels are numbered tile by tile, so a number already has its tile in
its high bits, and holds no more bits than the count of voxels needs.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.grid.layout import LEAF, LOWER, UPPER
from vdbtool.kernels.device import Backend
from vdbtool.kernels.topology import Topology

#: ``auto`` sorts all tiles together from this many up. ``vdbtool bench sort`` measures it: the
#: pass that separates the tiles costs at least as much as their narrower keys save.
SEGMENTED_FROM = 2


class SortChoice(NamedTuple):
    strategy: str
    reason: str


def choose_sort(tiles: int, sort: str = "auto", threshold: int | None = None) -> SortChoice:
    if sort != "auto":
        return SortChoice(sort, "as asked")
    threshold = threshold or SEGMENTED_FROM
    reason = f"{tiles:,} {'tile' if tiles == 1 else 'tiles'}, and segmented starts at {threshold:,}"
    return SortChoice("segmented" if tiles >= threshold else "per-tile", reason)


class VoxelSorter:
    def __init__(self, backend: Backend, topology: Topology, dropped: int, strategy: str) -> None:
        self._backend, self._topology = backend, topology
        self._key_count = topology.voxels + bool(dropped)
        self._per_tile = strategy == "per-tile" and topology.counts.upper > 1

    def __call__(self, numbers: Array, values: Array = None) -> tuple[Array, Array]:
        """Voxel numbers in order, and uint32 ``values`` (by default, rows) along with them."""
        if self._per_tile:
            return self._sort_each_tile(numbers, values)
        return self._backend.sort.sort_pairs(numbers, values, _bits(self._key_count))

    def _sort_each_tile(self, numbers: Array, values: Array) -> tuple[Array, Array]:
        xp, sort, gather = self._backend.xp, self._backend.sort, self._backend.rows.gather
        firsts = self._first_voxels()
        tiles = xp.searchsorted(xp.asarray(firsts[1:]), numbers, "right").astype(np.uint32)
        tiles, order = sort.sort_pairs(tiles, None, _bits(len(firsts)))
        ends = to_host(sort.run_starts(tiles, len(firsts) - 1))
        numbers, values = gather(numbers, order), order if values is None else gather(values, order)
        for (first, last), span in zip(
            pairwise(firsts.tolist()), pairwise(ends.tolist()), strict=True
        ):
            if last - first > 1:
                tile = slice(*span)
                pairs = sort.sort_pairs(numbers[tile], values[tile], _bits(last - first), first)
                numbers[tile], values[tile] = pairs
        return numbers, values

    def _first_voxels(self) -> np.ndarray:
        """The number of each tile's first voxel, then the count of voxels."""
        tree = self._topology
        first = self._backend.xp.arange(tree.counts.upper)
        for level, words in ((UPPER, tree.upper), (LOWER, tree.lower), (LEAF, tree.leaf)):
            first = words[:: level.slots // 32, 1][first]
        return np.append(to_host(first), np.uint32(tree.voxels))


def order_by_words(rows: Array, backend: Backend) -> Array:
    """The stable order of rows, each read as one little-endian number of whole 32-bit words."""
    words = rows.reshape(len(rows), rows.size // max(len(rows), 1)).view(np.uint32)
    order = None
    for column in range(words.shape[1]):
        keys = backend.asarray(words[:, column])
        keys = keys if order is None else backend.rows.gather(keys, order)
        _, order = backend.sort.sort_pairs(keys, order, 32)
    return order


def _bits(key_count: int) -> int:
    return max(key_count - 1, 0).bit_length()
