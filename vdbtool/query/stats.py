"""Describe a grid as someone tuning it wants it. Counts come from the masks, not the header."""

import math
from typing import Any

import numpy as np

from vdbtool.grid import layout
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.encodings import find_encoding
from vdbtool.grid.layout import INDEX_TYPES, BlindClass, GridClass, GridType, label
from vdbtool.grid.values import has_points
from vdbtool.kernels.walk import LEVELS, Walk, voxels_covered
from vdbtool.query.measures import (
    Histogram,
    PointCounts,
    channel_range,
    count_points,
    sum_up,
    value_range,
)


def grid_stats(grid: GridBuffer) -> dict[str, Any]:
    """Plain Python values, under the keys that docs/inspect.md lists for ``stats --json``."""
    walk = Walk(grid)
    grid, totals, points = walk.grid, walk.active_totals(), count_points(walk)
    active = voxels_covered(totals)
    low, high = _range(walk, points) if active else (None, None)
    return {
        **_identity(grid),
        **_placement(grid, active),
        "nodes": grid.counts._asdict(),
        "active_tiles": {label(d): totals[d] for d in (Depth.ROOT, Depth.UPPER, Depth.LOWER)},
        "active_voxels": active,
        "active_voxels_in_leaves": totals[Depth.LEAF],
        "active_voxels_in_tiles": active - totals[Depth.LEAF],
        "leaf_slots": grid.counts.leaf * layout.LEAF.slots,
        "points": _points(grid, points),
        "background": grid.root["background"].tolist(),
        "min": low,
        "max": high,
        "bytes": _bytes(walk),
        "bytes_per_voxel": len(grid.data) / active if active else None,
        **_contents(walk, totals),
        "histograms": _histograms(walk, points),
    }


def _identity(grid: GridBuffer) -> dict[str, Any]:
    number = int(grid.header["grid_class"])
    return {
        "name": grid.name,
        "type": label(grid.grid_type),
        "class": label(GridClass(number if number <= max(GridClass) else 0)),
        "version": ".".join(map(str, layout.unpack_version(int(grid.header["version"])))),
    }


def _placement(grid: GridBuffer, active: int) -> dict[str, Any]:
    transform, box = grid.transform, grid.root["box"]
    with np.errstate(all="ignore"):
        world_box = transform.world_box(box[0] - 0.5, box[1] + 0.5)
        return {
            "voxel_size": transform.voxel_size.tolist(),
            "origin": transform.origin.tolist(),
            "matrix": transform.matrix.tolist(),
            "crs": grid.notes.get("crs"),
            "index_bbox": box.tolist() if active else None,
            "world_bbox": world_box.tolist() if active else None,
        }


def _range(walk: Walk, points: PointCounts | None) -> tuple[Any, Any]:
    if walk.grid.grid_type in (*INDEX_TYPES, GridType.MASK):
        return None, None
    return points.range if points and walk.grid.grid_type == GridType.POINTS else value_range(walk)


def _points(grid: GridBuffer, points: PointCounts | None) -> int | None:
    return int(points.per_leaf.sum()) if points and has_points(grid) else grid.notes.get("points")


def _bytes(walk: Walk) -> dict[str, int]:
    grid, nodes = walk.grid, walk.grid.layout
    parts = {
        "header": layout.HEADER.itemsize,
        "root": nodes.root.itemsize + grid.root_table.nbytes,
        **{level.name: int(walk.sizes(depth).sum()) for depth, level in reversed(LEVELS.items())},
        "arrays": sum(layout.BLIND_RECORD.itemsize + array.nbytes for array in grid.records),
    }
    return {"total": len(grid.data), **parts, "padding": len(grid.data) - sum(parts.values())}


def _contents(walk: Walk, totals: list[int]) -> dict[str, Any]:
    grid = walk.grid
    attributes = [a for a in grid.arrays if a.blind_class == BlindClass.ATTRIBUTE]
    encoding = None
    if has_points(grid) and grid.arrays:
        encoding = find_encoding(grid.arrays[0].semantic, grid.arrays[0].stored)
        attributes = [a for a in attributes if a is not grid.arrays[0]]
    channels = []
    for channel in grid.channels if grid.grid_type in INDEX_TYPES else ():
        is_plain = not any(totals[1:]) and channel.length == 1 + totals[Depth.LEAF]
        low, high = channel_range(walk, channel, is_plain)
        how = {key: channel.notes.get(key) for key in ("source", "reduce")}
        channels.append({**_column(channel), "min": low, "max": high, **how})
    return {
        "value": grid.notes.get("value"),
        "channels": channels,
        "encoding": encoding and encoding.name,
        "attributes": [_column(attribute) for attribute in attributes],
    }


def _column(array: BlindArray) -> dict[str, Any]:
    return {
        "name": array.name,
        "dtype": array.dtype.base.name,
        "components": math.prod(array.dtype.shape),
        "bytes": array.nbytes,
    }


def _histograms(walk: Walk, points: PointCounts | None) -> dict[str, Any]:
    per_voxel = per_tile = None
    if points:
        per_upper = sum_up(walk, sum_up(walk, points.per_leaf, Depth.LEAF), Depth.LOWER)
        per_voxel, per_tile = points.per_voxel.bins(), Histogram(per_upper).bins()
    return {
        "voxels_per_leaf": Histogram(walk.active_counts(Depth.LEAF), layout.LEAF.slots).bins(),
        "points_per_voxel": per_voxel,
        "points_per_tile": per_tile,
    }
