"""From grid files to a grid file, by one operation, on the device that suits it."""

import math
from collections.abc import Sequence
from typing import Any

from vdbtool.errors import UsageError
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, label
from vdbtool.grid.transform import simplest
from vdbtool.grid.values import has_points
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.grid_task import GridTask
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import select
from vdbtool.progress import Progress, Stopwatch
from vdbtool.query.placement import WORTH_A_GPU, backend_for, run_placed
from vdbtool.query.points import PointArrays
from vdbtool.query.validate import validate_in_passing

_WORK_SHARE = 0.8  # of the progress bar; the rest is for writing


def operate(
    task: GridTask,
    destination: Destination,
    progress: Progress,
    *,
    grids: Sequence[str] = (),
    name: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Read, work and save, and give what ``--json`` prints. ``grids`` are as for ``_read``."""
    required = select(device, small=True)  # a wrong device is refused before any input is awaited
    clock = Stopwatch(required.synchronize)
    inputs = _read(task.paths, grids)
    for grid in inputs:  # a result would pass damage on, under a new checksum
        validate_in_passing(grid, lambda: None)
        if has_points(grid):
            PointArrays(grid)  # which checks the positions and their encoding
    clock.lap("read")
    first, *others = inputs
    is_small = sum(_most_leaves(grid, task) for grid in inputs) < WORTH_A_GPU
    scratch = sum(len(grid.data) for grid in others)
    backend = backend_for(first, device, small=is_small, scratch=scratch)
    progress.stage(_WORK_SHARE, 1)
    watching = {"advance": progress.advance} if task.has_progress else {}

    def work(backend: Backend) -> GridBuffer:
        named = first if name is None else first.renamed(name)
        result = task.work(named.moved(backend.asarray), *others, backend, **watching)
        backend.synchronize()
        return result

    result, backend = run_placed(work, backend, device)
    clock.lap("work")
    with backend.active():
        destination.save(result, progress)
        clock.lap("write")
        return _report(result, inputs) | {"device": backend.name, "seconds": clock.seconds}


def _read(paths: Sequence[str], grids: Sequence[str]) -> list[GridBuffer]:
    """``grids`` has a name for each file, one for all of them, or none."""
    if [*paths].count("-") > 1:
        raise UsageError("only one of the grids can come from stdin", "save the other to a file")
    if len(grids) > len(paths):
        raise UsageError("`grid=` is given more often than there are files")
    names = [*grids] if len(grids) == len(paths) else [next(iter(grids), None)] * len(paths)
    return [*map(read_grid, paths, names)]


def _most_leaves(grid: GridBuffer, task: GridTask) -> int:
    """A rough bound on the leaves and tiles of an input and of its result, from the header."""
    count = grid.counts.leaf + sum(grid.header["tile_counts"].tolist())
    sides = [LEAF.span, *(high - low + 1 for low, high in grid.root["box"].T.tolist())]
    of_leaf, *of_box = (max(0, side) * task.factor + 2 * task.reach for side in sides)
    return max(count, min(count * of_leaf**3, math.prod(of_box)) // LEAF.slots)


def _report(result: GridBuffer, inputs: Sequence[GridBuffer]) -> dict[str, Any]:
    return {
        "name": result.name,
        "type": label(result.grid_type),
        "voxel_size": simplest(tuple(result.transform.voxel_size)),
        "input_voxels": [int(grid.header["active_voxels"]) for grid in inputs],
        "active_voxels": int(result.header["active_voxels"]),
        "nodes": result.counts._asdict(),
        "bytes": len(result.data),
    }
