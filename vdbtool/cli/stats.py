"""``vdbtool stats``."""

import os
import sys
from enum import StrEnum
from typing import Annotated

import typer

from vdbtool.cli import console, options
from vdbtool.errors import UsageError


class Listing(StrEnum):
    tiles = "tiles"
    lower_nodes = "lower"  # `lower` is a method of str
    leaves = "leaves"
    active_tiles = "active-tiles"


def command(
    path: Annotated[
        str, typer.Argument(metavar="GRID", help="A .nvdb file or a point file, or - for stdin.")
    ],
    listing: Annotated[
        Listing | None, typer.Option("--list", help="Print a row for each of these instead.")
    ] = None,
    as_json: options.Json = False,
    no_header: Annotated[bool, typer.Option("--no-header", help="For --list.")] = False,
    name: options.GridName = None,
    columns: options.Columns = None,
    device: options.Device = None,
    quiet: options.Quiet = False,
) -> None:
    """Describe a grid, or a point file and the grid that it would give.

    \b
    vdbtool stats samples/knot.ply
    vdbtool stats knot.nvdb --list leaves --no-header | sort -nrk4 | head -3
    """
    from vdbtool.cli.recognise import is_grid, rereadable
    from vdbtool.kernels.device import select

    select(device, small=True)  # the work is on the host, but a wrong device is still an error
    path = rereadable(path)
    if not is_grid(path):
        if listing or name:
            raise UsageError("--list and --grid are for grids; build one from these points first")
        _print_cloud(path, columns, as_json)
    elif listing:
        _print_rows(path, name, listing, as_json, header=not (no_header or as_json))
    else:
        _print_grids(path, name, as_json)


def _print_grids(path: str, name: str | None, as_json: bool) -> None:
    from vdbtool.cli.report import grid_report
    from vdbtool.formats.nvdb.reader import pick_grids
    from vdbtool.grid.layout import label
    from vdbtool.query.stats import grid_stats

    grids = [grid_stats(g.open()) | {"codec": label(g.codec)} for g in pick_grids(path, name)]
    if as_json:
        console.print_json({"grids": grids})
    else:
        print("\n\n".join(grid_report(grid, bars=sys.stdout.isatty()) for grid in grids))


def _print_rows(path: str, name: str | None, listing: Listing, as_json: bool, header: bool) -> None:
    from vdbtool.cli import rows
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.grid.access import Depth
    from vdbtool.query.listing import list_active_tiles, list_nodes

    grid = read_grid(path, name)
    depths = {
        Listing.tiles: Depth.ROOT,
        Listing.lower_nodes: Depth.LOWER,
        Listing.leaves: Depth.LEAF,
    }
    tables = list_nodes(grid, depths[listing]) if listing in depths else list_active_tiles(grid)
    for number, table in enumerate(tables):
        if header and number == 0:
            print(rows.header(table))
        sys.stdout.write(rows.format_rows(table, as_json))


def _print_cloud(path: str, columns: str | None, as_json: bool) -> None:
    from vdbtool.cli.report import cloud_report
    from vdbtool.formats.clouds.opening import open_cloud
    from vdbtool.jobs.describe import describe_cloud

    size = os.fstat(sys.stdin.fileno()).st_size if path == "-" else os.path.getsize(path)
    with (
        console.progress("reading", size) as advance,
        open_cloud(path, columns=columns, progress=advance) as source,
    ):
        cloud = describe_cloud(source)
    if as_json:
        console.print_json({"cloud": cloud})
    else:
        print(cloud_report(cloud))
