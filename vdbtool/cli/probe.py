"""``vdbtool probe``."""

import os
import re
from functools import partial
from typing import Literal

from vdbtool.cli import options
from vdbtool.cli.options import argument, flag, option
from vdbtool.errors import UsageError, warn

#: A run of unknown length reads a grid of up to so many bytes whole, so that nothing done to its
#: file can harm a lookup that is under way.
_WORTH_COPYING = 1 << 28

Border = Literal["background", "clamp", "active"]
SETTINGS = {"ignore_unknown_options": True}  # so that -1,2,3 is a coordinate


def command(
    path: str = options.GRID,
    coordinates: list[str] | None = argument("[I,J,K]...", "With none, a line each from stdin."),
    cloud: str | None = option("--from FILE", "Probe a point file's positions."),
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
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Look up or sample a grid: one answer for each coordinate, in order.

    \b
    vdbtool probe knot.nvdb 0,0,0 -12,40,7
    vdbtool probe knot.nvdb --world --from samples/knot.ply --summary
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
    if points and summary:
        raise UsageError("--summary prints no answers, so no points", "leave one of the two out")
    if border != "background" and sample != "linear":
        warn("--border changes nothing without --sample linear")

    from vdbtool.cli import answers, positions
    from vdbtool.formats.clouds.options import read_options
    from vdbtool.formats.nvdb.reader import open_grids
    from vdbtool.kernels.device import select
    from vdbtool.query.probe import Prober

    reading = read_options(columns, text_encoding, no_comments)
    with positions.opened(coordinates, cloud, reading, world) as source:
        is_small = os.path.isfile(path) and os.path.getsize(path) <= _WORTH_COPYING
        file = open_grids(path, mapped=bool(coordinates) or not is_small)
        grid, backend = file.one(name), select(device, small=not source.is_large)
        each_batch = partial(source.each_batch, check=file.check_unchanged)
        prober = Prober(
            grid, backend, world=world, sample=sample, border=border, channels=channels, cache=cache
        )
        if summary:
            answers.print_summary(prober, each_batch, as_json)
        else:
            listed = grid if points else None
            answers.print_answers(prober, each_batch, listed, as_json, header=not no_header)
