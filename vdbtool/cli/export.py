"""``vdbtool export``."""

from vdbtool.cli import console, options
from vdbtool.cli.options import option


def command(
    path: str = options.GRID,
    output: str = option(
        "-o --output OUT", "Its ending gives the format; - is CSV on stdout.", "-"
    ),
    format: str | None = option("--format ply|csv|npz|las|laz|vdb|nvdb", "The format."),
    what: str | None = option(
        "--what voxels|points", "What to write.  [default: points, if any; .vdb: voxels]"
    ),
    tiles: str | None = option(
        "--tiles expand|keep", "A row for each voxel of a tile, or just one."
    ),
    scale: float | None = option("--scale STEP", "The step of LAS coordinates."),
    color_depth: int | None = option("--color-depth 8|16", "Bits of colour.  [default: as stored]"),
    codec: str | None = option(
        "--codec none|zip|blosc", "Compression.  [default: .vdb blosc, .nvdb none]"
    ),
    half: bool = option("--half", "Store a .vdb file's floats in 16 bits.", False),
    name: str | None = option("--name NAME", "The grid's name in a .vdb file."),
    recenter: bool = option("--recenter", "Move the middle of the grid to 0,0,0.", False),
    up: str | None = option("--up y|z", "y turns x,y,z to x,z,-y, as Houdini and Maya have it."),
    checksum: bool = options.CHECKSUM,
    grid: str | None = options.GRID_NAME,
    where: str | None = option("--where EXPR", "Keep only the voxels for which this holds."),
    crop: str | None = options.CROP,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Write a grid's voxels or points to a point file, or the grid to OpenVDB or NanoVDB.

    \b
    vdbtool build samples/survey.laz -s 2 --channel position -o - | vdbtool export - -o thin.laz
    """
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.jobs.export import (
        TABLE_FORMATS,
        ExportOptions,
        choose_backend,
        export,
        format_of,
        table_writer,
    )
    from vdbtool.kernels.device import select
    from vdbtool.output import check_output

    chosen = ExportOptions(
        format_of(output, format),
        what=what,
        tiles=tiles,
        scale=scale,
        color_depth=color_depth,
        codec=codec,
        checksum=checksum or None,
        half=half or None,
        name=name,
        recenter=recenter or None,
        up=up,
    )
    select(device, small=True)  # a wrong device is refused before any input is awaited
    check = check_output if chosen.format == "csv" else console.check_binary_output
    check(output, [path])
    if chosen.format in TABLE_FORMATS:
        table_writer(chosen)  # its libraries load while a pipe's writer is still at work
    if where is None and crop is None:
        source = read_grid(path, grid)
    else:
        from vdbtool.jobs.grid_filter import GridFilter

        source = GridFilter(where, crop).apply(read_grid(path, grid), device)
    backend = choose_backend(source, chosen, device)
    with backend.active(), console.progress("export", None, " rows") as advance:
        export(source, output, chosen, backend, advance)
