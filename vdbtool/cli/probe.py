"""``vdbtool probe``."""

import os
import re
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from vdbtool.cli import console, options
from vdbtool.cli.options import argument, flag, option
from vdbtool.errors import UsageError, warn
from vdbtool.output import check_output, is_stdout

if TYPE_CHECKING:
    from vdbtool.grid.buffer import GridBuffer

#: A run of unknown length reads a grid of up to so many bytes whole, so that nothing done to its
#: file can harm a lookup that is under way.
_WORTH_COPYING = 1 << 28
_WORTH_A_GPU = 5_000_000  # points: NumPy answers fewer in the time that CUDA takes to start

Border = Literal["background", "clamp", "active"]
SETTINGS = {"ignore_unknown_options": True}  # so that -1,2,3 is a coordinate


def command(
    path: str = options.GRID,
    coordinates: list[str] | None = argument("[I,J,K]...", "With none, a line each from stdin."),
    cloud: str | None = option("--from FILE", "Probe a point file's positions."),
    output: str | None = option("-o --output OUT", "Write that file again, with the answers."),
    format: str | None = option("--format ply|csv|npz|las|laz", "OUT's, if not its ending."),
    scale: float | None = option("--scale STEP", "The step of OUT's LAS coordinates."),
    world: bool = flag("--world", "Coordinates are world positions, not voxels."),
    sample: Literal["nearest", "linear"] | None = option("--sample", "Allow fractional positions."),
    border: Border = option("--border", "What linear takes outside the data.", "background"),
    channels: list[str] | None = option("--channel NAME", "Only this channel. Repeatable."),
    points: bool = flag("--points", "List each voxel's points, with their attributes."),
    cache: options.CacheMode = option("--cache", "The levels that the accessor remembers.", "all"),
    summary: bool = flag("--summary", "Print only where lookups ended, and cache hits."),
    as_json: bool = options.JSON,
    no_header: bool = flag("--no-header", "Leave out the header."),
    name: str | None = options.GRID_NAME,
    columns: str | None = options.COLUMNS,
    text_encoding: str | None = options.TEXT_ENCODING,
    no_comments: bool = options.NO_COMMENTS,
    temp_dir: str | None = option("--temp-dir FOLDER", "Where rows wait.  [default: beside OUT]"),
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Look up or sample a grid: one answer for each coordinate, in order.

    \b
    vdbtool probe knot.nvdb 0,0,0 -12,40,7
    vdbtool probe knot.nvdb --world --from samples/knot.ply --summary
    vdbtool probe knot.nvdb --world --from samples/knot.ply -o answered.ply
    """
    for word in (path, *(coordinates or ())):
        if re.match(r"--|-[A-Za-z]+$", word):
            raise UsageError(f"No such option: {word}", "see --help")
    if coordinates and cloud:
        raise UsageError("give coordinates or --from, not both")
    if path == "-" and not coordinates and cloud in (None, "-"):
        raise UsageError("the grid comes from stdin", "give coordinates as arguments, or --from")
    if columns and not cloud:
        raise UsageError("--columns is for a point file", "name one with --from, or use --from -")
    if output is None and (format or scale is not None or temp_dir):
        raise UsageError("--format, --scale and --temp-dir are for a file", "name one with -o")
    if output is not None and not cloud:
        raise UsageError("-o writes a point file again", "name it with --from, or use --from -")
    if output is not None and (points or no_header):
        raise UsageError("--points and --no-header are for printed answers", "leave out -o")
    if points and summary:
        raise UsageError("--summary prints no answers, so no points", "leave one of the two out")
    if border != "background" and sample != "linear":
        warn("--border changes nothing without --sample linear")

    from vdbtool.cli import answers, positions
    from vdbtool.formats.clouds.options import read_options
    from vdbtool.formats.nvdb.reader import open_grids
    from vdbtool.kernels.device import select
    from vdbtool.query.probe import Prober, batch_rows
    from vdbtool.query.tally import Tally

    reading = replace(read_options(columns, text_encoding, no_comments), warns_of_doubtful=False)
    is_small = os.path.isfile(path) and os.path.getsize(path) <= _WORTH_COPYING
    open_file = partial(open_grids, path, mapped=bool(coordinates) or not is_small)

    def prober_for(grid: "GridBuffer", count: int | None) -> Prober:
        return Prober(
            grid,
            select(device, small=(count or 0) < _WORTH_A_GPU),
            world=world,
            sample=sample,
            border=border,
            channels=channels,
            cache=cache,
            excused="none" if output is None else "unreachable",
        )

    if output is not None and cloud:
        from vdbtool.jobs.probe import ProbeJob, answers_format

        chosen = answers_format(output, format, scale)
        check = check_output if chosen.format == "csv" else console.check_binary_output
        check(output, [path, cloud])
        file = open_file()
        job = ProbeJob(
            cloud,
            reading,
            partial(prober_for, file.one(name)),
            chosen,
            check_grid=file.check_unchanged,
            temp_dir=temp_dir,
            tallied=summary or as_json,
        )
        if tally := job.write(output, partial(console.progress, unit=" rows")):
            answers.print_summary(tally, as_json, sys.stderr if is_stdout(output) else sys.stdout)
        return
    with positions.opened(coordinates, cloud, reading, world) as source:
        file = open_file()
        prober = prober_for(grid := file.one(name), source.declared)
        size = batch_rows(channel.dtype for channel in prober.channels)
        each_batch = partial(source.each_batch, size=size, check=file.check_unchanged)
        if summary:
            each_batch((tally := Tally(prober)).add)
            answers.print_summary(tally, as_json)
        else:
            listed = grid if points else None
            answers.print_answers(prober, each_batch, listed, as_json, header=not no_header)
