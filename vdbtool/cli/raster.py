"""``vdbtool raster``."""

import sys

from vdbtool.cli import console, options, picture_options
from vdbtool.cli.options import option
from vdbtool.output import is_stdout


def command(
    path: str = options.GRID,
    output: str = option(
        "-o --output OUT", "Its ending gives the format; - is GeoTIFF on stdout.", "-"
    ),
    channel: str | None = option(
        "--channel NAME", "A channel, one component of one, or value.  [default: the height]"
    ),
    reduce: str = option(
        "--reduce max|min|sum|mean|count|top|bottom", "What a cell takes of its column.", "max"
    ),
    format: str | None = option("--format tif|npy|png", "The format."),
    colormap: str | None = picture_options.COLORMAP,
    limits: str | None = picture_options.RANGE,
    as_json: bool = options.JSON,
    grid: str | None = options.GRID_NAME,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Write a map of a grid, north up: a cell for each column of voxels.

    \b
    vdbtool build samples/survey.laz -s 2 --type index -o - | vdbtool raster - -o surface.tif
    """
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.jobs.raster import RasterOptions, raster_format, write_raster
    from vdbtool.kernels.device import select

    ends = picture_options.parse_range(limits)
    chosen = RasterOptions(raster_format(output, format), channel, reduce, colormap, ends)
    select(device, small=True)  # a wrong device is refused before any input is awaited
    console.check_binary_output(output, [path])
    report = write_raster(read_grid(path, grid), output, chosen, device)
    if as_json:
        console.print_json(report, sys.stderr if is_stdout(output) else sys.stdout)
