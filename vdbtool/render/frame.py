"""One frame on one back end: march, look up, paint, shade."""

import math
from dataclasses import dataclass

import numpy as np

from vdbtool.arrays import Array, ceil_div, to_host
from vdbtool.errors import UsageError, check_choice
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import is_level_set
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.pixels import FAR, MARCH_SPAN, Hits, Swatches
from vdbtool.render import camera as cameras
from vdbtool.render import canvas, coloring, palettes, perspective
from vdbtool.render.legend import legend_width
from vdbtool.render.palettes import Palette
from vdbtool.render.perspective import AnyCamera, Pinhole, Point
from vdbtool.render.scene import Scene
from vdbtool.render.surface import Finish, Surface

STYLES = ("auto", "smooth", "cubes")

# In pixels of the finished picture.
_DOT = 0.75  # rays slip between voxels that are smaller
_CUBE, _SPARSE_CUBE = 3, 6  # voxels that are larger look best as cubes
_WIDEST_FILTER = 14

_FOCUS_RAYS = 96  # across a picture in perspective, to find how far away it mostly is
_WATERTIGHT = 1.15  # voxels: the widest spacing at which a surface has no holes to speak of
_FEWEST_FOR_SURFACE = 4000  # voxels
_SPECKS = 2000  # fewer leaves than this are enlarged, if their voxels are too small to be seen


@dataclass(frozen=True)
class RenderOptions:
    """The options of ``vdbtool render``, which docs/pictures.md describes."""

    size: tuple[int, int] = (1280, 720)
    view: cameras.Direction | None = None
    up: str | None = None
    zoom: float = 1
    color: str = "auto"
    colormap: str | None = None
    limits: tuple[float, float] | None = None
    style: str = "auto"
    nodes: bool = False
    legend: bool = True
    background: str = "dark"
    supersample: int = 1
    perspective: bool = False
    eye: Point | None = None
    look_at: Point | None = None
    fov: float | None = None

    def __post_init__(self) -> None:
        canvas.check_size(self.size, self.supersample)
        canvas.find_theme(self.background)
        cameras.orient(self.view, self.up or "y")
        perspective.check(self.eye, self.look_at, self.view, self.fov)
        palettes.check_colormap(self.colormap, self.limits)
        check_choice("style", self.style, STYLES)
        if not 0.01 <= self.zoom <= 1000:
            raise UsageError(f"the zoom must be from 0.01 to 1000, not {self.zoom:g}")


