"""A plane as lines of text: coloured half blocks for a terminal, or plain letters for a pipe."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from vdbtool.render.palettes import Classes, Palette, Ramp
from vdbtool.render.slices import Plane
from vdbtool.wording import printable

_UPPER, _LOWER, _FULL = "\N{UPPER HALF BLOCK}", "\N{LOWER HALF BLOCK}", "\N{FULL BLOCK}"
_RESET = "\x1b[0m"
_SHADES = ".:-=+*#%@"
_MARKS = "#@%&xo*+=~;:-,'."  # from the densest
_BAR = 24  # characters
_CUBE_LEVELS = np.array([0, 95, 135, 175, 215, 255])  # of the 256-colour palette's 6 x 6 x 6 cube


def colored_lines(plane: Plane, true_color: bool, legend: bool = True) -> Iterator[str]:
    """Two rows of cells to a line, so that cells are square."""
    codes = np.where(plane.shown, _color_codes(plane.rgb, true_color), "")
    codes = np.pad(codes, ((0, len(codes) % 2), (0, 0)), constant_values="").tolist()
    for above, below in zip(codes[::2], codes[1::2], strict=True):
        runs = groupby(zip(above, below, strict=True))
        yield "".join(_half_blocks(*pair, len(list(run))) for pair, run in runs).rstrip()
    if legend:
        yield plane.caption
        swatches = _color_codes(_key_colors(plane.palette), true_color).tolist()
        yield from _key(plane.palette, [f"\x1b[38;{code}m{_FULL}{_RESET}" for code in swatches])


def plain_lines(plane: Plane, legend: bool = True) -> Iterator[str]:
    """Two characters to a cell, so that cells are square."""
    colors = _key_colors(plane.palette).astype(int)
    if isinstance(plane.palette, Classes):
        places = np.linspace(0, len(_MARKS) - 1, len(colors)).round().astype(int)
        marks = [_MARKS[place] for place in places[np.argsort(np.argsort(-colors @ (3, 6, 1)))]]
    else:
        marks = [_SHADES[n * len(_SHADES) // _BAR] for n in range(_BAR)]
    if plane.shown.any():
        nearest = np.square(plane.rgb[:, :, None] - colors).sum(axis=3).argmin(axis=2)
        for row in np.where(plane.shown, np.array(marks)[nearest], " ").repeat(2, axis=1):
            yield "".join(row).rstrip()
    if legend:
        yield plane.caption
        yield from _key(plane.palette, marks)


def _color_codes(rgb: np.ndarray, true_color: bool) -> np.ndarray:
    """What follows ``38;`` or ``48;`` in an escape sequence."""
    if true_color:
        red, green, blue = np.moveaxis(rgb, -1, 0).astype(str)
        return "2;" + red + ";" + green + ";" + blue
    levels = abs(rgb[..., None] - _CUBE_LEVELS).argmin(axis=-1)
    return "5;" + (16 + levels @ (36, 6, 1)).astype(str)


def _half_blocks(above: str, below: str, count: int) -> str:
    if above and below:
        return f"\x1b[38;{above};48;{below}m{_UPPER * count}{_RESET}"
    if above or below:
        return f"\x1b[38;{above or below}m{(_UPPER if above else _LOWER) * count}{_RESET}"
    return " " * count


def _key_colors(palette: Palette) -> np.ndarray:
    if isinstance(palette, Classes):
        return palette.colors[: len(_MARKS)]
    steps = np.linspace(0, 255, _BAR).round().astype(np.uint8)
    return palette.colors[steps] if isinstance(palette, Ramp) else steps[:, None].repeat(3, axis=1)


def _key(palette: Palette, marks: list[str]) -> Iterator[str]:
    if isinstance(palette, Ramp):
        bar = "".join(marks) + f" {palette.high:.6g}"
        bar = bar if palette.low < palette.high else marks[_BAR // 2]
        yield f"{printable(palette.title)}: {palette.low:.6g} {bar}"
    elif isinstance(palette, Classes):
        entries = [f"{mark * 2} {name}" for mark, name in zip(marks, palette.names, strict=False)]
        more = len(palette.values) - len(entries)
        rest = f"  and {more:,} more" if more > 0 else ""
        yield f"{printable(palette.title)}: {'  '.join(entries)}{rest}"
