"""An occupancy map: for each voxel, the points in it and the rays that went through it."""

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from vdbtool.arrays import put_bytes, to_host
from vdbtool.builder.build import Built
from vdbtool.builder.channel_specs import ChannelSpec
from vdbtool.builder.contents import Totals, contents_of
from vdbtool.builder.options import COUNT_CHANNEL, BuildOptions
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.errors import TooLargeError, VdbtoolError, naming, warn
from vdbtool.grid.layout import INT32_MAX, LOWER, GridType
from vdbtool.grid.plan import NodeCounts, level_starts
from vdbtool.grid.transform import Transform, VoxelSize
from vdbtool.grid.volume import Volume
from vdbtool.kernels.backend import Backend, VoxelRangeError
from vdbtool.kernels.beams import LONGEST_RAY, Sweep, Traffic
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.pack import NewGrid
from vdbtool.progress import Lap, ignore
from vdbtool.threads import even_blocks
from vdbtool.wording import counted

#: By whether the back end is a GPU: the rays that it follows together.
RAYS_AT_ONCE = {False: 1 << 17, True: 1 << 23}

_COUNTER = np.dtype(np.uint32)
_CHANNELS = COUNT_CHANNEL, ChannelSpec("passes", "passes", "sum", _COUNTER)
_MOST_WAITING = 32  # batches, which may each hold more memory than their voxels need
_VOXEL_BYTES = 4 * 2 * _COUNTER.itemsize  # its counts, as often as a sum holds them
_REMEDY = "use a larger voxel size or a `max_range=`, or build parts of the map and merge them"


def build_free_space(
    sweeps: Iterable[Sweep],
    options: BuildOptions,
    backend: Backend,
    *,
    crs: str | None = None,
    lap: Lap = ignore,
    memory_limit: int | None = None,
) -> Built:
    """The map of some sweeps, which are taken one by one if the voxel size is given."""
    budget = MemoryBudget(backend, GridType.INDEX, memory_limit, _REMEDY)
    try:
        if (size := options.voxel_size) is None:
            sweeps, size = _held_and_measured(sweeps, options, backend, memory_limit)
            lap("size")
        occupancy = _Map(Transform.aligned(size, options.origin), options, backend, budget)
        for sweep in sweeps:
            lap("read")
            with naming(sweep.name) if sweep.name else nullcontext():
                occupancy.add(sweep)
            lap("rays")
        leaves, counts, points, dropped = occupancy.total()
        described = replace(options, free_space=False, max_range=None, channels=_CHANNELS)
        contents = contents_of(described, np.dtype(float), {"passes": _COUNTER}, crs)
        totals = Totals(NodeCounts(0, 0, 0), leaves.voxel_count, points)
        info, arrays, *_ = contents.placed(occupancy.transform).counted(totals)
        new = NewGrid(
            info, leaves, arrays, backend, tiles={}, value_count=None, check_size=budget.check_size
        )
        for column, out in enumerate(new.rows):
            put_bytes(out.view("u1"), 0, bytes(_COUNTER.itemsize))
            out[1:] = counts[:, column]
        grid = new.finish(Volume(info, leaves))
    except MemoryError:
        raise TooLargeError(f"{backend.name} ran out of memory", _REMEDY) from None
    lap("nodes")
    if (cut := occupancy.rays - points - dropped) and not points:
        warn(f"no point is counted: `max_range=` cuts {counted(cut, 'ray')}, which is all of them")
    return Built(grid, totals._replace(nodes=grid.counts), dropped, size, None, cut=cut)


def _held_and_measured(
    sweeps: Iterable[Sweep], options: BuildOptions, backend: Backend, memory_limit: int | None
) -> tuple[list[Sweep], VoxelSize]:
    """The voxel size follows from all the points, as in any build."""
    budget = MemoryBudget(backend, GridType.INDEX, memory_limit, "give a `voxel_size=`")
    held, size = [], 0
    for sweep in sweeps:
        budget.check_least(size := size + 2 * sweep.xyz.nbytes)
        held.append(sweep)
    xyz = backend.xp.concatenate([sweep.xyz for sweep in held] or [backend.xp.empty((0, 3))])
    return held, choose_voxel_size(xyz, options, backend, budget.check_nodes)


class _Map:
    """Batches wait until they are as large as the map, so a sum costs little for each of them."""

    def __init__(
        self, transform: Transform, options: BuildOptions, backend: Backend, budget: MemoryBudget
    ) -> None:
        self.transform, self._backend, self._budget = transform, backend, budget
        self._max_range = options.max_range or math.inf
        self._parts: list[Traffic] = []
        self.rays = 0

    def add(self, sweep: Sweep) -> None:
        self._check_sensor(sweep.sensor)
        stage, parts = self._backend.beams, self._parts
        for rows in even_blocks(len(sweep.xyz), RAYS_AT_ONCE[self._backend.is_gpu]):
            batch = Sweep(sweep.sensor, sweep.xyz[rows])
            try:
                parts.append(stage.follow(batch, self.transform, self._max_range, self._check))
            except VoxelRangeError:
                raise self._too_long(batch) from None
            self.rays += len(batch.xyz)
            summed, *waiting = (len(part.counts) for part in parts)
            if sum(waiting) >= summed or len(waiting) >= _MOST_WAITING:
                self.total()

    def total(self) -> Traffic:
        if not self._parts:
            nothing = Sweep(self.transform.origin, self._backend.xp.empty((0, 3)))
            return self._backend.beams.follow(nothing, self.transform, self._max_range, self._check)
        if len(self._parts) > 1:
            self._parts[:] = [self._sum(self._parts)]
        return self._parts[0]

    def _sum(self, parts: Sequence[Traffic]) -> Traffic:
        xp, stage = self._backend.xp, self._backend.leaves
        origins = xp.concatenate([part.leaves.origins for part in parts])
        leaves = stage.unite(origins, xp.concatenate([part.leaves.masks for part in parts]))
        uppers, lowers = leaves.parents or stage.parents(leaves.origins)
        self._check(NodeCounts(len(uppers), len(lowers), len(leaves.origins)), leaves.voxel_count)
        counts = xp.zeros((leaves.voxel_count, 2), _COUNTER)
        for part in parts:
            rows = stage.voxel_map(part.leaves, leaves)
            counts[rows] = sums = counts.take(rows, axis=0) + part.counts
            if self.rays > np.iinfo(_COUNTER).max and (sums < part.counts).any():
                raise TooLargeError(f"a voxel meets more rays than {_COUNTER} holds", "use fewer")
        points, dropped = sum(p.points for p in parts), sum(p.dropped for p in parts)
        return Traffic(leaves, counts, points, dropped)

    def _check(self, nodes: NodeCounts, voxels: int) -> None:
        self._budget.check_least(level_starts(GridType.INDEX, nodes)[-1] + voxels * _VOXEL_BYTES)

    @np.errstate(all="ignore")
    def _check_sensor(self, sensor: np.ndarray) -> None:
        index = np.abs(self.transform.to_index(sensor[None])).max()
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


def _spelled(position: np.ndarray) -> str:
    return ",".join(f"{coordinate:.10g}" for coordinate in position + 0.0)
