"""What ``stats`` prints of grids, of their nodes, and of a point file."""

import sys

from vdbtool.cli import console, rows
from vdbtool.cli.report import cloud_report, grid_report
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.nvdb.reader import StoredGrid
from vdbtool.formats.stream import Stream
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import label
from vdbtool.kernels.backend import Backend
from vdbtool.query.listing import list_active_tiles, list_nodes
from vdbtool.query.stats import grid_stats, walking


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


def print_cloud(stream: Stream, reading: ReadOptions, backend: Backend, as_json: bool) -> None:
    from vdbtool.formats.clouds.opening import read_cloud
    from vdbtool.jobs.describe import describe_cloud

    with backend.active():
        cloud = describe_cloud(read_cloud(stream, reading), backend)
    stream.skip(0 if stream.size else sys.maxsize)  # so that a pipe's writer is not cut off
    if as_json:
        console.print_json({"cloud": cloud})
    else:
        print(cloud_report(cloud))
