"""A grid's tree as tight boxes with a few children each, for the search for nearest voxels.

NanoVDB's nodes have up to 32,768 children, and the boxes that a file gives them are not trusted.
So its leaves and tiles are grouped again, by aligned cubes that are 2 or 4 times wider each level.
"""

from collections.abc import Iterator

import numpy as np

from vdbtool.arrays import Array, Pair, to_host
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.nearness import Hierarchy
from vdbtool.kernels.walk import Walk, leaf_boxes


def hierarchy_of(grid: GridBuffer, backend: Backend) -> Hierarchy:
    """That of a grid which has active voxels, and is on ``backend``."""
    xp, stage = backend.xp, backend.nearest
    boxes, leaves = _built_cells(grid, backend) if grid.as_built else _cells(grid, backend)
    order = xp.lexsort(stage.morton_keys(boxes))
    levels, starts, before = [boxes.take(order, axis=0)], [], 0
    for firsts in _first_children(levels[0], stage.WIDTH):
        starts.append(firsts + before)
        before += len(levels[-1])
        levels.append(stage.enclose(levels[-1], backend.asarray(firsts)))
    all_starts = backend.asarray(np.concatenate([*starts, [before]]))
    return Hierarchy(xp.concatenate(levels), leaves.take(order), all_starts)


def _first_children(boxes: Array, width: int) -> Iterator[np.ndarray]:
    """For each level above cells in Morton order, where each node's children begin in the last."""
    # In that order, two neighbours are in one cube if the bits in which they differ are below it.
    x, y, z = (boxes[1:, :3] ^ boxes[:-1, :3]).T
    apart, span = to_host(x | y | z).view(np.uint32).astype(np.int64), LEAF.span
    while True:
        span *= width
        gaps = np.flatnonzero(apart >= span)
        if len(gaps) < len(apart) or not len(gaps):  # or else no node would have two children
            yield np.append(0, gaps + 1)
        if not len(apart := apart[gaps]):
            return


def _cells(grid: GridBuffer, backend: Backend) -> Pair:
    """The boxes of the leaves that are not empty and of the active tiles; and their offsets."""
    grid.check_keys()
    xp, walk, boxes, offsets = backend.xp, Walk(grid, backend), [], []
    if walk.leaves.voxel_count:
        used = xp.flatnonzero(xp.diff(walk.leaves.starts))
        boxes.append(walk.leaf_boxes().reshape(-1, 6)[used])
        offsets.append(walk.nodes(Depth.LEAF).offsets[used])
    for tiles in walk.tiles():
        boxes.append(xp.concatenate([tiles.ijk, tiles.ijk + (tiles.span - 1)], axis=1))
        offsets.append(xp.zeros(len(tiles), np.int64))
    return xp.concatenate(boxes), xp.concatenate(offsets)


def _built_cells(grid: GridBuffer, backend: Backend) -> Pair:
    """The same with no walk, for a grid that is ``as_built``."""
    boxes = leaf_boxes(backend.leaves.as_built(grid), backend).reshape(-1, 6)
    offsets = grid.start("leaf") + grid.layout.leaf.itemsize * np.arange(len(boxes))
    return backend.asarray(boxes), backend.asarray(offsets)
