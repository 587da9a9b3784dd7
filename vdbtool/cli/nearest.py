"""``vdbtool nearest``."""

from vdbtool.cli import options, questions
from vdbtool.cli.finding import FindPlan, find_command
from vdbtool.cli.options import argument, option

SETTINGS = questions.SETTINGS


@find_command
def command(
    path: str = options.GRID,
    positions: list[str] | None = argument("[X,Y,Z]...", "With none, a line each from stdin."),
    cloud: str | None = option("--from FILE", "Ask about a point file's positions."),
) -> FindPlan:
    """Find the active voxel nearest to each position, in world space.

    \b
    vdbtool nearest knot.nvdb 0,0,0 -3,1.5,2 --json
    vdbtool nearest knot.nvdb --from samples/terrain.ply -o distances.ply
    """
    from vdbtool.jobs.find import NearestJob

    return FindPlan(NearestJob, path, positions, cloud)
