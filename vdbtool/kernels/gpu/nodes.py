"""Launchers for ``cuda/nodes.cu``."""

import math
from collections.abc import Callable, Mapping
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
    addresses,
    by_value,
    c_type,
    clear,
    launch,
    launch_together,
    read_back,
    struct,
)

FORMAT = struct(bytes="i8", values="i8", stride="i8", least="i8", background="S32")
FORMATS = struct(
    leaf=FORMAT, lower=FORMAT, upper=FORMAT, root=FORMAT, entry_value="i8", has_ranges="i8"
)
TILES = struct(origins="u8", active="u8", values="u8", count="i8")
NODES = struct(start="i8", count="i8", origins="u8", boxes="u8", ranges="u8", tiles=TILES)
LEAFJOB = struct(
    out="u8",
    **dict.fromkeys(("count", "leaf_bytes", "head_bytes"), "i8"),
    **dict.fromkeys(("origins", "masks", "starts", "firsts", "points", "boxes", "overflow"), "u8"),
)
LAYERS = struct(
    head=f"S{HEADER.itemsize + 160}",
    formats=f"S{FORMATS.itemsize}",
    **dict.fromkeys(("grid", "arrivals"), "u8"),
    unwritten=LEAFJOB,
    **dict.fromkeys(("leaves", "lowers", "uppers"), NODES),
    root_tiles=TILES,
    **dict.fromkeys(("lower_lanes", "upper_lanes"), "i8"),
)

_NO_TILES = 0, 0, 0, 0
_NO_LEAVES = (0,) * 11
_FEW_NODES = 1024
_FEW_LEAVES = 1 << 17  # more are written sooner by a launch of their own
_BOX_BYTES = 24


def allocate(size: int, zeroed: int) -> Array:
    return clear(cupy.ndarray(size, np.uint8), zeroed)


def write_leaves(out: Array, volume: Volume) -> Extents:
    info, (origins, masks, starts, *_) = volume.info, volume.leaves
    kind, count, defines = info.grid_type, len(origins), _defines(info.grid_type)
    boxes = cupy.empty((count, 2, 3), np.int32)
    ranges = cupy.empty((count, 2), node_layout(kind).value) if info.has_ranges else None
    job = by_value(LEAFJOB, *_leaf_job(volume, address(out), address(boxes)), 0)
    launch("nodes.write_leaves", 8 * count, job, **defines)
    if (values := _values(volume)) is not None:
        leaf, format_ = node_layout(kind).leaf, _format(kind, "leaf", info.background)
        rows = (starts, 0) if volume.values is None else (None, values.strides[0])
        last = 0 if volume.firsts is None else offset_of(leaf, "max", 0) or offset_of(leaf, "count")
        leaves = out, count, by_value(FORMAT, *format_), masks, address(values), *rows
        options = last, int(kind == GridType.BOOL), ranges
        defines = defines | {"VALUE": c_type(values.dtype)}
        launch("nodes.write_values", count * WARP, *leaves, *options, **defines)
    return Extents(origins, boxes, ranges)


def write_tree(grid: Array, plan: GridPlan, parents: Parents, volume: Volume) -> Callable[[], int]:
    info, (uppers, lowers, leaves), start = plan.info, plan.counts, address(grid)
    defines = _defines(info.grid_type)
    if any(info.background):
        _fill_tables(start, plan)

    # The barrier's word and the overflow; each node's box; and the ranges above the leaves.
    range_bytes = 2 * node_layout(info.grid_type).value.itemsize if info.has_ranges else 0
    scratch = cupy.cuda.alloc(
        8 + (uppers + lowers + leaves) * _BOX_BYTES + (uppers + lowers) * range_bytes
    )
    scratch.memset_async(0, 8)
    upper_boxes = scratch.ptr + 8
    lower_boxes = upper_boxes + uppers * _BOX_BYTES
    leaf_boxes = lower_boxes + lowers * _BOX_BYTES
    upper_ranges = leaf_boxes + leaves * _BOX_BYTES if range_bytes else 0
    lower_ranges = upper_ranges + uppers * range_bytes
    if _values(volume) is None and not range_bytes:
        unwritten = *_leaf_job(volume, start + plan.leaf, leaf_boxes), scratch.ptr + 4
        leaf_ranges = 0
        if leaves > _FEW_LEAVES:
            launch("nodes.write_leaves", 8 * leaves, by_value(LEAFJOB, *unwritten), **defines)
            unwritten = _NO_LEAVES
    else:
        written = write_leaves(grid[plan.leaf : plan.tree_end], volume)
        unwritten, leaf_boxes, leaf_ranges = _NO_LEAVES, *map(address, written[1:])

    in_lowers, in_uppers, in_root = _tiles(volume.tiles) if volume.tiles else [_NO_TILES] * 3
    lanes = _lanes(lowers, leaves + in_lowers[-1]), _lanes(uppers, lowers + in_uppers[-1])
    layers = by_value(
        LAYERS,
        plan.head(),
        _formats(info.grid_type, info.background, info.has_ranges),
        *(start, scratch.ptr, *unwritten),
        *(plan.leaf, leaves, address(volume.leaves.origins), leaf_boxes, leaf_ranges, *_NO_TILES),
        *(plan.lower, lowers, address(parents.lower), lower_boxes, lower_ranges, *in_lowers),
        *(plan.upper, uppers, address(parents.upper), upper_boxes, upper_ranges, *in_uppers),
        *(*in_root, *lanes),
    )
    threads = max(8 * unwritten[1], lowers * lanes[0], uppers * lanes[1])
    launch_together("nodes.write_tree", threads, layers, **defines)
    return lambda: read_back(cupy.ndarray(2, np.uint32, scratch), 1)[0]


def _values(volume: Volume) -> Array | None:
    """Those that ``write_values`` takes. A point grid's ``active_values`` are not among them."""
    if volume.values is not None or volume.info.grid_type == GridType.POINTS:
        return volume.values
    return volume.active_values


def _leaf_job(volume: Volume, out: int, boxes: int) -> tuple[int, ...]:
    """The fields of a kernel's ``LeafJob``, but for the last."""
    kind, (origins, masks, starts, *_) = volume.info.grid_type, volume.leaves
    points = volume.active_values if kind == GridType.POINTS else None
    rows = starts if kind == GridType.INDEX or points is not None else None
    arrays = addresses(origins, masks, rows, volume.firsts, points)
    return out, len(origins), *_leaf_sizes(kind), *arrays, boxes


def _fill_tables(grid: int, plan: GridPlan) -> None:
    kind, background = plan.info.grid_type, plan.info.background
    for level, start, nodes in (
        (LOWER, plan.lower, plan.counts.lower),
        (UPPER, plan.upper, plan.counts.upper),
    ):
        arguments = grid + start, by_value(FORMAT, *_format(kind, level.name, background))
        launch("nodes.fill_tables", nodes * level.slots, *arguments, level.slots, **_defines(kind))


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
