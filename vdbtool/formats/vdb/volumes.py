"""A grid of a ``.vdb`` file as a ``Volume``, and so as a NanoVDB grid."""

from dataclasses import replace

import numpy as np

from vdbtool.arrays import pack_bits, starts_of
from vdbtool.errors import UnsupportedError, naming
from vdbtool.formats.vdb.cursor import check_room
from vdbtool.formats.vdb.layout import CLASS_NAMES, TYPE_NOTE
from vdbtool.formats.vdb.point_arrays import PointArrayData
from vdbtool.formats.vdb.point_reader import VdbPoints
from vdbtool.formats.vdb.reader import GRID_TYPES, VdbEntry
from vdbtool.formats.vdb.topology import VdbLeaves, VdbTree
from vdbtool.grid import layout
from vdbtool.grid.blind import exact_range, new_array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import BlindClass, GridClass, GridType, Semantic
from vdbtool.grid.plan import level_starts
from vdbtool.grid.volume import Column, GridInfo, Leaves, Volume
from vdbtool.kernels.device import CPU
from vdbtool.ops.pack import pack

_CLASSES = {name: grid_class for grid_class, name in CLASS_NAMES.items()}


def open_entry(entry: VdbEntry) -> GridBuffer:
    """The grid on the host."""
    with naming(entry.title):
        transform, (tree, leaves) = entry.read()
        kind, name = GRID_TYPES[entry.value_type], entry.name.partition("\0")[0]
        check_room(2 * level_starts(kind, tree.counts)[-1])  # as a volume, and again as a grid
        notes = {TYPE_NOTE: entry.value_type}
        notes |= {"crs": crs} if (crs := entry.metadata.get("crs")) else {}
        info = GridInfo(kind, _class_of(entry, kind), name, transform, notes=notes)
        if isinstance(leaves, PointArrayData):
            volume = _point_volume(info, tree, VdbPoints(leaves, entry.title))
        else:
            volume = _value_volume(info, tree, leaves)
        with np.errstate(all="ignore"):  # a NaN among the values may be a signalling one
            grid = pack(_with_long_name(volume), CPU, check_room)
    return GridBuffer(grid.data, entry.source)


def _class_of(entry: VdbEntry, kind: GridType) -> GridClass:
    """OpenVDB lets any type have any class, and NanoVDB does not."""
    if kind == GridType.POINTS:
        return GridClass.POINT_DATA
    stated = _CLASSES.get(entry.metadata.get("class", "").strip().lower(), GridClass.UNKNOWN)
    vectors = GridType.VEC3F, GridType.VEC3D
    suits = kind in (vectors if stated == GridClass.STAGGERED else layout.REAL_TYPES)
    return stated if suits else GridClass.UNKNOWN


def _value_volume(info: GridInfo, tree: VdbTree, data: VdbLeaves) -> Volume:
    def ours(values: np.ndarray) -> np.ndarray:
        is_bool = info.grid_type in (GridType.BOOL, GridType.MASK)
        dtype = layout.node_layout(info.grid_type).value.base
        return (values != 0 if is_bool else values).astype(dtype, copy=False)

    has_ranges = info.grid_type in layout.ORDERED_TYPES
    info = info._replace(background=ours(tree.codec.background).tobytes(), has_ranges=has_ranges)
    tiles = {depth: some._replace(values=ours(some.values)) for depth, some in tree.tiles().items()}
    leaves = Leaves(tree.origins, tree.masks, *CPU.walk.bit_starts(tree.masks))
    values = data.values()
    return Volume(info, leaves, None if values is None else ours(values), tiles=tiles)


def _point_volume(info: GridInfo, tree: VdbTree, points: VdbPoints) -> Volume:
    """In NanoVDB a voxel is active exactly if it has points, so tiles and empty leaves go."""
    if points.counts.max(initial=0) > layout.MAX_LEAF_POINTS:
        info = info._replace(grid_type=GridType.UINT32)  # the older form, with wider totals
    used, offsets = points.counts > 0, points.stored_offsets()
    totals = points.totals[used]
    masks = pack_bits(np.diff(totals, prepend=np.uint32(0)) > 0)
    dtype, per_point = np.dtype((offsets.dtype, 3)), BlindClass.ATTRIBUTE
    columns = [
        Column(new_array("position", dtype, points.count, per_point, Semantic.VOXEL), offsets)
    ]
    for name, (dtype, read) in points.columns.items():
        array, rows = new_array(name, dtype, points.count, per_point), read()
        if array.stored != dtype and rows.itemsize == 8:
            low, high = exact_range(dtype)
            if ((rows < low) | (rows > high)).any():
                raise UnsupportedError(f"attribute {name!r} has vectors of integers beyond 2^53")
        columns.append(Column(array, rows))
    return Volume(
        info._replace(notes={**(info.notes or {}), "points": points.count}),
        Leaves(tree.origins[used], masks, *CPU.walk.bit_starts(masks)),
        totals,
        columns=columns,
        firsts=starts_of(points.counts[used])[:-1],
        value_count=points.count,
    )


def _with_long_name(volume: Volume) -> Volume:
    """NanoVDB keeps a name that its header has no room for in an array."""
    name = np.frombuffer(volume.info.name.encode() + b"\0", np.uint8)
    if len(name) <= layout.MAX_NAME_BYTES + 1:
        return volume
    array = new_array("name", name.dtype, len(name), BlindClass.GRID_NAME)
    return replace(volume, columns=[*volume.columns, Column(array, name)])
