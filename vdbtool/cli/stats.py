"""``vdbtool stats``."""

from typing import Literal

from vdbtool.cli import options
from vdbtool.cli.options import argument, flag, option
from vdbtool.errors import UsageError

Listing = Literal["tiles", "lower", "leaves", "active-tiles"]


def command(
    paths: list[str] = argument("GRID|CLOUD...", "A .nvdb or .vdb; point files or folders; or -."),
    listing: Listing | None = option("--list", "Print a row for each of these instead."),
    as_json: bool = options.JSON,
    no_header: bool = flag("--no-header", "For --list."),
    name: str | None = options.GRID_NAME,
    where: str | None = options.WHERE,
    crop: str | None = options.CROP,
    transform: str | None = options.TRANSFORM,
    poses: str | None = options.POSES,
    include: list[str] | None = options.INCLUDE,
    columns: str | None = options.COLUMNS,
    text_encoding: str | None = options.TEXT_ENCODING,
    no_comments: bool = options.NO_COMMENTS,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Describe a grid, or point files and the grid that they would give.

    \b
    vdbtool stats samples/survey.laz --where 'z > 430'
    vdbtool stats knot.nvdb --list leaves --no-header | sort -nrk4 | head -3
    """
    from vdbtool.cli import descriptions
    from vdbtool.cli.sources import open_grid_or_points
    from vdbtool.formats.clouds.options import read_options
    from vdbtool.formats.nvdb.reader import GridFile
    from vdbtool.kernels.device import select

    reading = read_options(columns, text_encoding, no_comments, include)
    backend = select(device, small=True)
    choices = dict(where=where, crop=crop, transform=transform, poses=poses)
    as_points = any(choices.values()) and not (listing or name)
    with open_grid_or_points(
        paths, reading, spool=True, filters_grid=False, prefers_points=as_points, **choices
    ) as source:
        if not isinstance(source, GridFile):
            if listing or name:
                remedy = "build one from these points first"
                raise UsageError("--list and --grid are for grids", remedy)
            return descriptions.print_cloud(source, backend, as_json)
    if listing:
        header = not (no_header or as_json)
        return descriptions.print_rows(source.one(name), listing, device, as_json, header)
    return descriptions.print_grids(source, name, device, as_json)
