"""How voxels are ranked by their distance from positions, as ``cuda/ranking.cuh`` defines it.

Coordinates are (3, n). ``rows`` says which position each column is ranked for.
"""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.nearness import Metric

FARTHEST = 2.0**400  #: voxels: a position beyond it finds nothing

_STEPS = np.arange(8.0)


class Ranking:
    def __init__(self, metric: Metric, index: Array, box: Array, max_distance: float) -> None:
        self._metric, self._skewed = metric, metric.is_skewed
        self._anchor = np.clip(np.rint(index), box[:3, None], box[3:, None])
        rest = index - self._anchor
        turned = self._turn(rest)
        self._pull = 2 * (turned if self._skewed else rest)
        reach = max_distance / np.float64(metric.unit) + 1
        limits = reach * reach * (1 + 2.0**-10) - (turned * rest).sum(axis=0)
        #: No voxel within the greatest distance has a higher rank.
        self.limits = np.where((abs(index) <= FARTHEST).all(axis=0), limits, np.nan)

    def in_leaves(self, rows: Array, origins: Array) -> Array:
        """(n, 512): the ranks of all the voxels of leaves."""
        x, y, z = (origins - self._anchor.take(rows, 1))[..., None] + _STEPS
        pull = self._pull.take(rows, 1)[..., None, None, None]
        ranks = self._rank(x[:, :, None, None], y[:, None, :, None], z[:, None, None], pull)
        return ranks.reshape(len(rows), -1)

    def bounds(self, rows: Array, low: Array, high: Array) -> Array:
        """For each box, a rank that none of its voxels is below."""
        anchor, pull = self._anchor.take(rows, 1), self._pull.take(rows, 1)
        low, high = low - anchor, high - anchor
        v = np.minimum(np.maximum(low, 0), high)
        least = self._rank(v[0], v[1], v[2], pull)
        if not self._skewed:
            return least
        slope, curvature = 2 * self._turn(v) - pull, self._metric.curvature[:, None]
        step, far = np.clip(-slope / (2 * curvature), low - v, high - v), np.maximum(-low, high)
        error = far * (far * self._metric.products.diagonal()[:, None] + abs(pull))
        return least + (step * (slope + curvature * step) - 2.0**-44 * error).sum(axis=0)

    def _rank(self, x: Array, y: Array, z: Array, pull: Array) -> Array:
        (xx, xy, xz), (_, yy, yz), (*_, zz) = self._metric.products
        a, b, c = pull
        if not self._skewed:
            return xx * (x * (x - a)) + yy * (y * (y - b)) + zz * (z * (z - c))
        along_x = x * (xx * x + 2 * xy * y + 2 * xz * z - a)
        return along_x + y * (yy * y + 2 * yz * z - b) + z * (zz * z - c)

    def _turn(self, v: Array) -> Array:
        x, y, z = self._metric.products.T[..., None]
        return x * v[0] + y * v[1] + z * v[2]
