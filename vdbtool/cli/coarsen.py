"""``vdbtool coarsen``."""

from functools import partial

from vdbtool.cli import operations, options
from vdbtool.cli.options import option
from vdbtool.jobs.grid_task import GridTask


@operations.grid_command
def command(
    path: str = options.GRID,
    factor: int = operations.FACTOR,
    channel: list[str] | None = option(
        "--channel NAME:REDUCE", "How to reduce a channel, as in z:max. Repeatable."
    ),
) -> GridTask:
    """Join voxels into larger ones, reducing their values.

    \b
    vdbtool coarsen knot.nvdb -f 4 -o coarse.nvdb
    """
    from vdbtool.ops.coarsen import coarsen

    work = partial(coarsen, factor=factor, channels=channel or ())
    return GridTask(work, [path], has_progress=True)
