"""Each voxel's values in ascending order, for its mode and its percentiles.

Values are given and returned as keys (``kernels/reductions.py``), of a type ``dtype``.
"""

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.kernels.reductions import Between, Pick
from vdbtool.ops.grouping import Grouping, order_by_words


class AscendingRuns:
    """Each value counts once."""

    def __init__(self, keys: Array, dtype: np.dtype, voxels: Grouping) -> None:
        self._dtype, self._count, self._backend = dtype, voxels.count, voxels.backend
        if dtype.itemsize <= 4:  # each rides along as the other's value, so nothing is gathered
            keys, numbers = voxels.backend.sort.sort_pairs(keys, voxels.numbers, 8 * dtype.itemsize)
            self._numbers, self._keys = voxels.by_voxel(numbers, keys)
        else:
            self._numbers, order = _ascending_order(keys, voxels)
            self._keys = voxels.backend.rows.gather(keys, order)

    def modes(self) -> Array:
        return self._backend.reduce.modes(self._keys, self._numbers, self._count, self._dtype)

    def quantiles(self, fraction: float) -> Between:
        starts = self._backend.sort.run_starts(self._numbers, self._count)
        return self._backend.reduce.quantiles(self._keys, starts, fraction, self._dtype)


class WeightedRuns:
    """The same answers as if each value were repeated as often as its int64 weight says."""

    def __init__(self, keys: Array, dtype: np.dtype, voxels: Grouping, weights: Array) -> None:
        self._count, self._backend, xp = voxels.count, voxels.backend, voxels.backend.xp
        self._numbers, order = _ascending_order(keys, voxels)
        self._keys, weights = keys[order], weights[order]
        if dtype.kind == "f":
            weights *= self._keys != keys.dtype.type(np.iinfo(keys.dtype).max)  # NaN's key
        self._before = xp.concatenate([xp.zeros(1, np.int64), weights.cumsum()])

    def modes(self) -> Array:
        backend, keys, numbers = self._backend, self._keys, self._numbers
        is_edge = backend.xp.ones(len(keys) + 1, bool)
        is_edge[1:-1] = (keys[1:] != keys[:-1]) | (numbers[1:] != numbers[:-1])
        edges = backend.xp.flatnonzero(is_edge)
        streaks = edges[:-1]
        votes = (self._before[edges[1:]] - self._before[streaks]).view(np.uint64)
        keys, numbers = keys[streaks], numbers[streaks]
        starts = backend.sort.run_starts(numbers, self._count)
        wins = votes == backend.reduce.pick_runs(votes, starts, Pick.MAX, votes.dtype)[numbers]
        return keys[wins][backend.sort.run_starts(numbers[wins], self._count)[:-1]]

    def quantiles(self, fraction: float) -> Between:
        xp, starts = self._backend.xp, self._backend.sort.run_starts(self._numbers, self._count)
        first, end = self._before[starts[:-1]], self._before[starts[1:]]
        place, last = (xp.maximum(end - first, 1) - 1) * fraction, starts[1:].astype(np.int64) - 1

        def key_at(whole: Array) -> Array:
            found = xp.searchsorted(self._before, first + whole.astype(np.int64), "right") - 1
            return self._keys[xp.minimum(found, last)]  # which is NaN, if all are

        return Between(key_at(xp.floor(place)), key_at(xp.ceil(place)), place - xp.floor(place))


def _ascending_order(keys: Array, voxels: Grouping) -> Pair:
    """Voxel numbers and rows, sorted by the key and then, stably, by the voxel."""
    order = order_by_words(keys, voxels.backend)
    return voxels.by_voxel(voxels.backend.rows.gather(voxels.numbers, order), order)
