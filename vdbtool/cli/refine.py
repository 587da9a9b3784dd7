"""``vdbtool refine``."""

from functools import partial

from vdbtool.cli import operations, options
from vdbtool.jobs.grid_task import GridTask


@operations.grid_command
def command(path: str = options.GRID, factor: int = operations.FACTOR) -> GridTask:
    """Divide each voxel into smaller ones with its values.

    \b
    vdbtool refine knot.nvdb -o fine.nvdb
    """
    from vdbtool.ops.refine import refine

    return GridTask(partial(refine, factor=factor), [path], has_progress=True, factor=factor)