class Frame:
    """A view of a scene that is not empty. Use it while ``backend`` is active."""

    def __init__(
        self, grid: GridBuffer, scene: Scene, options: RenderOptions, backend: Backend
    ) -> None:
        self._grid = grid.moved(backend.asarray)
        self._options, self._backend = options, backend
        self._box = scene.box if options.eye is None else scene.box_with_strays()
        transform = cameras.usable_transform(grid)
        up = options.up or cameras.guess_up(transform.world_box(*scene.box), "crs" in grid.notes)
        self.coloring = coloring.choose(self._grid, backend, options.color, "height", up)
        #: The pixels at the right that are the legend's.
        self.margin = legend_width(options.size) * (options.legend and bool(self.coloring.colormap))
        width, height, margin = (n * options.supersample for n in (*options.size, self.margin))
        self.camera: AnyCamera
        if options.perspective or options.eye is not None or options.fov is not None:
            gap = self.margin // 10 * options.supersample  # or the view would touch the legend
            self.camera = self._pinhole(scene, transform, up, size=(width - margin - gap, height))
            marchable = True  # a pixel widens with depth, as float32's steps do
        else:
            axes = cameras.orient(options.view, up)
            self.camera = cameras.frame(
                scene, transform, axes, up, size=(width, height), margin=margin, zoom=options.zoom
            )
            marchable = np.ptp(self._box.astype(np.int64), axis=0).max() < MARCH_SPAN
        self._rays, self._dots = self.camera.rays() if marchable else None, None
        largest_dot = math.inf if not marchable else 0 if is_level_set(grid) else _DOT
        if largest_dot and (projection := self.camera.projection(largest_dot)) is not None:
            voxels = scene.first_voxels() if marchable else scene.landmarks()
            self._dots = backend.scene.make_dots(backend.asarray(voxels), projection)
        #: How many voxels apart the voxels lie, if the picture fills the gaps between them.
        self.filled_spacing: float | None = None
        self.surface = Surface(backend, self.camera, self._finish(scene))

    def march(self) -> Hits:
        if self._rays is None:
            shape = self.camera.height, self.camera.width
            nothing = np.full(shape, FAR), np.zeros((*shape, 3), np.int32)
            hits = Hits(*map(self._backend.asarray, nothing))
        else:
            hits = self._cast(self._rays)
        if self._dots:
            self._backend.paint.draw_dots(self._dots, hits)
        return hits

    def look_up(self, hits: Hits) -> Array:
        """A row of values for each pixel."""
        return self.coloring.values(hits.ijk.reshape(-1, 3))

    def fit_palette(self, hits: Hits, values: Array) -> Palette:
        """Fit, on the host, the palette that ``paint`` will use to the values that are seen."""
        seen = to_host(values)[to_host(hits.depth).ravel() < FAR]
        palette = self.coloring.palette(seen, self._options.colormap, self._options.limits)
        self._swatches = Swatches(*map(self._backend.asarray, palette.swatches()))
        return palette

    def paint(self, hits: Hits, values: Array) -> Array:
        return self._backend.paint.paint(values, self.coloring.measure, self._swatches, hits.depth)

    def _cast(self, rays: np.ndarray) -> Hits:
        return self._backend.march.march(self._grid, self._box, rays, is_level_set(self._grid))

    def _pinhole(
        self, scene: Scene, transform: Transform, up: str, size: tuple[int, int]
    ) -> Pinhole:
        """The perspective camera, focused on what a few of its rays hit."""
        options = self._options
        focal = perspective.focal_length(size, options.fov)
        if options.eye is None:
            axes = cameras.orient(options.view, up)
            eye = perspective.framing_eye(scene, transform, axes, np.divide(size, 2 * focal))
        else:
            eye = perspective.eye_in_voxels(options.eye, transform)
            view = options.view or perspective.view_from(
                options.eye, options.look_at, scene.box, transform, up
            )
            axes = cameras.orient(view, up)
        camera = perspective.place(eye, axes, up, self._box, transform, size, focal * options.zoom)
        depth = to_host(self._cast(camera.rays(stride=ceil_div(max(size), _FOCUS_RAYS))).depth)
        return camera.focused(depth[(depth > 0) & (depth < FAR)])

    def _finish(self, scene: Scene) -> Finish:
        scale, style = self._options.supersample, self._options.style
        voxel, widest = self.camera.voxel_pixels, _WIDEST_FILTER * scale
        if is_level_set(self._grid):
            return Finish(smooth=round(min(voxel / 2, widest)))
        if (voxel < scale or self._rays is None) and len(scene.boxes) < _SPECKS:
            return Finish(grow=2 * scale)
        gap = scene.spacing() * voxel
        has_holes = gap > _WATERTIGHT * voxel
        large = voxel > (_SPARSE_CUBE if has_holes else _CUBE) * scale
        scattered = gap > 2 * widest or (has_holes and scene.voxel_count < _FEWEST_FOR_SURFACE)
        if style == "cubes" or (style == "auto" and (large or scattered)):
            return Finish()
        self.filled_spacing = gap / voxel if has_holes else None
        close, smooth = 1.5 * gap if has_holes else gap / 2, max(1.5 * gap, 2)
        return Finish(close=round(min(close, widest)), smooth=round(min(smooth, widest)))
