"""Order points by voxel, stably. A voxel's number is the key, and there are two ways to sort it.

Both give the same order. Voxels are numbered tile by tile, so a number already has its tile in
its high bits, and holds no more bits than the count of voxels needs.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, Pair, to_host
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.backend import Backend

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


def sort_by_voxel(
    numbers: Array, values: Array | None, leaves: Leaves, per_tile: bool, backend: Backend
) -> Pair:
    """Voxel numbers in order, and uint32 ``values`` (by default, rows) along with them.

    A dropped point's number is the count of voxels.
    """
    assert leaves.parents is not None
    xp, sort, gather = backend.xp, backend.sort, backend.rows.gather
    if not per_tile:
        return sort.sort_pairs(numbers, values, leaves.voxel_count.bit_length())
    firsts = leaves.starts[backend.leaves.count_before(leaves.origins, leaves.parents.upper)]
    edges = np.append(to_host(firsts), leaves.voxel_count).astype(np.uint32)
    tiles = xp.searchsorted(xp.asarray(edges[1:]), numbers, "right").astype(np.uint32)
    tiles, order = sort.sort_pairs(tiles, None, len(firsts).bit_length())
    ends = to_host(sort.run_starts(tiles, len(firsts))).tolist()
    numbers, values = gather(numbers, order), order if values is None else gather(values, order)
    for (first, end), span in zip(pairwise(edges.tolist()), pairwise(ends), strict=True):
        if bits := (end - first - 1).bit_length():
            tile = slice(*span)
            numbers[tile], values[tile] = sort.sort_pairs(numbers[tile], values[tile], bits, first)
    return numbers, values
