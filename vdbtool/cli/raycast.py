"""``vdbtool raycast``."""

from vdbtool.cli import options, questions
from vdbtool.cli.finding import FindPlan, find_command
from vdbtool.cli.options import argument, option

SETTINGS = questions.SETTINGS


@find_command
def command(
    path: str = options.GRID,
    rays: list[str] | None = argument("[X,Y,Z,DX,DY,DZ]...", "With none, a line each from stdin."),
    file: str | None = option("--from FILE", "A file of origins and directions."),
) -> FindPlan:
    """Find what each ray hits first, in world space.

    \b
    vdbtool raycast knot.nvdb -5,0,0,1,0,0
    echo 0 0 0 1 1 0 | vdbtool raycast knot.nvdb --max-distance 2 --json
    """
    from vdbtool.jobs.find import RaycastJob

    return FindPlan(RaycastJob, path, rays, file)
