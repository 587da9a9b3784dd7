"""The edges of leaves and lower nodes, drawn over a frame where its surface does not hide them."""

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.errors import warn
from vdbtool.grid.access import LEVELS, Depth
from vdbtool.kernels.walk import Walk
from vdbtool.render.camera import Camera
from vdbtool.render.coloring import LEVEL_COLORS
from vdbtool.render.palettes import parse_colors

_SMALLEST = 6  # pixels: boxes that are smaller would only smear the picture
_STEPS = 1 << 20  # points along edges, at a time


def draw_outlines(pixels: Array, depth: Array, walk: Walk, camera: Camera, line_width: int) -> None:
    """Blend into (height, width, 4) RGBA ``pixels``, whose surface lies at ``depth``."""
    for level, opacity in ((Depth.LEAF, 0.6), (Depth.LOWER, 0.9)):
        side = LEVELS[level].span * camera.voxel_pixels
        if side < _SMALLEST * line_width:
            warn(f"{LEVELS[level].name} nodes are too small to outline; give a larger `zoom=`")
            continue
        cover, origins = np.zeros(depth.shape, np.float32), to_host(walk.nodes(level).origins)
        for axis in range(3):
            starts = _edge_starts(origins, LEVELS[level].span, axis)
            edge = camera.matrix[:, axis] * LEVELS[level].span
            _cover_edges(cover, depth, camera.project(starts), edge, line_width)
        _blend(pixels, parse_colors(LEVEL_COLORS[level][1])[0], np.minimum(cover, 1) * opacity)


def _edge_starts(origins: Array, span: int, axis: int) -> Array:
    """Where the nodes' edges along an axis begin."""
    corners = np.insert([[0, 0], [0, span], [span, 0], [span, span]], axis, 0, axis=1)
    return (origins[:, None] + corners).reshape(-1, 3) - 0.5


def _cover_edges(cover: Array, depth: Array, starts: Array, edge: Array, line_width: int) -> None:
    """Wu's lines: a point in each column, or each row, shared among the pixels across it."""
    if abs(edge[1]) > abs(edge[0]):
        cover, depth, starts, edge = cover.T, depth.T, starts[:, [1, 0, 2]], edge[[1, 0, 2]]
    if edge[0] < 0:
        starts, edge = starts + edge, -edge
    if edge[0] < 1:
        return
    height, width = cover.shape
    low, high = starts + np.minimum(edge, 0), starts + np.maximum(edge, 0)
    starts = starts[((high[:, :2] >= 0) & (low[:, :2] < (width, height))).all(axis=1)]
    steps = np.arange(min(np.ceil(edge[0]), width))
    for batch in np.array_split(starts, 1 + len(starts) * len(steps) // _STEPS):
        x = np.ceil(batch[:, :1] - 0.5).clip(0) + steps
        along = (x + 0.5 - batch[:, :1]) / edge[0]
        y, z = batch[:, 1:2] + along * edge[1], batch[:, 2:] + along * edge[2]
        for offset in range(line_width + 1):
            row = np.floor(y - line_width / 2) + offset
            share = np.minimum((line_width + 1) / 2 - abs(row + 0.5 - y), 1)
            drawn = (along <= 1) & (x < width) & (row >= 0) & (row < height)
            at = row[drawn].astype(int), x[drawn].astype(int)
            is_seen = z[drawn] < depth[at] + 2 * line_width
            np.maximum.at(cover, at, (share[drawn] * is_seen).astype(np.float32))


def _blend(pixels: Array, color: Array, cover: Array) -> None:
    drawn = cover > 0
    over, under = cover[drawn, None], pixels[drawn]
    beneath = under[:, 3:] / 255 * (1 - over)
    rgb = (color * over + under[:, :3] * beneath) / (over + beneath)
    pixels[drawn] = np.rint(np.hstack([rgb, (over + beneath) * 255]))
