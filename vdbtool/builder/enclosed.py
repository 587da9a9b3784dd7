"""The tiles that a sheet encloses. A sheet knows its sides only in its leaves.

Along z, the gap between two leaves is inside if both are negative where they face it. That is exact
for a closed sheet, and fills nothing under an open one, such as the ground.
"""

import numpy as np

from vdbtool.arrays import joined_ranges
from vdbtool.grid.access import TILE_DEPTHS, Depth
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.balls import SizeCheck
from vdbtool.kernels.device import CPU

_GAP_BYTES = 160  # while gaps are cut


def enclosed_tiles(
    origins: np.ndarray, ends: np.ndarray, check_size: SizeCheck
) -> dict[Depth, np.ndarray]:
    """Their origins by depth, in no order. All is on the host.

    ``ends`` is (leaves, 2): whether each leaf is negative at its voxels 0,0,0 and 0,0,7.
    """
    order = np.lexsort(origins.T[::-1])
    ijk, ends = origins[order].astype(np.int64), ends[order]
    is_inside = (ijk[1:, :2] == ijk[:-1, :2]).all(axis=1) & ends[:-1, 1] & ends[1:, 0]
    is_inside &= ijk[1:, 2] - ijk[:-1, 2] > LEAF.span
    lows, highs = ijk[:-1][is_inside] + (0, 0, LEAF.span), ijk[1:, 2][is_inside]
    parents, tiles = CPU.leaves.parents(origins), {}
    nodes = {Depth.ROOT: parents.upper, Depth.UPPER: parents.lower, Depth.LOWER: origins}
    for depth in reversed(TILE_DEPTHS):
        lows, highs = _cut(lows, highs, depth.span, check_size)
        places = (lows & -depth.span).astype(np.int32)
        is_divided = CPU.leaves.find(nodes[depth], places) >= 0
        tiles[depth] = places[~is_divided & (places == lows).all(axis=1)]
        lows, highs = lows[is_divided], highs[is_divided]
    return tiles


def _cut(
    lows: np.ndarray, highs: np.ndarray, span: int, check_size: SizeCheck
) -> tuple[np.ndarray, np.ndarray]:
    """Gaps, as their first voxels and the z where they end, cut at each multiple of ``span``."""
    firsts = lows[:, 2] // span
    counts = (highs - 1) // span - firsts + 1
    check_size(_GAP_BYTES * int(counts.sum(dtype=np.int64)))
    bottoms = joined_ranges(firsts, counts) * span
    lows = lows.repeat(counts, axis=0)
    lows[:, 2] = np.maximum(lows[:, 2], bottoms)
    return lows, np.minimum(highs.repeat(counts), bottoms + span)
