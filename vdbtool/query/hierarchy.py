"""A grid's tree as tight boxes with a few children each, for the search for nearest voxels.

NanoVDB's nodes have up to 32,768 children, and the boxes that a file gives them are not trusted.
So its leaves and tiles are grouped again, by aligned cubes that are 2 or 4 times wider each level.
"""

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, TILE_SHIFT
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.nearness import Hierarchy
from vdbtool.kernels.reaching import tile_codes
from vdbtool.kernels.walk import Walk


def hierarchy_of(grid: GridBuffer, backend: Backend) -> Hierarchy:
    """That of a grid which has active voxels, and is on ``backend``."""
    grid.check_keys()
    xp, stage = backend.xp, backend.nearest
    boxes, leaves = _in_morton_order(*_cells(Walk(grid, backend)), backend)
    # In that order, two neighbours are in one cube if the bits in which they differ are below it.
    x, y, z = (boxes[1:, :3] ^ boxes[:-1, :3]).view(np.uint32).T
    apart, span = (x | y | z).astype(np.int64), LEAF.span
    levels, before = [boxes], 0
    starts: list[Array] = []
    while len(apart) or not starts:
        span *= stage.WIDTH
        gaps = xp.flatnonzero(apart >= span)
        if 0 < len(apart) == len(gaps):
            continue
        firsts = xp.concatenate([xp.zeros(1, np.int64), gaps + 1])
        starts.append(firsts + before)
        before, apart = before + len(levels[-1]), apart[gaps]
        levels.append(stage.enclose(levels[-1], firsts))
    starts.append(xp.full(1, before, np.int64))
    return Hierarchy(xp.concatenate(levels), leaves, xp.concatenate(starts))


def _cells(walk: Walk) -> Pair:
    """The boxes of the leaves that are not empty and of the active tiles; and their offsets."""
    xp, boxes, offsets = walk.backend.xp, [], []
    if walk.leaves.voxel_count:
        used = xp.flatnonzero(xp.diff(walk.leaves.starts))
        boxes.append(walk.leaf_boxes().reshape(-1, 6)[used])
        offsets.append(walk.nodes(Depth.LEAF).offsets[used])
    for tiles in walk.tiles():
        boxes.append(xp.concatenate([tiles.ijk, tiles.ijk + (tiles.span - 1)], axis=1))
        offsets.append(xp.zeros(len(tiles), np.int64))
    return xp.concatenate(boxes), xp.concatenate(offsets)


def _in_morton_order(boxes: Array, offsets: Array, backend: Backend) -> Pair:
    ijk = backend.asarray(boxes[:, :3].T)
    within_tile = tile_codes(ijk << 32 - TILE_SHIFT)
    order = backend.xp.lexsort(backend.xp.stack([within_tile, tile_codes(ijk)]))
    return boxes[order], offsets[order]
