"""The counts of an occupancy map, as they grow sweep by sweep."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.errors import TooLargeError, VdbtoolError
from vdbtool.grid.layout import INT32_MAX, LOWER, GridType
from vdbtool.grid.plan import NodeCounts, level_starts
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend, VoxelRangeError
from vdbtool.kernels.beams import LONGEST_RAY, Sweep, Traffic
from vdbtool.ops.budget import MemoryBudget
from vdbtool.threads import even_blocks

#: By whether the back end is a GPU: the rays that it follows together.
RAYS_AT_ONCE = {False: 1 << 17, True: 1 << 23}

COUNTER = np.dtype(np.uint32)
_MOST_WAITING = 32  # parts on a GPU, where each keeps all the room that its search was given
# At the height of a sum: the map, as much again that waits, their union, and its working arrays.
_VOXEL_BYTES, _LEAF_BYTES = 4 * 2 * COUNTER.itemsize, 512


class RayCounts:
    """A running sum. Parts wait until they are as large as it is, so each costs little to add."""

    def __init__(
        self, transform: Transform, max_range: float | None, backend: Backend, budget: MemoryBudget
    ) -> None:
        self._transform, self._backend, self._budget = transform, backend, budget
        self._max_range = max_range or math.inf
        self._parts: list[Traffic] = []
        self.rays = self._waiting_bytes = 0

    def add(self, sweep: Sweep) -> None:
        self._check_sensor(sweep.sensor)
        for rows in even_blocks(len(sweep.xyz), RAYS_AT_ONCE[self._backend.is_gpu]):
            batch = Sweep(sweep.sensor, sweep.xyz[rows])
            self.rays += len(batch.xyz)
            try:
                for part in self._follow(batch):
                    self._hold(part)
            except VoxelRangeError:
                raise self._too_long(batch) from None

    def total(self) -> Traffic:
        if not self._parts:
            return next(self._follow(Sweep(self._transform.origin, self._backend.xp.empty((0, 3)))))
        if len(self._parts) > 1:
            self._parts, self._waiting_bytes = [self._sum(self._parts)], 0
        return self._parts[0]

    def _follow(self, batch: Sweep) -> Iterator[Traffic]:
        return self._backend.beams.follow(batch, self._transform, self._max_range, self._check)

    def _hold(self, part: Traffic) -> None:
        self._waiting_bytes += part.nbytes if self._parts else 0
        self._parts.append(part)
        are_many = self._backend.is_gpu and len(self._parts) > _MOST_WAITING
        if are_many or self._waiting_bytes >= self._parts[0].nbytes:
            self.total()

    def _sum(self, parts: Sequence[Traffic]) -> Traffic:
        xp, stage, (first, *others) = self._backend.xp, self._backend.leaves, parts
        origins = xp.concatenate([part.leaves.origins for part in parts])
        leaves = stage.unite(origins, xp.concatenate([part.leaves.masks for part in parts]))
        uppers, lowers = leaves.parents or stage.parents(leaves.origins)
        self._check(NodeCounts(len(uppers), len(lowers), len(leaves.origins)), leaves.voxel_count)
        counts = xp.zeros((1 + leaves.voxel_count, 2), COUNTER)
        stage.carry(leaves, first.leaves, None, _pairs(first.counts), _pairs(counts), fills=False)
        numbers, end = stage.find(leaves.origins, origins), len(first.leaves.origins)
        for part in others:  # against only its own leaves, so that a small part costs little
            own = numbers[end : (end := end + len(part.leaves.origins))]
            same = part.leaves._replace(masks=leaves.masks[own], starts=leaves.starts[own])
            self._add_rows(counts[1:], stage.voxel_map(part.leaves, same), part.counts[1:])
        points, dropped = sum(p.points for p in parts), sum(p.dropped for p in parts)
        return Traffic(leaves, counts, points, dropped)

    def _add_rows(self, counts: Array, rows: Array, more: Array) -> None:
        sums = counts.take(rows, axis=0) + more
        if self.rays > np.iinfo(COUNTER).max and (sums < more).any():
            raise TooLargeError(f"a voxel meets more rays than {COUNTER} holds", "use fewer")
        _pairs(counts)[rows] = _pairs(sums)

    def _check(self, nodes: NodeCounts, voxels: int) -> None:
        working = voxels * _VOXEL_BYTES + nodes.leaf * _LEAF_BYTES
        self._budget.check_least(level_starts(GridType.INDEX, nodes)[-1] + working)

    @np.errstate(all="ignore")
    def _check_sensor(self, sensor: np.ndarray) -> None:
        index = np.abs(self._transform.to_index(sensor[None])).max()
        if not index < INT32_MAX - LONGEST_RAY - 2 * LOWER.span:
            raise VdbtoolError(
                f"the sensor, at {_spelled(sensor)}, has voxel index {index:.3g}, so its rays "
                "could leave the 32-bit range (±2.1e+09)",
                "use a larger voxel size, or build with an `origin=` near the points",
            )

    @np.errstate(all="ignore")
    def _too_long(self, batch: Sweep) -> VdbtoolError:
        gaps = to_host(batch.xyz) - batch.sensor
        longest = np.hypot.reduce(gaps[np.isfinite(gaps).all(axis=1)], axis=1).max()
        return VdbtoolError(
            f"a ray from the sensor, at {_spelled(batch.sensor)}, is "
            f"{min(longest, self._max_range):.6g} long, and may cross at most {LONGEST_RAY:,} "
            "voxels along an axis",
            "the points must be in the sensor's own frame before their pose; if they are, use a "
            "larger voxel size or a shorter `max_range=`",
        )


def _pairs(counts: Array) -> Array:
    """A view of each row as one number, which is moved several times faster."""
    return counts.ravel().view(np.uint64)


def _spelled(position: np.ndarray) -> str:
    return ",".join(f"{coordinate:.10g}" for coordinate in position + 0.0)
