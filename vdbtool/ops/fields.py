"""Any grid as a region with a table of rows, and back: what grid-to-grid operations work on.

An operation finds its result's region first, and only then carries the rows across.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, put_bytes
from vdbtool.errors import VdbtoolError
from vdbtool.grid.access import TILE_DEPTHS, Depth, SlotKind
from vdbtool.grid.blind import BlindArray, new_array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import named_arrays, value_name, warn_of_unused
from vdbtool.grid.layout import (
    INDEX_TYPES,
    MAX_NAME_BYTES,
    BlindClass,
    GridClass,
    GridType,
    offset_of,
)
from vdbtool.grid.values import has_points
from vdbtool.grid.volume import Column, GridInfo, Tiles, Volume
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.walk import Cells, Walk
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.pack import NewGrid
from vdbtool.ops.regions import Region, covering
from vdbtool.ops.unpack import info_of

_LONG_NAME = new_array("grid name", np.dtype("u1"), 0, BlindClass.GRID_NAME)._replace(item_type=0)


class VoxelField(NamedTuple):
    """A grid's active voxels, and columns that have a stored row for each of the region's rows.

    An index grid's columns are its channels. A grid of values has one, and a mask none.
    """

    info: GridInfo
    region: Region
    columns: Sequence[Column]

    @property
    def holds_values(self) -> bool:
        return self.info.grid_type not in (GridType.INDEX, GridType.MASK)


def unpack_field(grid: GridBuffer, backend: Backend) -> VoxelField:
    """A point grid gives an index grid with ``count``. Inactive voxels' values are not kept."""
    grid = grid.moved(backend.asarray)
    info = info_of(grid)
    if grid.as_built:
        columns = [Column(array, grid.rows(array)) for array in grid.channels]
        return VoxelField(info, Region(backend.leaves.as_built(grid), {}), columns)
    walk = Walk(grid, backend, sort_root=True)
    grid.check_keys()
    tiles = {depth: Cells(walk, walk.slots(depth, SlotKind.ACTIVE)) for depth in TILE_DEPTHS}
    tiles = {depth: cells for depth, cells in tiles.items() if len(cells)}
    region = Region(walk.leaves, {depth: cells.ijk for depth, cells in tiles.items()})
    arrays, read = _sources(grid, backend)
    rows = [backend.xp.zeros((region.row_count, *a.stored.shape), a.stored.base) for a in arrays]
    if grid.grid_type in INDEX_TYPES:
        for array, out in zip(arrays, rows, strict=True):
            out[: min(1, array.length)] = grid.rows(array)[:1]
    elif arrays and not has_points(grid) and info.grid_class != GridClass.FOG_VOLUME:
        rows[0][:1] = backend.asarray(np.array([info.background_value]), arrays[0].stored.base)
    start = 1
    for batches in (walk.voxels(), tiles.values()) if arrays else ():
        for cells in batches:
            for array, out in zip(arrays, rows, strict=True):
                out[start : start + len(cells)] = read(array, cells)
            start += len(cells)
    if grid.grid_type in INDEX_TYPES or has_points(grid):
        info = _as_index(info)
    return VoxelField(info, region, [*map(Column, arrays, rows)])


def _sources(
    grid: GridBuffer, backend: Backend
) -> tuple[list[BlindArray], Callable[[BlindArray, Cells], Array]]:
    """A grid's columns, and a function that reads the stored rows of one."""
    if has_points(grid):
        count = new_array(
            "count", np.dtype("u4"), 0, BlindClass.CHANNEL, source="count", reduce="sum"
        )
        return [count], lambda _, cells: _counts(grid, cells, backend)
    if grid.grid_type in INDEX_TYPES:
        named = named_arrays(grid)
        warn_of_unused(grid, named.values())
        take = partial(backend.lookup.take_rows, grid)
        arrays = [array._replace(name=name) for name, array in named.items()]
        return arrays, lambda array, cells: take(array._replace(dtype=array.stored), cells.value)
    warn_of_unused(grid, ())
    if grid.grid_type == GridType.MASK:
        return [], lambda _, cells: cells.value
    dtype = np.dtype("u1") if grid.grid_type == GridType.BOOL else grid.value_dtype
    notes = {k: v for k, v in grid.notes.get("value", {}).items() if k in ("source", "reduce")}
    array = BlindArray(
        value_name(grid), dtype, dtype, 0, BlindClass.CHANNEL, 0, grid.grid_type, notes
    )
    return [array], lambda _, cells: cells.value


def _counts(grid: GridBuffer, cells: Cells, backend: Backend) -> Array:
    if cells.depth != Depth.LEAF:  # a tile holds no points
        return backend.xp.zeros(len(cells), np.uint32)
    return backend.walk.points_at(grid, cells.slots)[1]


