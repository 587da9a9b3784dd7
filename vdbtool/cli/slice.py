"""``vdbtool slice``."""

import os
import shutil
import sys
from typing import Annotated

import typer

from vdbtool.cli import console, options, picture_options

_WIDEST_TEXT = 1000


def command(
    path: options.GridPath,
    axis: Annotated[str, options.choice("x|y|z", "The axis across the plane.")] = "z",
    at: Annotated[
        float | None,
        typer.Option(metavar="K", help="The plane's voxel index.  [default: the middle]"),
    ] = None,
    world: Annotated[bool, typer.Option("--world", help="--at is a world position.")] = False,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="OUT.png", help="A picture, and not text."),
    ] = None,
    color: picture_options.Color = "auto",
    colormap: picture_options.Colormap = None,
    limits: picture_options.Range = None,
    size: picture_options.Size = "1024x768",
    legend: picture_options.Legend = True,
    background: picture_options.Background = "dark",
    ansi: Annotated[
        bool | None,
        typer.Option("--ansi/--no-ansi", help="Colour the text.  [default: on a terminal]"),
    ] = None,
    grid: options.GridName = None,
    device: options.Device = None,
    quiet: options.Quiet = False,
) -> None:
    """Show one plane of a grid, in the terminal or as a picture.

    \b
    vdbtool make sphere --radius 60 --kind fog -o - | vdbtool slice - --color level
    """
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.output import check_output
    from vdbtool.render import blocks, canvas, slices

    chosen = slices.SliceOptions(
        axis, at, world, color, colormap, picture_options.parse_range(limits)
    )
    if output is None:
        if ansi is None:
            ansi = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        plane = slices.cut(read_grid(path, grid), chosen, _terminal_room(ansi), device)
        true_color = os.environ.get("COLORTERM") in ("truecolor", "24bit")
        lines = (
            blocks.colored_lines(plane, true_color, legend)
            if ansi
            else blocks.plain_lines(plane, legend)
        )
        sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
        return
    pixels, theme = picture_options.parse_size(size), canvas.find_theme(background)
    canvas.check_size(pixels)
    picture_options.check_png_name(output)
    console.refuse_terminal(output)
    check_output(output, [path])
    plane = slices.cut(read_grid(path, grid), chosen, slices.plane_room(pixels, legend), device)
    canvas.save_png(slices.draw_plane(plane, pixels, theme, legend), output)


def _terminal_room(ansi: bool) -> tuple[int, int]:
    """The cells that fit, with lines left for the legend and the prompt."""
    columns, lines = (min(n, _WIDEST_TEXT) for n in shutil.get_terminal_size((128, 68)))
    lines = max(lines - 4, 4)
    return (columns, 2 * lines) if ansi else (max(columns // 2, 1), lines)
