"""The legend at a picture's right: a colour bar with round ticks, or a swatch for each class."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vdbtool.render.palettes import Classes, Palette, Ramp, Rgb
from vdbtool.wording import printable

_SMALLEST_PICTURE = (320, 200)  # below it there is no room for a legend
_WIDTH, _BAR_HEIGHT, _ROW = 12, 20, 1.7  # in ems
_MOST_CLASSES = 16
_FINER = 4


def legend_width(size: tuple[int, int]) -> int:
    return 0 if np.less(size, _SMALLEST_PICTURE).any() else round(_WIDTH * _em(size))


def draw_legend(picture: Image.Image, palette: Palette, ink: Rgb) -> None:
    if not legend_width(picture.size):
        return
    if isinstance(palette, Ramp):
        _draw_bar(_Pen(picture, ink), palette)
    elif isinstance(palette, Classes):
        _draw_swatches(_Pen(picture, ink), palette)


def draw_caption(picture: Image.Image, text: str, ink: Rgb) -> None:
    """A line at the foot of the picture, in the middle of what the legend leaves."""
    if margin := legend_width(picture.size):
        mask = _lettering(text, 0.9 * _em(picture.size))
        left = max(0, (picture.width - margin - mask.width) // 2)
        picture.paste(ink, (left, round(picture.height * 0.97 - mask.height / 2)), mask)


def ticks(ramp: Ramp) -> list[tuple[float, str]]:
    """Three to seven round values within the ramp, with as many digits as tell them apart."""
    rough = ramp.high / 6 - ramp.low / 6
    if rough < max(1e-300, abs(ramp.high) * 1e-14):
        return [(ramp.low, f"{ramp.low:.6g}")]
    decade = 10.0 ** math.floor(math.log10(rough))
    factors = (1, 2, 5, 10) if ramp.whole and decade < 10 else (1, 2, 2.5, 5, 10)
    step = next(decade * factor for factor in factors if decade * factor >= rough)
    step = max(step, 1) if ramp.whole and rough * 6 >= 1 else step
    values = [n * step for n in range(math.ceil(ramp.low / step), math.floor(ramp.high / step) + 1)]
    digits, exponent = f"{step:.1e}".split("e")
    last = int(exponent) - (digits == "2.5")
    decimals, largest = max(0, -last), max(-ramp.low, ramp.high)
    significant = math.floor(math.log10(largest)) - last + 1
    plain = decimals <= 6 and largest < 1e9
    return [(v, f"{v:,.{decimals}f}" if plain else f"{v:.{max(significant, 1)}g}") for v in values]


def _em(size: tuple[int, int]) -> float:
    return max(9, min(size[0] / 72, size[1] / 42))


def _lettering(text: str, em: float) -> Image.Image:
    """A mask of one line. It is drawn large, because small letters are spaced in whole pixels."""
    font = ImageFont.load_default(em * _FINER)
    mask = Image.new("L", (math.ceil(font.getlength(text)) + _FINER, math.ceil(2 * em * _FINER)))
    ImageDraw.Draw(mask).text((0, mask.height / 2), text, 255, font, anchor="lm")
    return mask.reduce(_FINER)


class _Pen:
    """Draws in ems, from the middle of the legend's left edge."""

    def __init__(self, picture: Image.Image, ink: Rgb) -> None:
        self.picture, self.ink, self.em = picture, ink, _em(picture.size)
        self._draw = ImageDraw.Draw(picture)

    @property
    def room(self) -> float:
        """The height below the title."""
        return self.picture.height / self.em - 7

    def at(self, x: float, y: float) -> tuple[int, int]:
        left = self.picture.width - legend_width(self.picture.size)
        return round(left + x * self.em), round(self.picture.height / 2 + y * self.em)

    def write(self, x: float, y: float, text: str) -> None:
        text, (left, middle) = printable(text[:40])[:40], self.at(x, y)
        while (mask := _lettering(text, self.em)).width > (_WIDTH - 0.3 - x) * self.em:
            text = text[:-5] + "..."
        self.picture.paste(self.ink, (left, middle - mask.height // 2), mask)

    def fill(self, top: float, bottom: float, colors: np.ndarray) -> None:
        """A rounded bar, one em wide, of ``colors`` from top to bottom."""
        (left, upper), (_, lower) = self.at(0, top), self.at(0, bottom)
        size = round(self.em), lower - upper
        mask = Image.new("L", (_FINER * size[0], _FINER * size[1]))
        box = 0, 0, mask.width - 1, mask.height - 1
        ImageDraw.Draw(mask).rounded_rectangle(box, self.em, 255)
        bar = Image.fromarray(np.ascontiguousarray(colors[:, None])).resize(size)
        self.picture.paste(bar, (left, upper), mask.reduce(_FINER))

    def tick(self, y: float) -> None:
        self._draw.line([self.at(1.15, y), self.at(1.45, y)], self.ink, max(1, round(self.em / 16)))


def _draw_bar(pen: _Pen, ramp: Ramp) -> None:
    span = ramp.high / 2 - ramp.low / 2
    half = min(_BAR_HEIGHT, pen.room) / 2 if span else 0.5
    pen.write(0, -half - 1.6, ramp.title)
    pen.fill(-half, half, ramp.colors[::-1])
    for value, text in ticks(ramp):
        y = half * (1 - 2 * ((value / 2 - ramp.low / 2) / span)) if span else 0
        pen.tick(y)
        pen.write(1.8, y, text)


def _draw_swatches(pen: _Pen, classes: Classes) -> None:
    count, room = len(classes.values), min(_MOST_CLASSES, int(pen.room / _ROW))
    shown = count if count <= room else room - 1
    top = -(min(count, room) - 1) * _ROW / 2
    pen.write(0, top - 2, classes.title)
    for row in range(shown):
        y = top + row * _ROW
        pen.fill(y - 0.5, y + 0.5, classes.colors[row : row + 1])
        pen.write(1.6, y, classes.names[row])
    if shown < count:
        pen.write(1.6, top + shown * _ROW, f"{count - shown:,} more")
