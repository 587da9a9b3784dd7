"""The edges of leaves and lower nodes, drawn over a frame where its surface does not hide them."""

import numpy as np

from vdbtool.arrays import Array, joined_ranges, to_host
from vdbtool.errors import warn
from vdbtool.grid.access import LEVELS, Depth
from vdbtool.kernels.walk import Walk
from vdbtool.render.coloring import LEVEL_COLORS
from vdbtool.render.palettes import parse_colors
from vdbtool.render.perspective import AnyCamera

_SMALLEST = 6  # pixels: boxes that are smaller would only smear the picture
_STEPS = 1 << 20  # points along edges, at a time


def draw_outlines(
    pixels: Array, depth: Array, walk: Walk, camera: AnyCamera, line_width: int
) -> None:
    """Blend into (height, width, 4) RGBA ``pixels``, whose surface lies at ``depth``."""
    for level, opacity in ((Depth.LEAF, 0.6), (Depth.LOWER, 0.9)):
        span, origins = LEVELS[level].span, to_host(walk.nodes(level).origins)
        is_large = span * camera.voxel_pixels_at(origins + (span - 1) / 2) >= _SMALLEST * line_width
        if len(origins) and not is_large.any():
            warn(f"{LEVELS[level].name} nodes are too small to outline; give a larger `zoom=`")
            continue
        cover = np.zeros(depth.shape, np.float32)
        for axis, edge in enumerate(np.eye(3) * span):
            lines = np.stack(camera.lines(_edge_starts(origins[is_large], span, axis), edge))
            steep = abs(lines[1, :, 1]) > abs(lines[1, :, 0])
            _cover_lines(cover, depth, lines[:, ~steep], camera, line_width)
            _cover_lines(cover.T, depth.T, lines[:, steep][..., [1, 0, 2]], camera, line_width)
        _blend(pixels, parse_colors(LEVEL_COLORS[level][1])[0], np.minimum(cover, 1) * opacity)


def _edge_starts(origins: Array, span: int, axis: int) -> Array:
    """Where the nodes' edges along an axis begin."""
    corners = np.insert([[0, 0], [0, span], [span, 0], [span, span]], axis, 0, axis=1)
    return (origins[:, None] + corners).reshape(-1, 3) - 0.5


def _cover_lines(
    cover: Array, depth: Array, lines: Array, camera: AnyCamera, line_width: int
) -> None:
    """Wu's lines, for those that are not steep: a point in each column, shared among its pixels."""
    height, width = cover.shape
    starts, edges = lines
    leftward = edges[:, :1] < 0
    starts, edges = np.where(leftward, starts + edges, starts), np.where(leftward, -edges, edges)
    low, high = starts + np.minimum(edges, 0), starts + np.maximum(edges, 0)
    kept = ((high[:, :2] >= 0) & (low[:, :2] < (width, height))).all(axis=1) & (edges[:, 0] >= 1)
    starts, edges = starts[kept], edges[kept]
    counts = np.minimum(np.ceil(edges[:, 0]), width).astype(int)
    for batch in np.array_split(np.arange(len(counts)), 1 + counts.sum() // _STEPS):
        count = counts[batch]
        start, edge = (rows[batch].T.repeat(count, axis=1) for rows in (starts, edges))
        x = np.ceil(start[0] - 0.5).clip(0) + joined_ranges(0, count)
        along = (x + 0.5 - start[0]) / edge[0]
        y, z = start[1:] + along * edge[1:]
        for offset in range(line_width + 1):
            row = np.floor(y - line_width / 2) + offset
            share = np.minimum((line_width + 1) / 2 - abs(row + 0.5 - y), 1)
            drawn = (along <= 1) & (x < width) & (row >= 0) & (row < height)
            at = row[drawn].astype(int), x[drawn].astype(int)
            is_seen = camera.is_before(z[drawn], depth[at], 2 * line_width)
            np.maximum.at(cover, at, (share[drawn] * is_seen).astype(np.float32))


def _blend(pixels: Array, color: Array, cover: Array) -> None:
    drawn = cover > 0
    over, under = cover[drawn, None], pixels[drawn]
    beneath = under[:, 3:] / 255 * (1 - over)
    rgb = (color * over + under[:, :3] * beneath) / (over + beneath)
    pixels[drawn] = np.rint(np.hstack([rgb, (over + beneath) * 255]))
