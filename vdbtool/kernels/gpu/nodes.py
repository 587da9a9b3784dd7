"""Launchers for ``cuda/nodes.cu``."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import TILE_DEPTHS, Depth
from vdbtool.grid.layout import HEADER, LEAF, LOWER, UPPER, GridType, node_layout, offset_of
from vdbtool.grid.plan import GridPlan
from vdbtool.grid.volume import Extents, Parents, Tiles, Volume
from vdbtool.kernels.gpu.launch import (
    BLOCK,
    WARP,
    address,
    by_value,
    c_type,
    clear,
    launch,
    launch_together,
    struct,
)

FORMAT = struct(bytes="i8", values="i8", stride="i8", least="i8", background="S32")
FORMATS = struct(
    leaf=FORMAT, lower=FORMAT, upper=FORMAT, root=FORMAT, entry_value="i8", has_ranges="i8"
)
TILES = struct(origins="u8", active="u8", values="u8", count="i8")
NODES = struct(start="i8", count="i8", origins="u8", boxes="u8", ranges="u8", tiles=TILES)
LAYERS = struct(
    head=f"S{HEADER.itemsize + 160}",
    formats=f"S{FORMATS.itemsize}",
    **dict.fromkeys(("grid", "arrivals"), "u8"),
    **dict.fromkeys(("leaves", "lowers", "uppers"), NODES),
    root_tiles=TILES,
    **dict.fromkeys(("lower_lanes", "upper_lanes"), "i8"),
)

_NO_TILES = 0, 0, 0, 0
_FEW_NODES = 1024
_BOX_BYTES = 24


def allocate(size: int, zeroed: int) -> Array:
    return clear(cupy.ndarray(size, np.uint8), zeroed)


def write_leaves(out: Array, volume: Volume) -> Extents:
    info, (origins, masks, starts, *_) = volume.info, volume.leaves
    kind, count, defines = info.grid_type, len(origins), _defines(info.grid_type)
    boxes = cupy.ndarray((count, 2, 3), np.int32)
    ranges = cupy.ndarray((count, 2), node_layout(kind).value) if info.has_ranges else None
    points = volume.active_values if kind == GridType.POINTS else None
    is_numbered = kind == GridType.INDEX or points is not None
    numbering = starts if is_numbered else None, volume.firsts, points
    arguments = out, count, *_leaf_sizes(kind), origins, masks, *numbering, boxes
    launch("nodes.write_leaves", 8 * count, *arguments, **defines)
    values = volume.active_values if volume.values is None else volume.values
    if values is not None and points is None:
        leaf, format_ = node_layout(kind).leaf, _format(kind, "leaf", info.background)
        rows = (starts, 0) if volume.values is None else (None, values.strides[0])
        last = 0 if volume.firsts is None else offset_of(leaf, "max", 0) or offset_of(leaf, "count")
        leaves = out, count, by_value(FORMAT, *format_), masks, address(values), *rows
        options = last, int(kind == GridType.BOOL), ranges
        defines = defines | {"VALUE": c_type(values.dtype)}
        launch("nodes.write_values", count * WARP, *leaves, *options, **defines)
    return Extents(origins, boxes, ranges)


def write_parents(
    grid: Array, plan: GridPlan, parents: Parents, leaves: Extents, tiles: Mapping[Depth, Tiles]
) -> None:
    info, (uppers, lowers, count) = plan.info, plan.counts
    kind, defines = info.grid_type, _defines(info.grid_type)
    if any(info.background):
        for level, start, nodes in (LOWER, plan.lower, lowers), (UPPER, plan.upper, uppers):
            format_ = by_value(FORMAT, *_format(kind, level.name, info.background))
            arguments = address(grid) + start, format_, level.slots
            launch("nodes.fill_tables", nodes * level.slots, *arguments, **defines)

    # The word in which the blocks meet; then each node's box, and its range if it has one.
    range_bytes = 2 * node_layout(kind).value.itemsize if info.has_ranges else 0
    scratch = cupy.cuda.alloc(8 + (lowers + uppers) * (_BOX_BYTES + range_bytes))
    scratch.memset_async(0, 8)
    boxes, ranges = (
        scratch.ptr + 8,
        (scratch.ptr + 8 + (lowers + uppers) * _BOX_BYTES) * info.has_ranges,
    )
    in_lowers, in_uppers, in_root = _tiles(tiles) if tiles else [_NO_TILES] * 3
    lanes = _lanes(lowers, count + in_lowers[-1]), _lanes(uppers, lowers + in_uppers[-1])
    layers = by_value(
        LAYERS,
        plan.head(),
        _formats(kind, info.background, info.has_ranges),
        *(address(grid), scratch.ptr),
        *(plan.leaf, count, *map(address, leaves), *_NO_TILES),
        *(plan.lower, lowers, address(parents.lower), boxes, ranges, *in_lowers),
        *(plan.upper, uppers, address(parents.upper), boxes + lowers * _BOX_BYTES),
        *(ranges + lowers * range_bytes, *in_uppers, *in_root, *lanes),
    )
    threads = max(lowers * lanes[0], uppers * lanes[1])
    launch_together("nodes.write_parents", threads, layers, **defines)


def _lanes(nodes: int, members: int) -> int:
    """The threads that share a node. In a sparse cloud, most nodes have a child or two."""
    return BLOCK if nodes <= _FEW_NODES else 4 if members <= 8 * nodes else WARP


def _tiles(tiles: Mapping[Depth, Tiles]) -> list[tuple[int, ...]]:
    """The fields of a kernel's ``Tiles``, for each depth."""
    found = map(tiles.get, TILE_DEPTHS)
    return [(*map(address, some), len(some.origins)) if some else _NO_TILES for some in found]


@cache
def _leaf_sizes(kind: GridType) -> tuple[int, int]:
    """A leaf's bytes, and those before its 512 values or totals."""
    leaf = node_layout(kind).leaf
    head = offset_of(leaf, "totals", 0) or offset_of(leaf, "values", 0)
    return leaf.itemsize, head if leaf.itemsize > LEAF.slots else leaf.itemsize


@lru_cache(256)
def _formats(kind: GridType, background: bytes, has_ranges: bool) -> bytes:
    levels = (_format(kind, level, background) for level in ("leaf", "lower", "upper", "root"))
    entry_value = offset_of(node_layout(kind).entry, "value")
    return by_value(FORMATS, *chain(*levels), entry_value, has_ranges).tobytes()


def _format(kind: GridType, level: str, background: bytes) -> tuple[object, ...]:
    """The fields of a kernel's ``Format``."""
    dtypes = node_layout(kind)
    node, least = getattr(dtypes, level), offset_of(getattr(dtypes, level), "min", 0)
    values = max(offset_of(node, name, 0) for name in ("table", "values", "totals"))
    stride = (dtypes.entry if level == "root" else dtypes.lower["table"].base).itemsize
    return node.itemsize, values or node.itemsize, stride, least, background


@cache
def _defines(kind: GridType) -> dict[str, Any]:
    value = node_layout(kind).value
    return {"VALUE": c_type(value.base), "WIDTH": math.prod(value.shape)}
