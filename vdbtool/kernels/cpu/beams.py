"""Rays from a sensor to its points, counted in the voxels that they meet: ``cuda/beams.cu``."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, LOWER, root_key
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import INDEX_SPACE, Transform
from vdbtool.kernels.backend import VoxelRangeError
from vdbtool.kernels.beams import LONGEST_RAY, MapCheck, Sweep, Traffic
from vdbtool.kernels.cpu.traversal import Traversal
from vdbtool.kernels.cpu.tree import Voxelizer
from vdbtool.progress import ignore
from vdbtool.threads import even_blocks, in_threads

_RAYS_IN_STEP, _KEYS_AT_ONCE = 1 << 14, 1 << 19
_EVERYWHERE = np.array([[INT32_MIN] * 3, [INT32_MAX] * 3], np.int32)
_BITS = (2 * LONGEST_RAY).bit_length()  # of a key, for each axis


def follow(sweep: Sweep, transform: Transform, max_range: float, check: MapCheck) -> Traffic:
    """The voxels that a sweep's rays end in or pass. One too long raises ``VoxelRangeError``."""
    finite = np.isfinite(sweep.xyz).all(axis=1)
    beams = _Beams(Sweep(sweep.sensor, sweep.xyz[finite].astype(np.float64)), transform, max_range)
    lowers = beams.voxels(np.unique(beams.passes(LOWER.span, ignore)[0]))
    nodes = NodeCounts(len(np.unique(root_key(lowers))), len(lowers), 0)
    check(nodes, 0)
    keys, passes = beams.passes(1, lambda voxels: check(nodes, voxels))
    ijk = np.vstack([beams.voxels(keys), beams.ends])
    voxelizer = Voxelizer(ijk.astype(np.float64), INDEX_SPACE)
    voxelizer.find_lowers(ignore)
    nodes = voxelizer.find_leaves()
    leaves, numbers = voxelizer.find_voxels(), voxelizer.number_points()
    check(nodes, count := leaves.voxel_count)
    counts = np.empty((count, 2), np.uint32)
    counts[:, 0] = np.bincount(numbers[len(keys) :], minlength=count)
    counts[:, 1] = np.bincount(numbers[: len(keys)], passes, count)
    return Traffic(leaves, counts, len(beams.ends), len(finite) - int(finite.sum()))


class _Beams:
    """The rays to finite float64 points. A *key* packs a voxel that is within their reach."""

    @np.errstate(all="ignore")
    def __init__(self, sweep: Sweep, transform: Transform, max_range: float) -> None:
        x, y, z = (sweep.xyz - sweep.sensor).T
        length = np.sqrt(x * x + y * y + z * z)
        self._start = transform.to_index(sweep.sensor[None]).T + 0.5
        to, self._is_cut = transform.to_index(sweep.xyz).T + 0.5, length > max_range
        self._limit, exponent = np.frexp(np.where(self._is_cut, max_range / length, 1))
        self._direction = np.ldexp(to - self._start, exponent, order="C")
        if (abs(self._direction) * self._limit > LONGEST_RAY).any():
            raise VoxelRangeError
        self._last = np.floor(to).astype(np.int32)
        self._least = np.floor(self._start).astype(np.int64) - LONGEST_RAY - 1 & -LOWER.span
        self.ends = self._last.T[~self._is_cut]  #: (n, 3): the voxels of the points that count

    def passes(self, span: int, check: Callable[[int], None]) -> Pair:
        """Keys of the cubes in which rays pass a voxel, with few repeats, and how many do."""

        def count(rows: slice) -> list[Pair]:
            found: list[Pair] = []
            for keys in self._steps(rows, span):
                found.append(np.unique(keys, return_counts=True))
                check(sum(len(distinct) for distinct, _ in found))
            return found

        parts = in_threads(count, even_blocks(len(self._limit), _RAYS_IN_STEP))
        none = np.empty(0, np.int64)
        keys, counts = zip((none, none), *chain.from_iterable(parts), strict=True)
        return np.concatenate(keys), np.concatenate(counts)

    def voxels(self, keys: Array) -> Array:
        """(n, 3) int32."""
        shifts = _BITS * np.arange(3)[::-1, None]
        return ((keys >> shifts & (1 << _BITS) - 1) + self._least).astype(np.int32).T

    def _keys(self, ijk: Array) -> Array:
        x, y, z = ijk - self._least
        return x << 2 * _BITS | y << _BITS | z

    def _steps(self, rows: slice, span: int) -> Iterator[Array]:
        """The keys of many steps at a time. Rays in step move outwards, so few come back later."""
        direction = self._direction[:, rows]
        start = np.broadcast_to(self._start, direction.shape)
        rays = Traversal(start, direction, _EVERYWHERE, self._limit[rows])
        last, is_cut = self._keys(self._last[:, rows]), self._is_cut[rows][rays.rows]
        last[rays.rows[is_cut]] = self._keys(rays.last_voxels())[is_cut]
        steps, held = [], 0
        while len(rays):
            keys = self._keys(ijk := rays.voxels())
            passes = keys != last.take(rays.rows)
            steps.append((keys if span == 1 else self._keys(ijk & -span))[passes])
            rays.t = rays.leaves(ijk, span - 1)
            rays.drop_ended()
            if (held := held + len(keys)) >= _KEYS_AT_ONCE or not len(rays):
                yield np.concatenate(steps)
                steps, held = [], 0
