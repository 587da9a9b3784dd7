"""Launchers for ``cuda/nodes.cu``."""

import math
from functools import cache
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.grid.layout import HEADER, LEAF, LOWER, GridType, node_layout, offset_of
from vdbtool.grid.volume import Branches, Extents, GridInfo, Tiles, Volume
from vdbtool.kernels.gpu.launch import BLOCK, WARP, address, by_value, c_type, clear, launch, struct

FORMAT = struct(bytes="i8", values="i8", stride="i8", least="i8", background="S32")
CHILDREN = struct(origins="u8", boxes="u8", ranges="u8", count="i8", first="i8", bytes="i8")
TILES = struct(origins="u8", active="u8", values="u8", count="i8")
HEAD = struct(words=f"S{HEADER.itemsize + 160}")
_LAST_TOTAL = {  # where a leaf of points repeats its last running total
    kind: offset_of(node_layout(kind).leaf, field)
    for kind, field in ((GridType.POINTS, "count"), (GridType.UINT32, "max"))
}


def allocate(size: int, cleared: int) -> Array:
    return clear(cupy.empty(size, np.uint8), cleared)


def write_leaves(out: Array, volume: Volume) -> Extents:
    info, (origins, masks, starts, *_) = volume.info, volume.leaves
    kind, count, extents = info.grid_type, len(origins), _new_extents(origins, info)
    leaf_bytes, head_bytes, *_ = _fields(kind, "leaf")
    sizes = leaf_bytes, head_bytes if leaf_bytes > LEAF.slots else leaf_bytes
    numbering = starts if kind == GridType.INDEX else None, volume.firsts
    arguments = out, count, *sizes, origins, masks, *numbering, extents.boxes
    launch("nodes.write_leaves", count, *arguments, **_defines(kind))
    if kind == GridType.POINTS and volume.active_values is not None:
        points = masks, starts, volume.active_values
        launch(
            "nodes.write_totals", count * WARP, out, count, leaf_bytes, *points, **_defines(kind)
        )
    elif (values := volume.active_values if volume.values is None else volume.values) is not None:
        rows = (starts, 0) if volume.values is None else (None, values.strides[0])
        last = 0 if volume.firsts is None else _LAST_TOTAL[kind]
        leaves = out, count, _format(info, "leaf"), masks, address(values), *rows
        options = last, int(kind == GridType.BOOL), extents.ranges
        defines: dict[str, Any] = _defines(kind) | {"VALUE": c_type(values.dtype)}
        launch("nodes.write_values", count * WARP, *leaves, *options, **defines)
    return extents


def write_nodes(out: Array, info: GridInfo, branches: Branches) -> Extents:
    level, origins, children, tiles, first_child = branches
    count, format_, defines = len(origins), _format(info, level.name), _defines(info.grid_type)
    if any(_background(info)):
        launch("nodes.fill_tables", count * level.slots, out, format_, level.slots, **defines)
    dtypes, extents = node_layout(info.grid_type), _new_extents(origins, info)
    is_sparse = count >= 4096 and len(children.origins) <= 8 * count and not tiles
    lanes = (4 if is_sparse else WARP) if level is LOWER else BLOCK
    child = dtypes.leaf if level is LOWER else dtypes.lower
    members = _members(children, first_child, child.itemsize, tiles)
    arguments = out, origins, count, format_, *members, lanes, extents.boxes, extents.ranges
    launch(f"nodes.write_{level.name}", count * lanes, *arguments, **defines)
    return extents


def write_root(
    out: Array, info: GridInfo, head: bytes, uppers: Extents, tiles: Tiles | None
) -> None:
    dtypes = node_layout(info.grid_type)
    members = _members(uppers, len(out) - HEADER.itemsize, dtypes.upper.itemsize, tiles)
    arguments = by_value(HEAD, head), _format(info, "root"), *members
    options = offset_of(dtypes.entry, "value"), int(info.has_ranges)
    launch("nodes.write_root", BLOCK, out, *arguments, *options, **_defines(info.grid_type))


def _new_extents(origins: Array, info: GridInfo) -> Extents:
    count, dtype = len(origins), node_layout(info.grid_type).value
    ranges = cupy.empty((count, 2), dtype) if info.has_ranges else None
    return Extents(origins, cupy.empty((count, 2, 3), np.int32), ranges)


def _members(children: Extents, first: int, size: int, tiles: Tiles | None) -> Pair:
    """A kernel's ``Children`` and ``Tiles``."""
    constant = (*map(address, tiles), len(tiles.origins)) if tiles else (0, 0, 0, 0)
    nodes = *map(address, children), len(children.origins), first, size
    return by_value(CHILDREN, *nodes), by_value(TILES, *constant)


def _background(info: GridInfo) -> bytes:
    return np.asarray(info.background, node_layout(info.grid_type).value.base).tobytes()


def _format(info: GridInfo, level: str) -> np.ndarray:
    return by_value(FORMAT, *_fields(info.grid_type, level), _background(info))


@cache
def _fields(kind: GridType, level: str) -> tuple[int, int, int, int]:
    """A ``Format`` without its background."""
    dtypes = node_layout(kind)
    node = getattr(dtypes, level)
    offsets = {name: offset_of(node, name) for name in node.names}
    values = offsets.get("table") or offsets.get("values") or offsets.get("totals") or node.itemsize
    stride = (dtypes.entry if level == "root" else dtypes.lower["table"].base).itemsize
    return node.itemsize, values, stride, offsets.get("min", 0)


@cache
def _defines(kind: GridType) -> dict[str, Any]:
    value = node_layout(kind).value
    return {"VALUE": c_type(value.base), "WIDTH": math.prod(value.shape)}
