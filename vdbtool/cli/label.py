"""``vdbtool label``."""

from functools import partial

from vdbtool.cli import operations, options
from vdbtool.jobs.grid_task import GridTask


@operations.grid_command
def command(path: str = options.GRID, neighbors: int = operations.NEIGHBORS) -> GridTask:
    """Number the connected parts, in the channels component and component_size.

    \b
    vdbtool label knot.nvdb | vdbtool filter - --where 'component_size >= 50' -o clean.nvdb
    """
    from vdbtool.ops.labeling import label

    return GridTask(partial(label, neighbors=neighbors), [path])
