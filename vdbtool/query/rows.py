"""A grid's voxels or points as a table, whose rows are worked out where the grid is."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from vdbtool.arrays import Array, DTypes, Pair, ceil_div
from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.las.notes import las_notes_of
from vdbtool.formats.reframing import AS_IT_IS, Reframing
from vdbtool.formats.table import Table, TableBatch, TableRows, free_name
from vdbtool.grid.access import Depth, voxels_covered
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.columns import keeps_meaning, named_arrays, value_name, warn_of_unused
from vdbtool.grid.layout import GridType, Semantic
from vdbtool.grid.values import has_points
from vdbtool.kernels.walk import Cells, Walk
from vdbtool.query.points import PointArrays
from vdbtool.threads import blocks

_CPU_BATCH, _GPU_BATCH = 1 << 19, 1 << 21  # numbers, of which a row counts as 8 at least
MOST_TILE_VOXELS = 1 << 30  # one root tile alone stands for 2^36
_POSITION = np.dtype("3f8")


class _TileVoxels(NamedTuple):
    """Voxels of active tiles, each as a cell of its own."""

    ijk: Array
    value: Array
    span: int = 1


_Cubes: TypeAlias = Cells | _TileVoxels


class _VoxelColumn(NamedTuple):
    dtype: np.dtype
    read: Callable[[_Cubes], Array]


def voxel_table(walk: Walk, expand_tiles: bool = True, reframing: Reframing = AS_IT_IS) -> Table:
    """``xyz``, ``ijk``, ``size`` if tiles are kept whole, then the channels or else the value."""
    grid, xp = walk.grid, walk.backend.xp

    def channel_rows(array: BlindArray, cubes: _Cubes) -> Array:
        return walk.backend.lookup.take_rows(grid, array, cubes.value)

    columns = {
        "xyz": _VoxelColumn(_POSITION, partial(_centres, walk)),
        "ijk": _VoxelColumn(np.dtype("3i4"), lambda cubes: cubes.ijk),
    }
    if not expand_tiles:
        columns["size"] = _VoxelColumn(np.dtype("i4"), lambda c: xp.full(len(c.ijk), c.span, "i4"))
    channels = {} if has_points(grid) else named_arrays(grid)
    warn_of_unused(grid, channels.values())
    sources, moves = {}, {"xyz": reframing.move_positions(_POSITION)}
    for name, array in channels.items():
        name = "xyz" if _holds_positions(name, array) else free_name(name, columns)
        columns[name] = _VoxelColumn(array.dtype, partial(channel_rows, array))
        sources[name] = array.notes.get("source", array.name)
        moves[name] = reframing.move_array(array)
    if not channels and grid.grid_type != GridType.MASK:
        dtype = np.dtype("u1") if grid.value_dtype.kind == "b" else grid.value_dtype
        dtype = np.dtype("u4") if has_points(grid) else dtype
        column = _VoxelColumn(dtype, partial(_values, walk, dtype))
        columns[name := free_name(value_name(grid), columns)] = column
        sources[name] = grid.notes.get("value", {}).get("source", "")
        moves[name] = reframing.move_values(grid)

    def read(find: Callable[[], _Cubes], wanted: Collection[str]) -> TableRows:
        cubes = find()
        return {name: columns[name].read(cubes) for name in wanted}

    def batches() -> Iterator[TableBatch]:
        size = _batch_rows(walk, dtypes)
        return (partial(read, find) for find in _cube_tasks(walk, expand_tiles, size))

    dtypes = {name: column.dtype for name, column in columns.items()}
    table = _table(walk, _count_cubes(walk, expand_tiles), dtypes, batches, sources)
    return reframing.table(table, moves)


def point_table(walk: Walk, reframing: Reframing = AS_IT_IS, offsets: str | None = None) -> Table:
    """``xyz`` and the attributes, voxel by voxel.

    ``offsets`` names a column of ``voxel_offsets`` to take the place of ``xyz``.
    """
    grid, stored = walk.grid, PointArrays(walk.grid)
    in_world = stored.encoding.space == Semantic.WORLD
    columns = {"xyz": stored.encoding.dtype if in_world else _POSITION}
    moves = {"xyz": reframing.move_positions(columns["xyz"])}
    if offsets:
        columns, moves = {offsets: np.dtype("3f4")}, {}
    arrays = list(named_arrays(grid).items())
    warn_of_unused(grid, [array for _, array in arrays])
    if stored.encoding.is_id:
        warn(f"{grid.source}: the id encoding keeps no positions, so points are at voxels' centres")
        arrays.insert(0, ("point_id" if "id" in dict(arrays) else "id", stored.positions))
    attributes = {}
    for name, array in arrays:
        name = free_name(name, columns)
        attributes[name], columns[name] = array, array.dtype
        moves[name] = reframing.move_array(array)

    def read(find: Callable[[], Pair], wanted: Collection[str]) -> TableRows:
        rows, ijk = find()
        found = {n: stored.take(array, rows) for n, array in attributes.items() if n in wanted}
        if (first := offsets or "xyz") in wanted:
            found[first] = (stored.voxel_offsets if offsets else stored.world_positions)(rows, ijk)
        return found

    def batches() -> Iterator[TableBatch]:
        size = _batch_rows(walk, columns)
        return (partial(read, find) for find in stored.row_tasks(walk, size))

    sources = {name: array.name for name, array in attributes.items()}
    return reframing.table(_table(walk, stored.count, columns, batches, sources), moves)


def _table(
    walk: Walk,
    count: int,
    columns: DTypes,
    batches: Callable[[], Iterator[TableBatch]],
    sources: Mapping[str, str],
) -> Table:
    """``sources`` has the attribute that each column comes from."""
    grid = walk.grid
    size, las = float(grid.transform.voxel_size.min()), las_notes_of(grid)
    declared = las.get("no_data", {})
    scalars = (name for name in sources if not columns[name].shape)
    no_data = {name: declared[sources[name]] for name in scalars if sources[name] in declared}
    crs, las = grid.notes.get("crs"), {**las, "no_data": no_data}
    return Table(grid.source, count, columns, batches, walk.backend, size, crs, las)


def _batch_rows(walk: Walk, columns: DTypes) -> int:
    numbers = sum(math.prod(dtype.shape) for dtype in columns.values())
    return ceil_div(_GPU_BATCH if walk.backend.is_gpu else _CPU_BATCH, max(numbers, 8))


def _holds_positions(name: str, array: BlindArray) -> bool:
    """Whether this is the channel that says where in its voxel each voxel's points lie."""
    is_vector = array.dtype.shape == (3,) and array.dtype.base.kind == "f"
    source = array.notes.get("source", name)
    return name == source == "position" and is_vector and keeps_meaning(array)


