"""``vdbtool dilate``."""

from functools import partial

from vdbtool.cli import operations, options
from vdbtool.jobs.grid_task import GridTask


@operations.grid_command
def command(
    path: str = options.GRID, steps: int = operations.STEPS, neighbors: int = operations.NEIGHBORS
) -> GridTask:
    """Grow the active voxels by a layer.

    \b
    vdbtool dilate knot.nvdb -n 2 -o thick.nvdb
    """
    from vdbtool.ops.morphology import dilate

    work = partial(dilate, steps=steps, neighbors=neighbors)
    return GridTask(work, [path], has_progress=True, reach=steps)
