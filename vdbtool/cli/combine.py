"""``vdbtool combine``."""

from functools import partial

from vdbtool.cli import operations
from vdbtool.cli.options import argument
from vdbtool.errors import check_choice
from vdbtool.jobs.grid_task import GridTask


@operations.grid_command
def command(
    operation: str = argument("union|intersection|difference|change", "What to take of them."),
    first: str = argument("A", "A .nvdb or .vdb file, or - for stdin."),
    second: str = argument("B", "Another, of the same voxel size and origin."),
) -> GridTask:
    """Take the union, intersection, difference or change of two grids.

    \b
    vdbtool combine change 2020.nvdb 2024.nvdb | vdbtool render - --color change -o change.png

    A voxel of A keeps A's values. The channel change is 1 only in A, 2 only in B, and 3 in both.
    Two level sets are combined as solids. Give --grid twice to name A's and then B's.
    """
    from vdbtool.ops.combine import OPERATIONS, combine

    check_choice("operation", operation, OPERATIONS)
    return GridTask(partial(combine, operation), [first, second])
