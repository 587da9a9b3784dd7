"""A grid's voxels, or a point grid's points, as a table that is read a batch at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.table import Batch, Table, free_name
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import named_arrays, value_name
from vdbtool.grid.layout import GridType, Semantic
from vdbtool.grid.values import has_points, point_ranges, value_dtype
from vdbtool.kernels.walk import BATCH, Cells, Walk
from vdbtool.query.points import PointArrays, walk_points

MOST_TILE_VOXELS = 1 << 30  # one root tile alone stands for 2^36
_POSITION = np.dtype("3f8")


class _Cubes(NamedTuple):
    ijk: np.ndarray
    span: int
    value: np.ndarray


class _Column(NamedTuple):
    dtype: np.dtype
    read: Callable[[_Cubes], np.ndarray]


def voxel_table(walk: Walk, expand_tiles: bool = True) -> Table:
    """``xyz``, ``ijk``, ``size`` if tiles are kept whole, then the channels or else the value."""
    grid = walk.grid
    columns = {
        "xyz": _Column(_POSITION, partial(_centres, grid)),
        "ijk": _Column(np.dtype("3i4"), lambda cubes: cubes.ijk),
    }
    if not expand_tiles:
        columns["size"] = _Column(np.dtype("i4"), lambda c: np.full(len(c.ijk), c.span, np.int32))
    channels = {} if has_points(grid) else named_arrays(grid)
    for name, array in channels.items():
        name = "xyz" if _holds_positions(name, array) else free_name(name, columns)
        columns[name] = _Column(array.dtype, partial(_channel_rows, grid, array))
    if not channels and grid.grid_type != GridType.MASK:
        dtype = _value_dtype(grid)
        column = _Column(dtype, lambda cubes: cubes.value.astype(dtype.base, copy=False))
        columns[free_name(value_name(grid), columns)] = column

    def batches(wanted: Collection[str]) -> Iterator[Batch]:
        for cubes in _cubes(walk, expand_tiles):
            yield {name: columns[name].read(cubes) for name in wanted}

    dtypes = {name: column.dtype for name, column in columns.items()}
    return _table(grid, _count_cubes(walk, expand_tiles), dtypes, batches)


def point_table(walk: Walk) -> Table:
    """``xyz`` and the attributes, voxel by voxel."""
    grid, stored = walk.grid, PointArrays(walk.grid)
    in_world = stored.encoding.space == Semantic.WORLD
    columns = {"xyz": stored.encoding.dtype if in_world else _POSITION}
    arrays = list(named_arrays(grid).items())
    if stored.encoding.is_id:
        warn(f"{grid.source}: the id encoding keeps no positions, so points are at voxels' centres")
        arrays.insert(0, ("point_id" if "id" in dict(arrays) else "id", stored.positions))
    attributes = []
    for name, array in arrays:
        attributes.append(array._replace(name=free_name(name, columns)))
        columns[attributes[-1].name] = array.dtype

    def batches(wanted: Collection[str]) -> Iterator[Batch]:
        chosen, left = [array for array in attributes if array.name in wanted], stored.count
        for ijk, xyz, values in walk_points(walk, attributes=chosen):
            left -= len(ijk)
            yield values | {"xyz": grid.transform.to_world(ijk) if xyz is None else xyz}
        if left:
            raise grid.fault(f"{left:,} of its {stored.count:,} points are in no voxel")

    return _table(grid, stored.count, columns, batches)


def _table(
    grid: GridBuffer,
    count: int,
    columns: Mapping[str, np.dtype],
    batches: Callable[[Collection[str]], Iterator[Batch]],
) -> Table:
    size = float(grid.transform.voxel_size.min())
    return Table(grid.source, count, columns, batches, size, grid.notes.get("crs"))


def _holds_positions(name: str, array: BlindArray) -> bool:
    """Whether this is the channel that says where in its voxel each voxel's points lie."""
    is_vector = array.dtype.shape == (3,) and array.dtype.base.kind == "f"
    source, reduce = array.notes.get("source", name), array.notes.get("reduce")
    return name == source == "position" and is_vector and reduce != "sum"


def _value_dtype(grid: GridBuffer) -> np.dtype:
    if has_points(grid):
        return np.dtype(np.uint32)
    return np.dtype(np.uint8) if value_dtype(grid).kind == "b" else value_dtype(grid)


def _centres(grid: GridBuffer, cubes: _Cubes) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return grid.transform.to_world(cubes.ijk + (cubes.span - 1) / 2)


def _channel_rows(grid: GridBuffer, array: BlindArray, cubes: _Cubes) -> np.ndarray:
    return grid.take(array, cubes.value)


def _count_cubes(walk: Walk, expand_tiles: bool) -> int:
    in_tiles = sum(len(tiles) * (tiles.span**3 if expand_tiles else 1) for tiles in walk.tiles())
    if in_tiles > MOST_TILE_VOXELS:
        raise VdbtoolError(
            f"{walk.grid.source}: its active tiles stand for {in_tiles:,} voxels, over the limit "
            f"of {MOST_TILE_VOXELS:,}; write a row for each tile with --tiles keep"
        )
    return int(walk.active_counts(Depth.LEAF).sum()) + in_tiles


def _cubes(walk: Walk, expand_tiles: bool) -> Iterator[_Cubes]:
    for voxels in walk.voxels():
        counted = has_points(walk.grid)
        yield _Cubes(
            voxels.ijk, 1, point_ranges(walk.grid, voxels.places)[1] if counted else voxels.value
        )
    for tiles in walk.tiles():
        yield from (
            _expanded(tiles) if expand_tiles else [_Cubes(tiles.ijk, tiles.span, tiles.value)]
        )


def _expanded(tiles: Cells) -> Iterator[_Cubes]:
    shape = (len(tiles), tiles.span, tiles.span, tiles.span)
    total = len(tiles) * tiles.span**3
    for start in range(0, total, BATCH):
        tile, *offset = np.unravel_index(np.arange(start, min(start + BATCH, total)), shape)
        yield _Cubes(
            tiles.ijk[tile] + np.stack(offset, axis=1, dtype=np.int32), 1, tiles.value[tile]
        )
