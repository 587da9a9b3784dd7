"""From a grid of any type to a ``Volume``, whose arrays are views of the grid where they can be."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid import layout
from vdbtool.grid.access import Depth, SlotKind, Slots
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import CODE_BITS, INDEX_TYPES, LEAF, GridFlag, GridType
from vdbtool.grid.values import has_points
from vdbtool.grid.volume import Column, GridInfo, Tiles, Volume
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.walk import Cells, Walk
from vdbtool.threads import blocks


def unpack(grid: GridBuffer, backend: Backend) -> Volume:
    """The grid's contents, on ``backend``. A quantized grid gives floats."""
    walk = Walk(grid, backend, sort_root=True)
    grid, kind = walk.grid, grid.grid_type
    grid.check_keys()
    firsts = None
    if kind in INDEX_TYPES or has_points(grid):
        firsts = _leaf_field(walk, "min" if kind == GridType.UINT32 else "first").astype(np.int64)
    tiles = {}
    for depth in (Depth.LOWER, Depth.UPPER, Depth.ROOT):
        if len(cells := Cells(walk, walk.slots(depth, SlotKind.TILE))):
            active = backend.lookup.lookup(grid, cells.ijk).active
            tiles[depth] = Tiles(cells.ijk, active, cells.value)
    return Volume(
        info_of(grid),
        walk.leaves,
        values=_values(walk),
        columns=[Column(array, grid.rows(array)) for array in grid.arrays],
        tiles=tiles,
        firsts=firsts,
        value_count=int(grid.header["value_count"]),
    )


def info_of(grid: GridBuffer) -> GridInfo:
    kind = grid.grid_type
    has_ranges = grid.header["flags"] & GridFlag.MIN_MAX and kind in layout.ORDERED_TYPES
    return GridInfo(
        grid_type=GridType.FLOAT if kind in CODE_BITS else kind,
        grid_class=grid.grid_class,
        name=grid.name,
        transform=grid.transform,
        background=grid.root["background"].tobytes(),
        notes=grid.notes or None,
        has_ranges=bool(has_ranges) and kind != GridType.HALF and not has_points(grid),
    )


def _values(walk: Walk) -> Array | None:
    kind, xp = walk.grid.grid_type, walk.backend.xp
    if kind in (*INDEX_TYPES, GridType.MASK):
        return None
    if kind not in (GridType.BOOL, *CODE_BITS):
        return _leaf_field(walk, "totals" if kind == GridType.POINTS else "values")
    leaves = walk.nodes(Depth.LEAF)
    values = xp.empty(len(leaves.offsets) * LEAF.slots, walk.grid.value_dtype)
    for span in blocks(len(values), 1 << 22):
        slots = Slots(Depth.LEAF, leaves, xp.arange(span.start, span.stop))
        values[span] = Cells(walk, slots).value
    return values.reshape(-1, LEAF.slots)


def _leaf_field(walk: Walk, name: str) -> Array:
    """One field of every leaf: a view, unless the leaves are stored out of order."""
    grid, offsets = walk.grid, walk.nodes(Depth.LEAF).offsets
    leaf, start, count = grid.layout.leaf, grid.extents["leaf"][0], len(offsets)
    field, size = leaf[name], leaf[name].base.itemsize
    scalars = grid.data[start : start + count * leaf.itemsize].view(field.base)
    first = layout.offset_of(leaf, name) // size
    rows = scalars.reshape(count, leaf.itemsize // size)[:, first : first + field.itemsize // size]
    if ((offsets - start) % leaf.itemsize).any():
        raise grid.stray_child()
    numbers = (offsets - start) // leaf.itemsize
    in_order = (numbers == walk.backend.xp.arange(count)).all()
    return (rows if in_order else rows[numbers]).reshape(count, *field.shape)
