"""A raster as a picture: a pixel for each cell, clear where the cell is empty."""

import numpy as np
from PIL import Image

from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import named_arrays, value_name
from vdbtool.kernels.device import CPU
from vdbtool.kernels.pixels import SAMPLE, Measure, Reading
from vdbtool.render import coloring
from vdbtool.render.palettes import CLASSES
from vdbtool.threads import blocks

_PIXELS = 1 << 20  # painted at a time


def draw_raster(
    bands: np.ndarray,
    how: coloring.Coloring,
    colormap: str | None,
    limits: tuple[float, float] | None,
) -> Image.Image:
    """An RGBA picture of (bands, rows, columns) values."""
    cells = bands.reshape(len(bands), -1).T
    filled = ~np.isnan(cells).any(axis=1)
    swatches = how.palette(cells[filled], colormap, limits).swatches()
    pixels = np.zeros((len(cells), 4), np.uint8)
    for block in blocks(len(cells), _PIXELS):
        depth = np.zeros(len(cells[block]), np.float32)
        samples = CPU.paint.paint(cells[block], how.measure, swatches, depth)
        pixels[block, :3] = samples.view(SAMPLE)["rgb"][:, :3]
    pixels[:, 3] = 255
    pixels[~filled] = 0
    return Image.fromarray(pixels.reshape(*bands.shape[1:], 4))


def raster_coloring(
    grid: GridBuffer, channel: str | None, reduce: str, bands: int
) -> coloring.Coloring:
    """The colours that ``render`` gives a channel, if the reduction keeps its meaning."""
    is_total = reduce in ("sum", "count")
    if channel and channel in (*named_arrays(grid), value_name(grid), "value") and not is_total:
        usual = coloring.choose(grid, CPU, channel, channel)
        if not (reduce == "mean" and usual.colormap == CLASSES):
            return usual
    measure = Measure(Reading.LENGTH) if bands > 1 else Measure()
    colormap = "viridis" if channel or is_total else "spectrum"
    return coloring.Coloring(channel or "height", lambda ijk: ijk, colormap, measure)
