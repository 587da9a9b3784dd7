"""``vdbtool export``."""

from typing import Annotated

import typer

from vdbtool.cli import console, options


def command(
    path: options.GridPath,
    output: Annotated[
        str,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT",
            help="Its ending gives the format; - is stdout, as CSV.",
        ),
    ] = "-",
    format: Annotated[
        str | None, options.choice("ply|csv|npz|las|laz|vdb|nvdb", "The format.")
    ] = None,
    what: Annotated[
        str | None,
        options.choice("voxels|points", "The rows.  [default: points, if it has any]"),
    ] = None,
    tiles: Annotated[
        str | None,
        options.choice(
            "expand|keep",
            "A row for each voxel of an active tile, or one for the tile.  [default: expand]",
        ),
    ] = None,
    scale: Annotated[
        float | None, typer.Option(metavar="STEP", help="The step of LAS coordinates.")
    ] = None,
    codec: Annotated[
        str | None, options.choice("none|zip|blosc", "How to compress a .nvdb file.")
    ] = None,
    checksum: options.Checksum = False,
    grid: options.GridName = None,
    device: options.Device = None,
    quiet: options.Quiet = False,
) -> None:
    """Write a grid's voxels or points to a point file, or the grid to OpenVDB or NanoVDB.

    \b
    vdbtool build samples/survey.laz -s 2 --channel position -o - | vdbtool export - -o thin.ply
    """
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.jobs.export import ExportOptions, export, format_of
    from vdbtool.kernels.device import select
    from vdbtool.output import check_output

    chosen = ExportOptions(
        (format or format_of(output)).lower(),
        what=what,
        tiles=tiles,
        scale=scale,
        codec=codec,
        checksum=checksum or None,
    )
    backend = select(device, small=True)
    if chosen.format != "csv":
        console.refuse_terminal(output)
    check_output(output, [path])
    with backend.active(), console.progress("export", None, " rows") as advance:
        export(read_grid(path, grid), output, chosen, backend, advance)
