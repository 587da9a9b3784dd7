"""Launchers for ``cuda/nodes.cu``."""

import math
from functools import cache, lru_cache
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
_NO_TILES = by_value(TILES, 0, 0, 0, 0)


def allocate(size: int, cleared: int) -> Array:
    return clear(cupy.empty(size, np.uint8), cleared)


def write_leaves(out: Array, volume: Volume) -> Extents:
    info, (origins, masks, starts, *_) = volume.info, volume.leaves
    kind, count, extents = info.grid_type, len(origins), _new_extents(origins, info)
    leaf, defines = node_layout(kind).leaf, _defines(kind)
    size, head = leaf.itemsize, offset_of(leaf, "totals", 0) or offset_of(leaf, "values", 0)
    sizes = size, head if size > LEAF.slots else size
    numbering = starts if kind == GridType.INDEX else None, volume.firsts
    arguments = out, count, *sizes, origins, masks, *numbering, extents.boxes
    launch("nodes.write_leaves", count, *arguments, **defines)
    if kind == GridType.POINTS and volume.active_values is not None:
        points = masks, starts, volume.active_values
        launch("nodes.write_totals", count * WARP, out, count, size, *points, **defines)
    elif (values := volume.active_values if volume.values is None else volume.values) is not None:
        rows = (starts, 0) if volume.values is None else (None, values.strides[0])
        last = 0 if volume.firsts is None else offset_of(leaf, "max", 0) or offset_of(leaf, "count")
        leaves = out, count, _format(kind, "leaf", info.background), masks, address(values), *rows
        options = last, int(kind == GridType.BOOL), extents.ranges
        defines = defines | {"VALUE": c_type(values.dtype)}
        launch("nodes.write_values", count * WARP, *leaves, *options, **defines)
    return extents


def write_nodes(out: Array, info: GridInfo, branches: Branches) -> Extents:
    level, origins, children, tiles, first_child = branches
    kind, count, defines = info.grid_type, len(origins), _defines(info.grid_type)
    format_ = _format(kind, level.name, info.background)
    if any(info.background):
        launch("nodes.fill_tables", count * level.slots, out, format_, level.slots, **defines)
    dtypes, extents = node_layout(info.grid_type), _new_extents(origins, info)
    is_sparse = count >= 4096 and len(children.origins) <= 8 * count and not tiles
    lanes = (4 if is_sparse else WARP) if level is LOWER else BLOCK
    child = dtypes.leaf if level is LOWER else dtypes.lower
    members = _members(children, first_child, child.itemsize, tiles)
    arguments = out, origins, count, format_, *members, lanes, extents.boxes, extents.ranges
    launch("nodes.write_nodes", count * lanes, *arguments, **defines)
    return extents


def write_root(
    out: Array, info: GridInfo, head: bytes, uppers: Extents, tiles: Tiles | None
) -> None:
    dtypes = node_layout(info.grid_type)
    members = _members(uppers, len(out) - HEADER.itemsize, dtypes.upper.itemsize, tiles)
    arguments = by_value(HEAD, head), _format(info.grid_type, "root", info.background), *members
    options = offset_of(dtypes.entry, "value"), int(info.has_ranges)
    launch("nodes.write_root", BLOCK, out, *arguments, *options, **_defines(info.grid_type))


def _new_extents(origins: Array, info: GridInfo) -> Extents:
    count = len(origins)
    ranges = cupy.empty((count, 2), node_layout(info.grid_type).value) if info.has_ranges else None
    return Extents(origins, cupy.empty((count, 2, 3), np.int32), ranges)


def _members(children: Extents, first: int, size: int, tiles: Tiles | None) -> Pair:
    """A kernel's ``Children`` and ``Tiles``."""
    nodes = by_value(CHILDREN, *map(address, children), len(children.origins), first, size)
    return nodes, by_value(TILES, *map(address, tiles), len(tiles.origins)) if tiles else _NO_TILES


@lru_cache(256)
def _format(kind: GridType, level: str, background: bytes) -> np.ndarray:
    dtypes = node_layout(kind)
    node, least = getattr(dtypes, level), offset_of(getattr(dtypes, level), "min", 0)
    values = max(offset_of(node, name, 0) for name in ("table", "values", "totals"))
    stride = (dtypes.entry if level == "root" else dtypes.lower["table"].base).itemsize
    return by_value(FORMAT, node.itemsize, values or node.itemsize, stride, least, background)


@cache
def _defines(kind: GridType) -> dict[str, Any]:
    value = node_layout(kind).value
    return {"VALUE": c_type(value.base), "WIDTH": math.prod(value.shape)}
