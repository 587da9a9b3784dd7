"""``render``: a frame from the back end, finished on the host with outlines and a legend."""

import logging
import math

from PIL import Image, ImageFilter

from vdbtool.arrays import Array, to_host
from vdbtool.errors import warn
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.pixels import FAR, depth_of
from vdbtool.query.placement import backend_for
from vdbtool.render.canvas import backdrop, find_theme
from vdbtool.render.frame import Frame, RenderOptions
from vdbtool.render.legend import draw_legend
from vdbtool.render.outlines import draw_outlines
from vdbtool.render.scene import Scene
from vdbtool.threads import in_threads

log = logging.getLogger(__name__)

_RAY_BYTES = 96  # of device memory: a hit, its values and a few samples
_TENT = ImageFilter.Kernel((3, 3), (1, 2, 1, 2, 8, 2, 1, 2, 1))


def render(grid: GridBuffer, options: RenderOptions, device: str | None = None) -> Image.Image:
    """An RGBA picture, which is the same on every device."""
    rays = math.prod(options.size) * options.supersample**2
    backend = backend_for(grid, device, scratch=_RAY_BYTES * rays)
    theme = find_theme(options.background)
    picture = backdrop(options.size, theme)
    with backend.active():
        scene = Scene(grid, backend)
        if not len(scene.boxes):
            warn(f"{grid.source}: no voxel is active, so the picture is empty")
            return picture
        if scene.stray_count and options.eye is None:
            cause = f"{scene.stray_count:,} stray leaves or tiles are left out of the frame"
            warn(f"{grid.source}: {cause}")
        frame = Frame(scene.walk.grid, scene, options, backend)
        if frame.filled_spacing:
            cause = (
                f"filled the gaps between voxels that lie about {frame.filled_spacing:.2g} apart"
            )
            log.info("%s", f"{grid.source}: {cause}; `style='cubes'` shows the holes")
        hits = frame.march()
        if options.eye is not None:
            _warn_if_blind(grid, to_host(hits.depth))
        values = frame.look_up(hits)
        palette = frame.fit_palette(hits, values)
        samples = frame.surface.mend(frame.paint(hits, values))
        pixels = to_host(frame.surface.light(samples))
        if options.nodes:
            depth = depth_of(to_host(samples))
            draw_outlines(pixels, depth, scene.walk, frame.camera, options.supersample)
    layer = _antialiased(Image.fromarray(pixels), options.supersample)
    picture.alpha_composite(layer.crop((0, 0, picture.width - frame.margin, layer.height)))
    if options.legend:
        draw_legend(picture, palette, theme.ink)
    return picture


def _warn_if_blind(grid: GridBuffer, depth: Array) -> None:
    if depth.min() >= FAR:
        warn(f"{grid.source}: nothing is in view from this `eye=`, so the picture is empty")
    elif not depth.any():
        cause = "the eye is in an active voxel, which fills the picture"
        warn(f"{grid.source}: {cause}; move `eye=`, or leave voxels out with `where=`")


def _antialiased(layer: Image.Image, supersample: int) -> Image.Image:
    """The mean of each pixel's rays; or with one ray to a pixel, a slight blur."""
    if supersample > 1:
        return layer.reduce(supersample)
    layer = layer.convert("RGBa")
    bands = in_threads(lambda band: band.filter(_TENT), layer.split())
    return Image.merge("RGBa", bands).convert("RGBA")