def as_index(field: VoxelField, backend: Backend) -> VoxelField:
    """The same as an index grid, in which a grid's values are the channel ``value``."""
    columns = field.columns
    if field.holds_values:
        [(values, _)] = columns
        array = new_array("value", values.dtype, 0, BlindClass.CHANNEL, **values.notes)
        columns = [Column(array, backend.asarray(rows_of(columns[0]), array.stored.base))]
    return VoxelField(_as_index(field.info), field.region, columns)


def _as_index(info: GridInfo) -> GridInfo:
    notes = {key: note for key, note in (info.notes or {}).items() if key not in ("value", "thin")}
    return GridInfo(GridType.INDEX, GridClass.INDEX_GRID, info.name, info.transform, notes=notes)


def rows_of(column: Column) -> Array:
    """The rows of a column from ``unpack_field``."""
    assert not callable(column.rows)
    return column.rows


def carry(
    new: Region, old: Region, rows: Array, out: Array, backend: Backend, fills: bool = True
) -> None:
    """Give each row of ``new`` what it had in ``old``, whose tiles may be split but not joined.

    One that had nothing gets the background if ``fills``, and is otherwise left alone.
    """
    if fills:
        out[:1] = rows[:1]
    in_tiles = covering(old, new.leaves.origins, Depth.LOWER, backend) if old.tiles else None
    backend.leaves.carry(new.leaves, old.leaves, in_tiles, rows, out, fills)
    for depth, origins in new.tiles.items():
        found, own = covering(old, origins, depth, backend), out[new.tile_rows(depth)]
        if fills:
            own[...] = rows[found]
        else:
            own[found > 0] = rows[found[found > 0]]


def carried(field: VoxelField, region: Region, backend: Backend) -> VoxelField:
    """A field on another region. Its rows are filled in when it is packed."""
    columns = [
        Column(column.array, partial(carry, region, field.region, rows_of(column), backend=backend))
        for column in field.columns
    ]
    return VoxelField(field.info, region, columns)


def without_point_count(field: VoxelField) -> VoxelField:
    """For a result that no longer stands for the points that the grid was built from."""
    return field._replace(info=without_notes(field.info, "points"))


def without_notes(info: GridInfo, *keys: str) -> GridInfo:
    notes = info.notes and {key: note for key, note in info.notes.items() if key not in keys}
    return info._replace(notes=notes)


def pack_field(
    field: VoxelField, backend: Backend, remedy: str = "work on a smaller grid"
) -> GridBuffer:
    """The grid of a field. One that will not fit is refused, with its size and the ``remedy``."""
    info, region, xp = field.info, field.region, backend.xp
    is_index, length = info.grid_type == GridType.INDEX, region.row_count
    background = info.background
    if info.grid_class == GridClass.FOG_VOLUME:  # within its nodes, what is not fog is 0
        info = info._replace(background=b"")
    tiles = {d: Tiles(t, xp.ones(len(t), bool), t[:0]) for d, t in region.tiles.items()}
    arrays = [column.array.placed(length) for column in field.columns] if is_index else []
    name = np.frombuffer(info.name.encode(errors="surrogateescape") + b"\0", np.uint8)
    is_long = len(name) > MAX_NAME_BYTES + 1
    grid = NewGrid(
        info,
        region.leaves,
        [*arrays, _LONG_NAME.placed(len(name))] if is_long else arrays,
        backend,
        tiles=tiles,
        value_count=length if is_index else None,
        check_size=MemoryBudget(backend, info.grid_type, remedy=remedy).check_size,
    )
    if is_long:
        grid.rows.pop()[...] = backend.asarray(name)
    outs = grid.rows if is_index else [_new_values(c.array, length, backend) for c in field.columns]
    for out, (_, rows) in zip(outs, field.columns, strict=True):
        if callable(rows):
            rows(out)
        else:
            out[...] = rows
    for depth, some in tiles.items():
        span = region.tile_rows(depth)
        values = (
            outs[0][span] if field.holds_values else xp.arange(span.start, span.stop, dtype="u8")
        )
        tiles[depth] = some._replace(
            values=some.active if info.grid_type == GridType.MASK else values
        )
    active = outs[0][1 : 1 + region.leaves.voxel_count] if field.holds_values else None
    packed = grid.finish(Volume(info, region.leaves, active_values=active, tiles=tiles))
    if background != info.background and any(background):
        put_bytes(
            packed.data,
            packed.start("root") + offset_of(packed.layout.root, "background"),
            background,
        )
    return packed


def _new_values(array: BlindArray, length: int, backend: Backend) -> Array:
    return backend.xp.empty((length, *array.stored.shape), array.stored.base)


def refuse_level_set(grid: GridBuffer, doing: str) -> None:
    if grid.grid_class == GridClass.LEVEL_SET:
        raise VdbtoolError(
            f"{grid.source}: a level set's values are distances to a surface, and {doing} its "
            "voxels would leave them wrong",
            "make it again as you want it",
        )