def _centres(walk: Walk, cubes: _Cubes) -> Array:
    ijk = walk.backend.table.to_doubles(cubes.ijk)
    with np.errstate(over="ignore", invalid="ignore"):
        return walk.grid.transform.to_world(ijk + (cubes.span - 1) / 2 if cubes.span > 1 else ijk)


def _values(walk: Walk, dtype: np.dtype, cubes: _Cubes) -> Array:
    if isinstance(cubes, Cells) and cubes.depth == Depth.LEAF and has_points(walk.grid):
        return walk.backend.walk.points_at(walk.grid, cubes.slots)[1].astype(dtype)
    return cubes.value.astype(dtype.base, copy=False)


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


def _cube_tasks(walk: Walk, expand_tiles: bool, size: int) -> Iterator[Callable[[], _Cubes]]:
    yield from walk.cell_tasks(Depth.LEAF, size)
    for depth in (Depth.ROOT, Depth.UPPER, Depth.LOWER):
        if not expand_tiles:
            yield from walk.cell_tasks(depth, size)
            continue
        for tiles in walk.cells(depth, size):
            for rows in blocks(len(tiles) * tiles.span**3, size):
                yield partial(_expand, walk, tiles.ijk, tiles.value, tiles.span, rows)


def _expand(walk: Walk, origins: Array, values: Array, span: int, rows: slice) -> _TileVoxels:
    """Some of the voxels of tiles, which are numbered tile by tile."""
    numbers = walk.backend.xp.arange(rows.start, rows.stop)
    tile, *offset = np.unravel_index(numbers, (len(origins), span, span, span))
    return _TileVoxels(origins[tile] + np.stack(offset, axis=1).astype(np.int32), values[tile])
