"""What a picture must know of a grid before any ray is cast: where it is, and how sparse."""

import math
from functools import cached_property

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk

_STRAY_SHARE = 0.001  # of the leaves and tiles, at each end of each axis
_FULL_NODE = 10  # children that show a node to be sampled more finely than its own size
_SLANT = 1.3  # how many more cubes a surface crosses than its area, as it is not axis-aligned


class Scene:
    """A grid's leaves and active tiles, on ``backend``. Use it while that is active."""

    def __init__(self, grid: GridBuffer, backend: Backend = CPU) -> None:
        self.walk = walk = Walk(grid, backend)
        self.voxel_count, self._backend = walk.leaves.voxel_count, backend
        tiles = [np.stack([t.ijk, t.ijk + np.int32(t.span - 1)], axis=1) for t in walk.tiles()]
        self.has_tiles = bool(tiles)
        leaves = self._of_used_leaves(walk.leaf_boxes())
        self._all_boxes = np.concatenate([leaves, *tiles]) if tiles else leaves
        #: (n, 2, 3), inclusive: the active voxels of each leaf and each active tile, but strays
        self.boxes = self._without_strays(self._all_boxes)
        self.stray_count = len(self._all_boxes) - len(self.boxes)

    @cached_property
    def box(self) -> np.ndarray:
        return self._around(self.boxes)

    def box_with_strays(self) -> np.ndarray:
        return self._around(self._all_boxes) if self.stray_count else self.box

    def extent(self, matrix: np.ndarray) -> np.ndarray:
        """(2, 3): the box around the scene once ``matrix`` has turned it."""
        return self._backend.scene.extent(self.boxes, matrix)

    def spacing(self) -> float:
        """The usual distance between neighbouring voxels, were they spread over a surface.

        The finest level whose nodes are well filled gives that surface's area. 1 means no gaps,
        and infinity that the voxels are too few to make a surface.
        """
        if self.has_tiles or not self.voxel_count:
            return 1
        counts = self.walk.grid.counts
        for nodes, depth in ((counts.leaf, 1), (counts.lower, 2), (counts.upper, 3)):
            if self.voxel_count >= _FULL_NODE * nodes:
                span = min(Depth(depth).span, np.ptp(self.box.astype(float), axis=0).max() + 1)
                return max(1, span * math.sqrt(nodes / _SLANT / self.voxel_count))
        return math.inf

    def first_voxels(self) -> Array:
        """(n, 3) int32: an active voxel of each leaf."""
        return self._of_used_leaves(self._backend.scene.first_voxels(self.walk.leaves))

    def landmarks(self) -> Array:
        """Likewise, with a voxel of each active tile."""
        return np.concatenate([self.first_voxels(), *(tiles.ijk for tiles in self.walk.tiles())])

    def _around(self, boxes: Array) -> np.ndarray:
        least, greatest = self._backend.measure.ranges(boxes.reshape(len(boxes), 6))
        return np.stack([least[:3], greatest[3:]])

    def _of_used_leaves(self, rows: Array) -> Array:
        """Of a row for each leaf, those of the leaves that have an active voxel."""
        starts = self.walk.leaves.starts
        voxels = starts[1:] - starts[:-1]
        return rows if self._backend.measure.ranges(voxels)[0] else rows[voxels > 0]

    def _without_strays(self, boxes: Array) -> Array:
        """Drop a few boxes that lie far from all the rest, which they would shrink to a speck."""
        if not (skipped := int(len(boxes) * _STRAY_SHARE)):
            return boxes
        low, high = self._backend.scene.trimmed_box(boxes, skipped).astype(float)
        slack = (high - low).max()
        low, high = low - slack, high + slack
        least, greatest = self._backend.measure.ranges(boxes.reshape(len(boxes), 6))
        if (least[3:] >= low).all() and (greatest[:3] <= high).all():
            return boxes
        low, high = map(self._backend.asarray, (low, high))
        return boxes[((boxes[:, 1] >= low) & (boxes[:, 0] <= high)).all(axis=1)]
