"""``vdbtool probe``."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Literal

from vdbtool.cli import options, questions
from vdbtool.cli.options import argument, flag, option
from vdbtool.errors import UsageError, warn
from vdbtool.output import is_stdout

if TYPE_CHECKING:
    from vdbtool.grid.buffer import GridBuffer

_WORTH_A_GPU = 5_000_000  # points: NumPy answers fewer in the time that CUDA takes to start

Border = Literal["background", "clamp", "active"]
SETTINGS = questions.SETTINGS


def command(
    path: str = options.GRID,
    coordinates: list[str] | None = argument("[I,J,K]...", "With none, a line each from stdin."),
    cloud: str | None = option("--from FILE", "Probe a point file's positions."),
    output: str | None = questions.OUTPUT,
    format: str | None = questions.FORMAT,
    scale: float | None = questions.SCALE,
    world: bool = flag("--world", "Coordinates are world positions, not voxels."),
    sample: Literal["nearest", "linear"] | None = option("--sample", "Allow fractional positions."),
    border: Border = option("--border", "What linear takes outside the data.", "background"),
    channels: list[str] | None = questions.CHANNELS,
    points: bool = flag("--points", "List each voxel's points, with their attributes."),
    cache: options.CacheMode = option("--cache", "The levels that the accessor remembers.", "all"),
    summary: bool = flag("--summary", "Print only where lookups ended, and cache hits."),
    as_json: bool = options.JSON,
    no_header: bool = questions.NO_HEADER,
    name: str | None = options.GRID_NAME,
    columns: str | None = options.COLUMNS,
    text_encoding: str | None = options.TEXT_ENCODING,
    no_comments: bool = options.NO_COMMENTS,
    temp_dir: str | None = questions.TEMP_DIR,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Look up or sample a grid: one answer for each coordinate, in order.

    \b
    vdbtool probe knot.nvdb 0,0,0 -12,40,7
    vdbtool probe knot.nvdb --world --from samples/knot.ply --summary
    vdbtool probe knot.nvdb --world --from samples/knot.ply -o answered.ply
    """
    asked = questions.Request(
        grid=path,
        typed=coordinates,
        file=cloud,
        output=output,
        format=format,
        scale=scale,
        temp_dir=temp_dir,
        columns=columns,
        text_encoding=text_encoding,
        no_comments=no_comments,
    )
    asked.check("coordinates")
    if output is not None and (points or no_header):
        raise UsageError("--points and --no-header are for printed answers", "leave out -o")
    if points and summary:
        raise UsageError("--summary prints no answers, so no points", "leave one of the two out")
    if border != "background" and sample != "linear":
        warn("--border changes nothing without --sample linear")

    from vdbtool.cli import answers, positions
    from vdbtool.kernels.device import select
    from vdbtool.query.probe import Prober, batch_rows
    from vdbtool.query.tally import Tally

    reading = asked.reading()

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

    if output is not None:
        from vdbtool.formats.clouds.opening import open_cloud
        from vdbtool.jobs.probe import CloudProbe

        file = asked.open_grids()
        probe = CloudProbe(partial(prober_for, file.one(name)), tallied=summary or as_json)
        asked.write(file, open_cloud, probe.inquiry)
        if tally := probe.tally:
            answers.print_summary(tally, as_json, sys.stderr if is_stdout(output) else sys.stdout)
        return
    with positions.opened(coordinates, cloud, reading, world) as source:
        file = asked.open_grids()
        prober = prober_for(grid := file.one(name), source.declared)
        size = batch_rows(channel.dtype for channel in prober.channels)
        each_batch = partial(source.each_batch, size=size, check=file.check_unchanged)
        if summary:
            each_batch((tally := Tally(prober)).add)
            answers.print_summary(tally, as_json)
        else:
            listed = grid if points else None
            answers.print_answers(prober, each_batch, listed, as_json, header=not no_header)
