"""``vdbtool merge``"""

from vdbtool.cli import console, options
from vdbtool.cli.build_report import print_report
from vdbtool.cli.options import argument, option
from vdbtool.output import is_stdout


def command(
    grids: list[str] = argument("GRID...", ".nvdb or .vdb files, or - for stdin."),
    output: str = option("-o --output OUT", "A .nvdb file, or -.", ...),
    name: str | None = option("--name NAME", "[default: the first grid's]"),
    grid: str | None = options.GRID_NAME,
    codec: options.CodecName = options.CODEC,
    checksum: bool = options.CHECKSUM,
    memory_limit: str | None = options.MEMORY_LIMIT,
    temp_dir: str | None = options.TEMP_DIR,
    json: bool = options.JSON,
    verbose: bool = options.VERBOSE,
    quiet: bool = options.QUIET,
) -> None:
    """Join grids of one type, voxel size and origin, as if built from all their points.

    \b
    vdbtool merge survey.nvdb today.nvdb -o grown.nvdb
    """
    from vdbtool.grid.layout import Codec
    from vdbtool.jobs.destination import Destination
    from vdbtool.jobs.merge import merge_files
    from vdbtool.jobs.resources import parse_limit
    from vdbtool.progress import WHOLE, Progress

    limit = parse_limit(memory_limit)
    console.check_binary_output(output, grids)
    destination = Destination(output, Codec[codec.upper()], checksum, temp_dir)
    with console.progress("merging", WHOLE, "%") as advance:
        report, seconds = merge_files(
            grids, destination, grid=grid, name=name, memory_limit=limit, progress=Progress(advance)
        )
    print_report(
        report, seconds, output, "cpu", json=json, summary=not is_stdout(output), verbose=verbose
    )
