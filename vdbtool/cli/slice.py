"""``vdbtool slice``."""

import os
import shutil
import sys
from functools import partial

from vdbtool.cli import console, options, picture_options
from vdbtool.cli.options import flag, option

_WIDEST_TEXT = 1000


def command(
    path: str = options.GRID,
    axis: str = option("--axis x|y|z", "The axis across the plane.", "z"),
    at: float | None = option("--at K", "The plane's voxel index.  [default: the middle]"),
    world: bool = flag("--world", "--at is a world position."),
    output: str | None = option("-o --output OUT.png", "A picture, and not text."),
    color: str = picture_options.COLOR,
    colormap: str | None = picture_options.COLORMAP,
    limits: str | None = picture_options.RANGE,
    size: str = picture_options.SIZE("1024x768"),
    legend: bool = picture_options.LEGEND,
    background: str = picture_options.BACKGROUND,
    ansi: bool | None = option("--ansi/--no-ansi", "Colour the text.  [default: on a terminal]"),
    grid: str | None = options.GRID_NAME,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    """Show one plane of a grid, in the terminal or as a picture.

    \b
    vdbtool make sphere --radius 60 --kind fog -o - | vdbtool slice - --color level
    """
    from vdbtool.formats.nvdb.reader import read_grid
    from vdbtool.render import blocks, canvas, slices

    ends = picture_options.parse_range(limits)
    chosen = slices.SliceOptions(axis, at, world, color=color, colormap=colormap, limits=ends)
    if output is None:
        if ansi is None:
            ansi = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        plane = slices.cut(read_grid(path, grid), chosen, _terminal_room(ansi), device)
        true_color = os.environ.get("COLORTERM") in ("truecolor", "24bit")
        draw = partial(blocks.colored_lines, true_color=true_color) if ansi else blocks.plain_lines
        lines = draw(plane, legend=legend)
        sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
        return
    pixels, theme = picture_options.parse_size(size), canvas.find_theme(background)
    canvas.check_size(pixels)
    canvas.check_png_name(output)
    console.check_binary_output(output, [path])
    plane = slices.cut(read_grid(path, grid), chosen, slices.plane_room(pixels, legend), device)
    canvas.save_png(slices.draw_plane(plane, pixels, theme, legend), output)


def _terminal_room(ansi: bool) -> tuple[int, int]:
    """The cells that fit, with lines left for the legend and the prompt."""
    columns, lines = (min(n, _WIDEST_TEXT) for n in shutil.get_terminal_size((128, 68)))
    lines = max(lines - 4, 4)
    return (columns, 2 * lines) if ansi else (max(columns // 2, 1), lines)
