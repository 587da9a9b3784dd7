"""Rays from a sensor to its points, counted in the voxels that they meet: ``cuda/beams.cu``."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from vdbtool.arrays import Array, distinct
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, LOWER
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import INDEX_SPACE, Transform
from vdbtool.kernels.backend import VoxelRangeError
from vdbtool.kernels.beams import LONGEST_RAY, MapCheck, Sweep, Traffic
from vdbtool.kernels.cpu.traversal import Traversal
from vdbtool.kernels.cpu.tree import Voxelizer
from vdbtool.progress import ignore
from vdbtool.threads import T, even_blocks, in_threads, thread_count

_RAYS_IN_STEP, _KEYS_AT_ONCE = 1 << 14, 1 << 18
_EVERYWHERE = np.array([[INT32_MIN] * 3, [INT32_MAX] * 3], np.int32)
_BITS = (2 * LONGEST_RAY).bit_length()  # of a key, for each axis


def follow(
    sweep: Sweep, transform: Transform, max_range: float, check: MapCheck
) -> Iterator[Traffic]:
    """The voxels that a sweep's rays end in or pass, in at least one part, which add up.

    A ray that is too long raises ``VoxelRangeError``.
    """
    finite = np.isfinite(sweep.xyz).all(axis=1)
    beams = _Beams(Sweep(sweep.sensor, sweep.xyz[finite].astype(np.float64)), transform, max_range)
    groups = even_blocks(int(finite.sum()), _RAYS_IN_STEP)
    lowers = np.empty(0, np.int64)
    for keys in _in_turns([beams.steps(rows, LOWER.span) for rows in groups]):
        lowers = distinct(np.sort(np.append(lowers, keys)))
        check(NodeCounts(0, len(lowers), 0), 0)

    def passes(keys: Array) -> Traffic:
        keys, counts = np.unique(keys, return_counts=True)
        return _traffic(beams.voxels(keys), 1, counts)

    yield _traffic(beams.ends, 0)._replace(points=len(beams.ends), dropped=int((~finite).sum()))
    yield from _in_turns([map(passes, beams.steps(rows, 1)) for rows in groups])


def _in_turns(streams: list[Iterator[T]]) -> Iterator[T]:
    """The items of all the streams, of which each thread works out one at a time."""
    while going := streams[: thread_count()]:
        items = in_threads(lambda stream: next(stream, None), going)
        streams[: len(going)] = compress(going, (item is not None for item in items))
        yield from (item for item in items if item is not None)


def _traffic(ijk: Array, column: int, weights: Array | None = None) -> Traffic:
    """With each of (n, 3) voxels counted in one column."""
    voxelizer = Voxelizer(ijk.astype(np.float64), INDEX_SPACE)
    voxelizer.find_lowers(ignore)
    voxelizer.find_leaves()
    leaves = voxelizer.find_voxels()
    counts = np.zeros((1 + leaves.voxel_count, 2), np.uint32)
    counts[1:, column] = np.bincount(voxelizer.number_points(), weights)
    return Traffic(leaves, counts)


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

    def voxels(self, keys: Array) -> Array:
        """(n, 3) int32."""
        shifts = _BITS * np.arange(3)[::-1, None]
        return ((keys >> shifts & (1 << _BITS) - 1) + self._least).astype(np.int32).T

    def steps(self, rows: slice, span: int) -> Iterator[Array]:
        """For many steps at a time, the key of each cube in which one of these rays passes a voxel.

        Rays in step move outwards together, so most of a key's repeats come with it.
        """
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

    def _keys(self, ijk: Array) -> Array:
        x, y, z = ijk - self._least
        return x << 2 * _BITS | y << _BITS | z
