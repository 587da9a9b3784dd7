"""``vdbtool probe``."""

import os
import re
from functools import partial
from typing import Annotated, Literal

import typer

from vdbtool.cli import options
from vdbtool.errors import UsageError, warn

#: A run of unknown length reads a grid of up to so many bytes whole, so that nothing done to its
#: file can harm a lookup that is under way.
_WORTH_COPYING = 1 << 28

SETTINGS = {"ignore_unknown_options": True}  # so that -1,2,3 is a coordinate


def command(
    path: options.GridPath,
    coordinates: Annotated[
        list[str] | None,
        typer.Argument(metavar="[I,J,K]...", help="With none, a line each from stdin."),
    ] = None,
    cloud: Annotated[
        str | None, typer.Option("--from", metavar="FILE", help="Probe a point file's positions.")
    ] = None,
    world: Annotated[
        bool, typer.Option("--world", help="Coordinates are world positions, not voxels.")
    ] = False,
    sample: Annotated[
        Literal["nearest", "linear"] | None,
        typer.Option(help="Allow fractions; linear interpolates 8 voxels."),
    ] = None,
    border: Annotated[
        Literal["background", "clamp", "active"],
        typer.Option(help="What linear sampling takes outside the data."),
    ] = "background",
    channels: Annotated[
        list[str] | None,
        typer.Option("--channel", metavar="NAME", help="Only this channel. Repeatable."),
    ] = None,
    points: Annotated[
        bool, typer.Option("--points", help="List each voxel's points, with their attributes.")
    ] = False,
    cache: Annotated[
        options.CacheMode, typer.Option(help="The levels that the accessor remembers.")
    ] = "all",
    summary: Annotated[
        bool, typer.Option("--summary", help="Print only where lookups ended, and cache hits.")
    ] = False,
    as_json: options.Json = False,
    no_header: Annotated[bool, typer.Option("--no-header", help="Leave out the header.")] = False,
    name: options.GridName = None,
    columns: options.Columns = None,
    device: options.Device = None,
    quiet: options.Quiet = False,
) -> None:
    """Look up or sample a grid: one answer for each coordinate, in order.

    \b
    vdbtool probe knot.nvdb 0,0,0 -12,40,7
    vdbtool probe knot.nvdb --world --from samples/knot.ply --summary
    """
    for argument in (path, *(coordinates or ())):
        if re.match(r"--|-[A-Za-z]+$", argument):
            raise UsageError(f"No such option: {argument}", "see --help")
    if coordinates and cloud:
        raise UsageError("give coordinates or --from, not both")
    if path == "-" and not coordinates and cloud in (None, "-"):
        raise UsageError(
            "the grid comes from stdin", "give coordinates as arguments or with --from"
        )
    if columns and not cloud:
        raise UsageError("--columns is for a point file", "name one with --from, or use --from -")
    if points and summary:
        raise UsageError("--summary prints no answers, so no points", "leave one of the two out")
    if border != "background" and sample != "linear":
        warn("--border changes nothing without --sample linear")

    from vdbtool.cli import answers, positions
    from vdbtool.formats.nvdb.reader import open_grids
    from vdbtool.kernels.device import select
    from vdbtool.query.probe import Prober

    with positions.opened(coordinates, cloud, columns, world) as source:
        is_small = os.path.isfile(path) and os.path.getsize(path) <= _WORTH_COPYING
        file = open_grids(path, mapped=bool(coordinates) or not is_small)
        grid, backend = file.one(name), select(device, small=not source.is_large)
        feed = partial(source.feed, check=file.check_unchanged)
        prober = Prober(
            grid, backend, world=world, sample=sample, border=border, channels=channels, cache=cache
        )
        if summary:
            answers.print_summary(prober, feed, as_json)
        else:
            listed = grid if points else None
            answers.print_answers(prober, feed, listed, as_json, header=not no_header)
