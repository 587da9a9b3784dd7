"""``vdbtool erode``."""

from functools import partial

from vdbtool.cli import operations, options
from vdbtool.jobs.grid_task import GridTask


@operations.grid_command
def command(
    path: str = options.GRID, steps: int = operations.STEPS, neighbors: int = operations.NEIGHBORS
) -> GridTask:
    """Take a layer off the active voxels.

    \b
    vdbtool dilate knot.nvdb -n 2 | vdbtool erode - -n 2 -o closed.nvdb
    """
    from vdbtool.ops.morphology import erode

    return GridTask(partial(erode, steps=steps, neighbors=neighbors), [path], has_progress=True)
