"""``vdbtool stats``."""

import os
from typing import Literal

from vdbtool.cli import console, options
from vdbtool.cli.options import argument, flag, option
from vdbtool.errors import UsageError, VdbtoolError

Listing = Literal["tiles", "lower", "leaves", "active-tiles"]


def command(
    path: str = argument("GRID", "A .nvdb file or a point file, or - for stdin."),
    listing: Listing | None = option("--list", "Print a row for each of these instead."),
    as_json: bool = options.JSON,
    no_header: bool = flag("--no-header", "For --list."),
    name: str | None = options.GRID_NAME,
    columns: str | None = options.COLUMNS,
    text_encoding: str | None = options.TEXT_ENCODING,
    no_comments: bool = options.NO_COMMENTS,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Describe a grid, or a point file and the grid that it would give.

    \b
    vdbtool stats samples/knot.ply
    vdbtool stats knot.nvdb --list leaves --no-header | sort -nrk4 | head -3
    """
    from vdbtool.cli import descriptions
    from vdbtool.formats.clouds.options import read_options
    from vdbtool.formats.nvdb.reader import OPENVDB_MAGIC, GridFile, unpacked
    from vdbtool.formats.stream import open_stream, plain_name, refuse_typing
    from vdbtool.kernels.device import select

    reading = read_options(columns, text_encoding, no_comments)
    backend = select(device, small=True)
    refuse_typing(path, "a grid or a point file")
    if os.path.isdir(path):
        raise VdbtoolError(f"{path}: is a folder", "name a grid or a point file")
    size = os.path.getsize(path) if os.path.isfile(path) else None
    with console.progress("reading", size) as advance, open_stream(path, advance) as stream:
        # A file named as a grid is taken for one, so that damage to it is called that.
        named = plain_name(path).lower().endswith(".nvdb")
        stream = stream if path.lower().endswith(".bin") else unpacked(stream)
        if named or stream.peek(7).startswith((b"NanoVDB", OPENVDB_MAGIC)):
            file = GridFile(stream, spool=True)
        elif listing or name:
            raise UsageError("--list and --grid are for grids", "build one from these points first")
        else:
            return descriptions.print_cloud(stream, reading, backend, as_json)
    if listing:
        header = not (no_header or as_json)
        return descriptions.print_rows(file.one(name), listing, device, as_json, header)
    return descriptions.print_grids(file.pick(name), device, as_json)
