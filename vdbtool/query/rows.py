"""A grid's voxels or points as a table, whose rows are worked out where the grid is."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, DTypes, to_host
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.las.notes import las_notes_of
from vdbtool.formats.table import RowSource, Table, TableRows, free_name
from vdbtool.grid.access import voxels_covered
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import named_arrays, value_name, warn_of_unused
from vdbtool.grid.layout import GridType, Semantic
from vdbtool.grid.values import has_points
from vdbtool.kernels.walk import Walk
from vdbtool.query.points import PointArrays
from vdbtool.threads import blocks

_BATCH, _BATCH_NUMBERS = 1 << 18, 1 << 20  # rows, and fewer of them if they are wide
MOST_TILE_VOXELS = 1 << 30  # one root tile alone stands for 2^36
_POSITION = np.dtype("3f8")


class _Cubes(NamedTuple):
    ijk: Array
    span: int
    value: Array


class _VoxelColumn(NamedTuple):
    dtype: np.dtype
    read: Callable[[_Cubes], np.ndarray]


def voxel_table(walk: Walk, expand_tiles: bool = True) -> Table:
    """``xyz``, ``ijk``, ``size`` if tiles are kept whole, then the channels or else the value."""
    grid = walk.grid

    def channel_rows(array: BlindArray, cubes: _Cubes) -> Array:
        return walk.backend.lookup.take_rows(grid, array, cubes.value)

    columns = {
        "xyz": _VoxelColumn(_POSITION, partial(_centres, grid)),
        "ijk": _VoxelColumn(np.dtype("3i4"), lambda cubes: cubes.ijk),
    }
    if not expand_tiles:
        columns["size"] = _VoxelColumn(np.dtype("i4"), lambda c: np.full(len(c.ijk), c.span, "i4"))
    channels = {} if has_points(grid) else named_arrays(grid)
    warn_of_unused(grid, channels.values())
    sources = {}
    for name, array in channels.items():
        name = "xyz" if _holds_positions(name, array) else free_name(name, columns)
        columns[name] = _VoxelColumn(array.dtype, partial(channel_rows, array))
        sources[name] = array.notes.get("source", array.name)
    if not channels and grid.grid_type != GridType.MASK:
        dtype = np.dtype("u1") if grid.value_dtype.kind == "b" else grid.value_dtype
        dtype = np.dtype("u4") if has_points(grid) else dtype
        column = _VoxelColumn(dtype, lambda cubes: cubes.value.astype(dtype.base, copy=False))
        columns[name := free_name(value_name(grid), columns)] = column
        sources[name] = grid.notes.get("value", {}).get("source", "")

    def batches(wanted: Collection[str]) -> Iterator[TableRows]:
        for cubes in _cubes(walk, expand_tiles, _batch_rows(dtypes)):
            yield {name: to_host(columns[name].read(cubes)) for name in wanted}

    dtypes = {name: column.dtype for name, column in columns.items()}
    return _table(grid, _count_cubes(walk, expand_tiles), dtypes, batches, sources)


def point_table(walk: Walk) -> Table:
    """``xyz`` and the attributes, voxel by voxel."""
    grid, stored = walk.grid, PointArrays(walk.grid)
    in_world = stored.encoding.space == Semantic.WORLD
    columns = {"xyz": stored.encoding.dtype if in_world else _POSITION}
    arrays = list(named_arrays(grid).items())
    warn_of_unused(grid, [array for _, array in arrays])
    if stored.encoding.is_id:
        warn(f"{grid.source}: the id encoding keeps no positions, so points are at voxels' centres")
        arrays.insert(0, ("point_id" if "id" in dict(arrays) else "id", stored.positions))
    attributes = {}
    for name, array in arrays:
        name = free_name(name, columns)
        attributes[name], columns[name] = array, array.dtype

    def batches(wanted: Collection[str]) -> Iterator[TableRows]:
        for rows, ijk in stored.all_rows(walk, _batch_rows(columns)):
            found = {n: stored.take(array, rows) for n, array in attributes.items() if n in wanted}
            found |= {"xyz": stored.world_positions(rows, ijk)} if "xyz" in wanted else {}
            yield {name: to_host(column) for name, column in found.items()}

    sources = {name: array.name for name, array in attributes.items()}
    return _table(grid, stored.count, columns, batches, sources)


def _table(
    grid: GridBuffer, count: int, columns: DTypes, batches: RowSource, sources: Mapping[str, str]
) -> Table:
    """``sources`` has the attribute that each column comes from."""
    size, las = float(grid.transform.voxel_size.min()), las_notes_of(grid)
    declared = las.get("no_data", {})
    scalars = (name for name in sources if not columns[name].shape)
    no_data = {name: declared[sources[name]] for name in scalars if sources[name] in declared}
    crs = grid.notes.get("crs")
    return Table(grid.source, count, columns, batches, size, crs, {**las, "no_data": no_data})


def _batch_rows(columns: DTypes) -> int:
    numbers = sum(math.prod(dtype.shape) for dtype in columns.values())
    return min(_BATCH, _BATCH_NUMBERS // numbers + 1)


def _holds_positions(name: str, array: BlindArray) -> bool:
    """Whether this is the channel that says where in its voxel each voxel's points lie."""
    is_vector = array.dtype.shape == (3,) and array.dtype.base.kind == "f"
    source, reduce = array.notes.get("source", name), array.notes.get("reduce")
    return name == source == "position" and is_vector and reduce != "sum"


def _centres(grid: GridBuffer, cubes: _Cubes) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return grid.transform.to_world(cubes.ijk + (cubes.span - 1) / 2)


def _count_cubes(walk: Walk, expand_tiles: bool) -> int:
    tiles = walk.active_totals[1:]
    in_tiles = voxels_covered([0, *tiles]) if expand_tiles else sum(tiles)
    if in_tiles > MOST_TILE_VOXELS:
        raise VdbtoolError(
            f"{walk.grid.source}: its active tiles stand for {in_tiles:,} voxels, over the limit "
            f"of {MOST_TILE_VOXELS:,}",
            "write a row for each tile with `tiles='keep'`",
        )
    return walk.leaves.voxel_count + in_tiles


def _cubes(walk: Walk, expand_tiles: bool, size: int) -> Iterator[_Cubes]:
    grid, backend = walk.grid, walk.backend
    for voxels in walk.voxels(size):
        value = backend.walk.points_at(grid, voxels.slots)[1] if has_points(grid) else voxels.value
        yield _Cubes(voxels.ijk, 1, value)
    for tiles in walk.tiles(size):
        if not expand_tiles:
            yield _Cubes(tiles.ijk, tiles.span, tiles.value)
            continue
        for span in blocks(len(tiles) * tiles.span**3, size):
            shape = len(tiles), tiles.span, tiles.span, tiles.span
            tile, *offset = np.unravel_index(backend.xp.arange(span.start, span.stop), shape)
            ijk = tiles.ijk[tile] + np.stack(offset, axis=1).astype(np.int32)
            yield _Cubes(ijk, 1, tiles.value[tile])
