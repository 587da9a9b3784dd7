"""An occupancy map: for each voxel, the points in it and the rays that went through it."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from vdbtool.builder.build import Built
from vdbtool.builder.channel_specs import ChannelSpec
from vdbtool.builder.contents import Totals, contents_of
from vdbtool.builder.options import COUNT_CHANNEL, BuildOptions
from vdbtool.builder.ray_counts import COUNTER, RayCounts
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.errors import TooLargeError, naming, warn
from vdbtool.grid.layout import GridType
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform, VoxelSize
from vdbtool.grid.volume import Volume
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.beams import Sweep
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.coarse_channels import PASSES
from vdbtool.ops.pack import NewGrid
from vdbtool.progress import Lap, ignore
from vdbtool.wording import counted

_CHANNELS = COUNT_CHANNEL, ChannelSpec(*PASSES, "sum", COUNTER)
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
    budget = MemoryBudget(backend, GridType.INDEX, memory_limit, _REMEDY, "making the map")
    try:
        if (size := options.voxel_size) is None:
            sweeps, size = _held_and_measured(sweeps, options, backend, memory_limit)
            lap("size")
        transform = Transform.aligned(size, options.origin)
        occupancy = RayCounts(transform, options.max_range, backend, budget)
        for sweep in sweeps:
            lap("read")
            with naming(sweep.name) if sweep.name else nullcontext():
                occupancy.add(sweep)
            lap("rays")
        leaves, counts, points, dropped = occupancy.total()
        described = replace(options, free_space=False, max_range=None, channels=_CHANNELS)
        contents = contents_of(described, np.dtype(float), {PASSES[1]: COUNTER}, crs)
        totals = Totals(NodeCounts(0, 0, 0), leaves.voxel_count, points)
        info, arrays, *_ = contents.placed(transform).counted(totals)
        new = NewGrid(
            info, leaves, arrays, backend, tiles={}, value_count=None, check_size=budget.check_size
        )
        for column, out in enumerate(new.rows):
            out[...] = counts[:, column]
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
    remedy = "give a `voxel_size=`"
    budget = MemoryBudget(backend, GridType.INDEX, memory_limit, remedy, "choosing a size")
    held, size = [], 0
    for sweep in sweeps:
        budget.check_least(size := size + 2 * sweep.xyz.nbytes)
        held.append(sweep)
    xyz = backend.xp.concatenate([sweep.xyz for sweep in held] or [backend.xp.empty((0, 3))])
    return held, choose_voxel_size(xyz, options, backend, budget.check_nodes)
