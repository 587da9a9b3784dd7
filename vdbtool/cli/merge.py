"""``vdbtool merge``"""

from typing import Annotated

import typer
from typer import Option

from vdbtool.cli import console, options
from vdbtool.cli.build import print_report


def command(
    grids: Annotated[
        list[str], typer.Argument(metavar="GRID...", help=".nvdb files, or - for stdin.")
    ],
    output: Annotated[str, Option("-o", "--output", metavar="OUT", help="A .nvdb file, or -.")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="[default: the first grid's]")
    ] = None,
    grid: options.GridName = None,
    codec: options.Codec = "none",
    checksum: options.Checksum = False,
    memory_limit: options.MemoryLimit = None,
    temp_dir: options.TempDir = None,
    json: options.Json = False,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
) -> None:
    """Join grids of one type, voxel size and origin, as if built from all their points.

    \b
    vdbtool merge survey.nvdb today.nvdb -o grown.nvdb
    """
    from vdbtool.formats.nvdb.endings import check_grid_ending
    from vdbtool.grid.layout import Codec
    from vdbtool.jobs.destination import Destination
    from vdbtool.jobs.merge import merge_files
    from vdbtool.jobs.resources import parse_limit
    from vdbtool.output import check_output
    from vdbtool.progress import WHOLE, Progress

    limit = parse_limit(memory_limit)
    destination = Destination(output, Codec[codec.upper()], checksum, temp_dir)
    console.refuse_terminal(output)
    check_output(output, grids)
    check_grid_ending(output)
    with console.progress("merging", WHOLE, "%") as advance:
        report, seconds = merge_files(
            grids, destination, grid=grid, name=name, memory_limit=limit, progress=Progress(advance)
        )
    print_report(report, seconds, output, "cpu", json=json, summary=output != "-", verbose=verbose)
