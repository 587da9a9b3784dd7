"""A grid with only some of its active voxels: the last step of a filter or an intersection."""

from functools import partial

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import is_level_set, warn_of_unused
from vdbtool.grid.layout import LEAF, MAX_NAME_BYTES, BlindClass, GridType
from vdbtool.grid.values import has_points
from vdbtool.grid.volume import Column, Tiles, Volume
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.walk import Walk
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.fields import VoxelField, carried, carry, pack_field, rows_of, without_point_count
from vdbtool.ops.level_sets import keep_band
from vdbtool.ops.pack import pack
from vdbtool.ops.regions import Region
from vdbtool.ops.unpack import info_of
from vdbtool.threads import blocks

_REMEDY = "keep less of the grid"
_POINTS_AT_ONCE = 1 << 24


def restrict(grid: GridBuffer, field: VoxelField, region: Region, backend: Backend) -> GridBuffer:
    """What of ``grid`` lies in ``region``, which is a part of its ``field``'s.

    A point grid keeps those voxels' points. In a level set, what was negative stays so.
    """
    if is_level_set(grid):
        return keep_band(grid, region, backend)
    if not has_points(grid):
        return pack_field(carried(without_point_count(field), region, backend), backend, _REMEDY)
    volume = _with_points(grid.moved(backend.asarray), field, region, backend)
    return pack(volume, backend, MemoryBudget(backend, grid.grid_type, remedy=_REMEDY).check_size)


def _with_points(grid: GridBuffer, field: VoxelField, region: Region, backend: Backend) -> Volume:
    xp, leaves = backend.xp, region.leaves
    old = _first_points(grid, field.region, backend), rows_of(field.columns[0])
    arrays = _point_arrays(grid, int(old[1].sum()))
    if grid.grid_type == GridType.POINTS and grid.root["background"]:
        raise grid.fault("its background holds points")
    if not backend.measure.all_true(old[1][1 : 1 + field.region.leaves.voxel_count] > 0):
        raise grid.fault("an active voxel holds no points")
    firsts, counts = xp.empty((2, region.row_count), np.int64)
    for rows, out in zip(old, (firsts, counts), strict=True):
        carry(region, field.region, rows.astype(np.int64), out, backend)
    starts = counts.cumsum()  # since row 0 has no points
    total, moves = int(starts[-1]), firsts[1:] - starts[:-1]

    def fill(array: BlindArray, out: Array) -> None:
        stored = array._replace(dtype=array.stored)
        for span in blocks(total, _POINTS_AT_ONCE):
            numbers = xp.arange(span.start, span.stop)
            rows = numbers + moves[starts[1:].searchsorted(numbers, "right")]
            out[span] = backend.lookup.take_rows(grid, stored, rows.view(np.uint64))

    columns = [Column(array.placed(total), partial(fill, array)) for array in arrays]
    if len(grid.name.encode(errors="surrogateescape")) > MAX_NAME_BYTES:
        columns += [Column(a, grid.rows(a)) for a in grid.arrays if _is_name(a)]
    dtype = np.uint16 if grid.grid_type == GridType.POINTS else np.uint32
    in_slots = xp.zeros((len(leaves.masks), LEAF.slots), dtype)
    in_slots.ravel()[backend.walk.list_bits(leaves.masks)] = counts[1 : 1 + leaves.voxel_count]
    tiles = {
        depth: Tiles(origins, xp.ones(len(origins), bool), xp.zeros(len(origins), grid.value_dtype))
        for depth, origins in region.tiles.items()
    }
    info = info_of(grid)
    return Volume(
        info._replace(notes=info.notes and {**info.notes, "points": total}),
        leaves,
        values=in_slots.cumsum(axis=1, dtype=dtype),
        columns=columns,
        tiles=tiles,
        firsts=starts[leaves.starts[:-1]],
        value_count=total,
    )


def _point_arrays(grid: GridBuffer, count: int) -> list[BlindArray]:
    """The positions and the attributes, which must have a row for each of so many points."""
    positions = [array for array in grid.arrays[:1] if not _is_name(array)]
    arrays = positions + [a for a in grid.arrays[1:] if a.blind_class == BlindClass.ATTRIBUTE]
    if positions and positions[0].length != count:
        raise grid.fault(f"its voxels hold {count:,} points, and it has {positions[0].length:,}")
    warn_of_unused(grid, arrays)
    return arrays


def _is_name(array: BlindArray) -> bool:
    return array.blind_class == BlindClass.GRID_NAME


def _first_points(grid: GridBuffer, region: Region, backend: Backend) -> Array:
    """For each of the region's rows, that of its voxel's first point."""
    firsts, start = backend.xp.zeros(region.row_count, np.uint64), 1
    for cells in Walk(grid, backend, sort_root=True).voxels():
        firsts[start : start + len(cells)] = backend.walk.points_at(grid, cells.slots)[0]
        start += len(cells)
    return firsts
