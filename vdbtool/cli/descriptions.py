"""What ``stats`` prints of grids, of their nodes, and of point files."""

import os
import sys
from typing import TYPE_CHECKING

from vdbtool.cli import console, rows
from vdbtool.cli.report import cloud_report, grid_report
from vdbtool.formats.nvdb.reader import StoredGrid
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import label
from vdbtool.kernels.backend import Backend
from vdbtool.query.listing import list_active_tiles, list_nodes
from vdbtool.query.stats import grid_stats, walking

if TYPE_CHECKING:
    from vdbtool.jobs.inputs import Inputs


def print_grids(stored: list[StoredGrid], device: str | None, as_json: bool) -> None:
    grids = []
    for entry in stored:
        with walking(entry.open(), device) as walk:
            grids.append(grid_stats(walk) | {"codec": label(entry.codec)})
    if as_json:
        console.print_json({"grids": grids})
    else:
        print("\n\n".join(grid_report(grid, bars=sys.stdout.isatty()) for grid in grids))


def print_rows(
    grid: GridBuffer, listing: str, device: str | None, as_json: bool, header: bool
) -> None:
    depth = {"tiles": Depth.ROOT, "lower": Depth.LOWER, "leaves": Depth.LEAF}.get(listing)
    with walking(grid, device) as walk:
        tables = list_active_tiles(walk) if depth is None else list_nodes(walk, depth)
        for number, table in enumerate(tables):
            if header and number == 0:
                print(rows.header(table))
            sys.stdout.write(rows.format_rows(table, as_json))


def print_cloud(inputs: "Inputs", backend: Backend, as_json: bool) -> None:
    from vdbtool.jobs.describe import describe_cloud

    size = sum(map(os.path.getsize, inputs.paths)) if inputs.rereadable else None
    with console.progress("reading", size) as inputs.progress:
        cloud = describe_cloud(inputs, backend)
    if as_json:
        console.print_json({"cloud": cloud})
    else:
        print(cloud_report(cloud, bars=sys.stdout.isatty()))
