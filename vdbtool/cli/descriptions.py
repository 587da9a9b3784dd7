"""What ``stats`` prints of grids, of their nodes, and of point files."""

import os
import sys
from typing import TYPE_CHECKING

from vdbtool.cli import console, rows
from vdbtool.cli.report import cloud_report, grid_report
from vdbtool.errors import UnsupportedError, VdbtoolError, warn
from vdbtool.formats.nvdb.reader import GridFile
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import label
from vdbtool.kernels.backend import Backend
from vdbtool.query.listing import list_active_tiles, list_nodes
from vdbtool.query.stats import grid_stats, walking
from vdbtool.wording import printable

if TYPE_CHECKING:
    from vdbtool.jobs.inputs import Inputs


def print_grids(file: GridFile, name: str | None, device: str | None, as_json: bool) -> None:
    """A grid that cannot be read is named. It is an error if it is damaged, or if none is read."""
    grids, unreadable, reports, faults = [], [], [], []
    numbers = {id(entry): number for number, entry in enumerate(file.grids)}
    for entry in file.pick(name):
        number = numbers[id(entry)]
        try:
            with walking(entry.open(), device) as walk:
                stats = grid_stats(walk) | {"codec": label(entry.codec)}
        except VdbtoolError as error:
            faults.append(error)
            unreadable.append({"name": entry.name, "number": number, "error": error.cause})
            report = printable(f"{entry.name}: cannot be read ({error.cause})")
        else:
            grids.append(stats | {"format": "vdb", "number": number} if entry.is_vdb else stats)
            report = grid_report(grids[-1], bars=sys.stdout.isatty())
        reports.append(f"[{number}] {report}" if entry.is_vdb and file.grids[1:] else report)
    if not grids and len(faults) == 1:
        raise faults[0]
    if as_json:
        console.print_json({"grids": grids} | ({"unreadable": unreadable} if faults else {}))
    else:
        print("\n\n".join(reports))
    for fault in faults:
        if not (grids and isinstance(fault, UnsupportedError)):
            raise fault
        warn(str(fault))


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
