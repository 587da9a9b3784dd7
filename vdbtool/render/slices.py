"""One plane of a grid, in index space: its cells' colours, and a picture of them."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from PIL import Image

from vdbtool.arrays import to_host
from vdbtool.errors import UsageError, VdbtoolError, check_choice, warn
from vdbtool.grid.access import Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import is_level_set, named_arrays
from vdbtool.grid.layout import INDEX_TYPES, INT32_MAX, INT32_MIN, LEAF
from vdbtool.grid.transform import nearest_voxel
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU, select
from vdbtool.kernels.pixels import SAMPLE
from vdbtool.kernels.walk import Walk
from vdbtool.render import coloring, palettes
from vdbtool.render.canvas import Theme, backdrop
from vdbtool.render.legend import draw_caption, draw_legend, legend_width
from vdbtool.render.palettes import Palette
from vdbtool.render.scene import Scene

_ACROSS_AND_UP = {"x": (1, 2), "y": (0, 2), "z": (0, 1)}
_NODE_SPANS = np.array([max(depth.span, LEAF.span) for depth in Depth])
_SMALLEST_OUTLINE = 6  # pixels
_FILL = 0.88
_THINNEST = 1e-6  # the shorter edge of a voxel, as a share of the longer


@dataclass(frozen=True)
class SliceOptions:
    """The options of ``vdbtool slice``, which docs/pictures.md describes."""

    axis: str = "z"
    at: float | None = None
    world: bool = False
    color: str = "auto"
    colormap: str | None = None
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        palettes.check_colormap(self.colormap, self.limits)
        check_choice("axis", self.axis, _ACROSS_AND_UP)
        if self.at is not None and not (self.world or float(self.at).is_integer()):
            raise UsageError(f"`at=` {self.at:g} is no voxel index", "or add `world=True`")


@dataclass(frozen=True)
class Plane:
    """Rows run from the top. A cell is one voxel, or stands for a block of them."""

    caption: str
    across: np.ndarray  #: each column's least voxel
    up: np.ndarray  #: each row's
    cell_size: np.ndarray  #: across and up, in the world, as shares of the longer
    rgb: np.ndarray  #: (rows, columns, 3)
    shown: np.ndarray  #: the cells that have a colour
    node_span: np.ndarray | None  #: of the leaf or the tile at each cell, if they are outlined
    palette: Palette


def cut(
    grid: GridBuffer, options: SliceOptions, room: tuple[int, int], device: str | None = None
) -> Plane:
    """The plane, in at most ``room`` columns and rows."""
    backend, scene = select(device, like=grid.data, small=True), Scene(grid)
    box = scene.box.astype(np.int64) if len(scene.boxes) else np.zeros((2, 3), np.int64)
    at, axes = _position(grid, options, box), _ACROSS_AND_UP[options.axis]
    low, high = box[0, axes] & -LEAF.span, box[1, axes] | LEAF.span - 1
    edges = _proportions(grid, axes)
    step = (((high - low) * edges / room).max() / edges).astype(np.int64) + 1
    across, up = map(np.arange, low, high + 1, step)
    ijk = np.full((len(up), len(across), 3), at, np.int32)
    ijk[..., axes[0]], ijk[..., axes[1]] = across, up[:, None]
    if step.max() > 1:
        voxels = _active_in_plane(scene.walk, "xyz".index(options.axis), at)
        voxels = voxels[((voxels[:, axes] >= low) & (voxels[:, axes] <= high)).all(axis=1)]
        column, row = ((voxels[:, axes] - low) // step).T
        ijk[row, column] = voxels
    ranges = (f"{'xyz'[n]} {a:,} to {b:,}" for n, a, b in zip(axes, low, high, strict=True))
    caption = f"{options.axis} = {at:,};  {',  '.join(ranges)}"
    if step.max() > 1:
        caption += f";  {' by '.join(f'{n:,}' for n in dict.fromkeys(step))} voxels to a cell"
    cell_size = step * edges / (step * edges).max()
    with backend.active():
        local = grid.moved(backend.asarray)
        painted = _paint(local, backend, ijk[::-1], options)
    return Plane(caption, across, up[::-1], cell_size, *painted)


def _proportions(grid: GridBuffer, axes: tuple[int, int]) -> np.ndarray:
    """A voxel's edges on two axes, as shares of the longer. Ones, if they cannot be drawn so."""
    edges = grid.transform.voxel_size[list(axes)]
    with np.errstate(all="ignore"):
        shares = np.round(edges / edges.max(), 12)  # a rotation leaves equal edges slightly unequal
    return shares if shares.min() > _THINNEST else np.ones(2)


def _position(grid: GridBuffer, options: SliceOptions, box: np.ndarray) -> int:
    axis, transform = "xyz".index(options.axis), grid.transform
    if options.at is None:
        return int(box[:, axis].sum() + 1) // 2
    at = options.at
    if options.world:
        if not transform.axis_aligned:
            raise VdbtoolError(f"{grid.source}: the grid is rotated", "give `at=` as a voxel index")
        with np.errstate(all="ignore"):
            at = nearest_voxel(transform.to_index(np.full((1, 3), at)))[0, axis]
    if not INT32_MIN <= at <= INT32_MAX:
        raise UsageError(f"`at=` {options.at:g} is outside the voxels that a grid can have")
    if not box[0, axis] <= at <= box[1, axis]:
        warn(f"{options.axis} = {at:.0f} misses the voxels at {box[0, axis]} to {box[1, axis]}")
    return int(at)


