"""``vdbtool filter``."""

from functools import partial

from vdbtool.cli import operations, options
from vdbtool.cli.options import option
from vdbtool.errors import UsageError
from vdbtool.jobs.grid_task import GridTask


@operations.grid_command
def command(
    path: str = options.GRID,
    where: str | None = option("--where EXPR", "Keep only where this holds, as in 'count > 3'."),
    crop: str | None = options.CROP,
) -> GridTask:
    """Keep the voxels that meet a condition, or lie in a box.

    \b
    vdbtool filter knot.nvdb --where 'neighbors >= 3 and z > 0' -o top.nvdb

    EXPR has i, j, k, the centre's x, y, z, value, the channels, and neighbors, which is how many of
    the 26 are active.
    """
    from vdbtool.ops.conditions import parse_box
    from vdbtool.ops.expression import parse_condition
    from vdbtool.ops.filtering import filter_grid

    if where is None and crop is None:
        raise UsageError("nothing says which voxels to keep", "give --where or --crop")
    condition = None if where is None else parse_condition(where)
    box = None if crop is None else parse_box(crop)
    return GridTask(partial(filter_grid, where=condition, crop=box), [path])
