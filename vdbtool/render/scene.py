"""What a picture must know of a grid before any ray is cast: where it is, and how sparse."""

import math

import numpy as np

from vdbtool.errors import warn
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk

_STRAY_SHARE = 0.001  # of the leaves and tiles, at each end of each axis
_FULL_NODE = 10  # children that show a node to be sampled more finely than its own size
_SLANT = 1.3  # how many more cubes a surface crosses than its area, as it is not axis-aligned


class Scene:
    def __init__(self, grid: GridBuffer) -> None:
        self.walk = walk = Walk(grid, CPU)
        self._used = np.flatnonzero(np.diff(walk.leaves.starts))
        self.voxel_count = walk.leaves.voxel_count
        tiles = [np.stack([t.ijk, t.ijk + np.int32(t.span - 1)], axis=1) for t in walk.tiles()]
        leaves = walk.leaf_boxes()[self._used]
        self.has_tiles = bool(tiles)
        #: (n, 2, 3), inclusive: the active voxels of each leaf and each active tile, but strays
        self.boxes = _without_strays(np.concatenate([leaves, *tiles]), walk.grid.source)

    @property
    def box(self) -> np.ndarray:
        return np.stack([self.boxes[:, 0].min(axis=0), self.boxes[:, 1].max(axis=0)])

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

    def first_voxels(self) -> np.ndarray:
        """(n, 3) int32: an active voxel of each leaf."""
        octets = self.walk.leaves.masks[self._used].view(np.uint8)
        byte = (octets != 0).argmax(axis=1)
        bits = np.unpackbits(octets[np.arange(len(byte)), byte, None], axis=1, bitorder="little")
        slots = byte * 8 + bits.argmax(axis=1)
        return self.walk.leaves.origins[self._used] + LEAF.slot_offset(slots)

    def landmarks(self) -> np.ndarray:
        """Likewise, with a voxel of each active tile."""
        return np.concatenate([self.first_voxels(), *(tiles.ijk for tiles in self.walk.tiles())])


def _without_strays(boxes: np.ndarray, source: str) -> np.ndarray:
    """Drop a few boxes that lie far from all the rest, which they would shrink to a speck."""
    if not (skipped := int(len(boxes) * _STRAY_SHARE)):
        return boxes
    low = np.partition(boxes[:, 0], skipped, axis=0)[skipped].astype(float)
    high = np.partition(boxes[:, 1], -1 - skipped, axis=0)[-1 - skipped].astype(float)
    slack = (high - low).max()
    near = ((boxes[:, 1] >= low - slack) & (boxes[:, 0] <= high + slack)).all(axis=1)
    if not near.all():
        warn(f"{source}: {np.sum(~near):,} stray leaves or tiles are left out of the frame")
    return boxes[near]