def _active_in_plane(walk: Walk, axis: int, at: int) -> np.ndarray:
    """So that a cell that stands for many voxels shows one that is active, if any is."""
    origins = walk.nodes(Depth.LEAF).origins
    sides = [[at % LEAF.span] if n == axis else range(LEAF.span) for n in range(3)]
    offsets = np.array(list(product(*sides)), np.int32)
    ijk = (origins[origins[:, axis] == at & -LEAF.span, None] + offsets).reshape(-1, 3)
    return ijk[CPU.lookup.lookup(walk.grid, ijk).active]


def _paint(
    grid: GridBuffer, backend: Backend, ijk: np.ndarray, options: SliceOptions
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, Palette]:
    shape, voxels = ijk.shape[:2], ijk.reshape(-1, 3)
    found = backend.lookup.lookup(grid, backend.asarray(voxels))
    depth, active = to_host(found.depth), to_host(found.active)
    channels = named_arrays(grid) if grid.grid_type in INDEX_TYPES else {}
    drawable = (name for name, array in channels.items() if coloring.is_drawable(array.dtype))
    fallback = next((name for name in drawable if name != "position"), "value")
    chosen = coloring.choose(grid, backend, options.color, fallback)
    by_level = chosen.class_names is coloring.LEVEL_COLORS
    shown = active | by_level | is_level_set(grid)
    if by_level:
        chosen = replace(chosen, class_names=_level_names())
        values = depth + ~active * np.uint8(len(Depth))
    else:
        values = to_host(chosen.values(backend.asarray(voxels[shown])))
    palette = chosen.palette(values, options.colormap, options.limits)
    rgb = np.zeros((len(voxels), 3), np.uint8)
    depths = np.zeros(len(values), np.float32)
    samples = CPU.paint.paint(values, chosen.measure, palette.swatches(), depths)
    rgb[shown] = samples.view(SAMPLE)["rgb"][:, :3]
    spans = _NODE_SPANS[depth].reshape(shape) if by_level else None
    return rgb.reshape(*shape, 3), shown.reshape(shape), spans, palette


def _level_names() -> dict[int, tuple[str, str]]:
    """The levels, then the same again for inactive voxels, in colours that are faded."""
    names = dict(coloring.LEVEL_COLORS)
    for depth, (name, color) in coloring.LEVEL_COLORS.items():
        faded = (palettes.parse_colors(color) * 0.3 + 36).astype(np.uint8).tobytes().hex()
        names[len(Depth) + depth] = name + ", inactive" * (depth != Depth.BACKGROUND), faded
    return names


def plane_room(size: tuple[int, int], legend: bool) -> tuple[int, int]:
    width, height = size[0] - legend_width(size) * legend, size[1]
    return math.ceil(width * _FILL), math.ceil(height * _FILL)


def draw_plane(plane: Plane, size: tuple[int, int], theme: Theme, legend: bool) -> Image.Image:
    """``plane`` must fit in ``plane_room``. It is drawn in the world's proportions."""
    counts = np.array(plane.shown.shape[::-1])
    scale = min(plane_room(size, legend) / (counts * plane.cell_size))
    cell_pixels = (math.floor(scale) if scale >= 3 else scale) * plane.cell_size
    sides = np.maximum(np.rint(counts * cell_pixels), 1).astype(int)
    cells = np.ix_(*map(_cells_under, sides[::-1], counts[::-1]))
    rgba = np.dstack([plane.rgb, plane.shown * np.uint8(255)])
    rgba[~plane.shown] = *theme.ink, 14
    pixels = rgba[cells]
    if plane.node_span is not None:
        up, across = plane.up[cells[0]], plane.across[cells[1]]
        moved = (up ^ np.roll(up, 1, 0)) | (across ^ np.roll(across, 1, 1))
        steps = [np.ptp(voxels[:2]) or 1 for voxels in (plane.across, plane.up)]
        span, voxel_pixels = plane.node_span[cells], min(cell_pixels / steps)
        edges = (moved.view(np.uint64) >= span) & (span * voxel_pixels >= _SMALLEST_OUTLINE)
        pixels[edges, :3] = pixels[edges, :3] * 0.62
    picture = backdrop(size, theme)
    with_legend = legend and not isinstance(plane.palette, palettes.Unexplained)
    left = (size[0] - legend_width(size) * with_legend - pixels.shape[1]) // 2
    picture.alpha_composite(Image.fromarray(pixels), (left, (size[1] - len(pixels)) // 2))
    if legend:
        draw_legend(picture, plane.palette, theme.ink)
        draw_caption(picture, plane.caption, theme.ink)
    return picture


def _cells_under(pixels: int, cells: int) -> np.ndarray:
    """The cell at each pixel's centre. In whole numbers, the last never rounds past the end."""
    return (2 * np.arange(pixels) + 1) * cells // (2 * pixels)
