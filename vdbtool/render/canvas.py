"""The backdrop of a picture, and its file."""

import os
import re
from typing import NamedTuple

import numpy as np
from PIL import Image

from vdbtool.errors import UsageError, check_choice
from vdbtool.output import StrPath, open_output
from vdbtool.render.palettes import Rgb

MAX_PIXELS = 1 << 26


class Theme(NamedTuple):
    top: Rgb
    bottom: Rgb
    ink: Rgb
    opacity: int = 255


THEMES = {
    "dark": Theme((44, 50, 64), (17, 19, 26), (222, 226, 234)),
    "light": Theme((253, 253, 254), (224, 228, 235), (44, 50, 64)),
    "none": Theme((128, 134, 146), (128, 134, 146), (128, 134, 146), 0),
}


def find_theme(name: str) -> Theme:
    check_choice("background", name, THEMES)
    return THEMES[name]


def check_size(size: tuple[int, int], supersample: int = 1) -> None:
    if min(*size, supersample) < 1 or max(size) * supersample > 1 << 15:
        raise UsageError("a picture's sides must be from 1 to 32,768 pixels, with supersampling")
    if (pixels := size[0] * size[1] * supersample**2) > MAX_PIXELS:
        raise UsageError(f"{pixels:,} pixels are over the limit of {MAX_PIXELS:,}", "ask for fewer")


def backdrop(size: tuple[int, int], theme: Theme) -> Image.Image:
    column = np.linspace((*theme.top, theme.opacity), (*theme.bottom, theme.opacity), size[1])
    return Image.fromarray(np.rint(column[:, None]).astype(np.uint8).repeat(size[0], axis=1))


def check_png_name(path: StrPath) -> None:
    suffix = re.search(r"\.(\w+)$", os.fspath(path))
    if suffix and suffix[1].lower() != "png":
        raise UsageError(f"{path}: pictures are written as PNG", "end the name with .png")


def save_png(picture: Image.Image, path: StrPath) -> None:
    opaque = picture.getchannel("A").getextrema()[0] == 255
    with open_output(path) as file:
        (picture.convert("RGB") if opaque else picture).save(file, "PNG")
