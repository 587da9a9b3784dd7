"""The voxels and tiles of a coarsened region, and the old rows that each of them is made of."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, Pair
from vdbtool.errors import VdbtoolError
from vdbtool.grid.access import TILE_DEPTHS, Depth
from vdbtool.grid.layout import GridType
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.backend import MAX_POINTS, Backend
from vdbtool.ops.boxes import Boxes, box_pieces, cut, tile_boxes
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.fields import VoxelField, rows_of
from vdbtool.ops.grouping import Grouping
from vdbtool.ops.regions import Region, distinct

CROP = "crop the grid first"
_CHILD_BYTES, _WEIGHTED_CHILD_BYTES = 8, 64  # at least, while they are grouped


class Children(Grouping):
    """The old voxels of a region with no tiles, grouped by the new voxel that they lie in."""

    is_local = True
    volumes: Array | None = None  #: how many old voxels each child stands for, unless that is 1

    def __init__(self, old: Leaves, new: Leaves, factor: int, backend: Backend) -> None:
        self._old, self._new, self._factor, self.most = old, new, factor, factor**3
        self.count, self.kept, self.backend = new.voxel_count, old.voxel_count, backend
        _check_room(self.kept, _CHILD_BYTES, backend)
        if factor == 2:
            self.order, self.starts = backend.resample.group_by_two(old, new)

    @cached_property
    def numbers(self) -> Array:  # type: ignore[override]
        return self.backend.resample.parent_rows(self._old, self._new, self._factor)

    def take(self, rows: Array) -> Array:
        """Each child's row, from a column of the old field."""
        return rows[1:]


class TileParts(NamedTuple):
    """What old tiles become: new tiles, and boxes of old voxels that lie in one new leaf each."""

    tiles: dict[Depth, Array]
    tile_rows: list[Array]  #: the old row that fills each new tile, from the smallest depth up
    boxes: Boxes
    pieces: Pair  #: each box's new voxels


class TiledChildren(Children):
    """A child is also the part of an old tile that lies in a new voxel, or what fills a new tile.

    ``in_storage_order`` costs a sort, and puts the tiles' parts where their voxels would be stored.
    """

    def __init__(
        self,
        old: Region,
        new: Region,
        parts: TileParts,
        factor: int,
        backend: Backend,
        *,
        in_storage_order: bool,
    ) -> None:
        xp, voxels = backend.xp, old.leaves.voxel_count
        pieces = Leaves(*parts.pieces, *backend.walk.bit_starts(parts.pieces[1]))
        tile_count = new.row_count - 1 - new.leaves.voxel_count
        _check_room(voxels + pieces.voxel_count + tile_count, _WEIGHTED_CHILD_BYTES, backend)
        positions = backend.walk.list_bits(pieces.masks)
        numbers = [
            backend.resample.parent_rows(old.leaves, new.leaves, factor),
            backend.leaves.voxel_map(pieces, new.leaves).astype(np.uint32),
            xp.arange(new.leaves.voxel_count, new.row_count - 1, dtype=np.uint32),
        ]
        rows = [parts.boxes.rows[positions >> 9], *parts.tile_rows]
        rows = [xp.arange(1, 1 + voxels, dtype=np.uint32), *(r.astype(np.uint32) for r in rows)]
        volumes = [
            xp.ones(voxels, np.int64),
            _overlaps(parts.boxes, pieces.origins, positions, factor, backend),
            xp.full(tile_count, factor**3 if tile_count else 0, np.int64),
        ]
        columns = [xp.concatenate(each) for each in (numbers, rows, volumes)]
        if in_storage_order:
            places = _storage_places(old, backend)[columns[1]]
            _, order = backend.sort.sort_pairs(places, None, old.row_count.bit_length())
            columns = [column[order] for column in columns]
        parents, self._sources, self.volumes = columns
        Grouping.__init__(self, parents, new.row_count - 1, backend)

    def take(self, rows: Array) -> Array:
        return self.backend.rows.gather(rows, self._sources)


def divide_tiles(field: VoxelField, factor: int, backend: Backend) -> TileParts:
    """From the largest size down, a new cube is a tile if old tiles of one value fill it."""
    xp, boxes = backend.xp, tile_boxes(field.region, backend)
    tiles: dict[Depth, Array] = {}
    tile_rows: list[Array] = []
    for depth in reversed(TILE_DEPTHS):
        side = depth.span * factor
        boxes = cut(boxes, side, backend, CROP)
        if not len(boxes.rows):
            break
        corners = (boxes.low // side * depth.span).astype(np.int32)
        cubes = distinct(corners, backend)
        cube_of = backend.leaves.find(cubes, corners)
        model = xp.empty(len(cubes), np.int64)
        model[cube_of] = boxes.rows  # any will do, since in a tile they are all alike
        agrees = _are_alike(field, boxes.rows, model[cube_of], backend)
        # Sides are multiples of 8, so these doubles are exact for any cube that can be filled.
        filled = xp.bincount(cube_of, (boxes.volumes * agrees).astype(np.float64))
        is_tile = filled == float(side**3)
        if len(origins := cubes[is_tile]):
            tiles, tile_rows = {depth: origins, **tiles}, [model[is_tile], *tile_rows]
            boxes = boxes.where(~is_tile[cube_of])
    pieces = box_pieces(boxes.low // factor, (boxes.high - 1) // factor, backend)
    return TileParts(tiles, tile_rows, boxes, pieces)


def _are_alike(field: VoxelField, some: Array, others: Array, backend: Backend) -> Array:
    """Whether each pair of rows has the same bits in every column."""
    alike = backend.xp.ones(len(some), bool)
    for rows in map(rows_of, field.columns):
        bits = rows.view(f"u{rows.itemsize}").reshape(len(rows), -1)
        alike &= (bits[some] == bits[others]).all(axis=1)
    return alike


def _overlaps(
    boxes: Boxes, origins: Array, positions: Array, factor: int, backend: Backend
) -> Array:
    """How many of its box's old voxels lie in the new voxel at each of the pieces' positions."""
    low = (origins[:, :, None] + backend.xp.arange(8)) * factor
    high = backend.xp.minimum(low + factor, boxes.high[:, :, None])
    lengths = (high - backend.xp.maximum(low, boxes.low[:, :, None])).ravel()
    x, y, z = positions >> 6 & 7, positions >> 3 & 7, positions & 7
    first = 24 * (positions >> 9)
    return lengths[first + x] * lengths[first + 8 + y] * lengths[first + 16 + z]


def _storage_places(region: Region, backend: Backend) -> Array:
    """For each row, the uint32 place of its leaf or tile among all leaves and tiles."""
    xp, leaves = backend.xp, region.leaves
    origins = xp.concatenate([leaves.origins, *(region.tiles[d] for d in sorted(region.tiles))])
    places = backend.leaves.find(distinct(origins, backend), origins).astype(np.uint32)
    leaf_of = backend.walk.list_bits(leaves.masks) >> 9
    return xp.concatenate([places[:1], places[leaf_of], places[len(leaves.origins) :]])


def _check_room(children: int, each: int, backend: Backend) -> None:
    if children > MAX_POINTS:
        cause = f"{children:,} values would be reduced, and the limit is {MAX_POINTS:,}"
        raise VdbtoolError(cause, CROP)
    MemoryBudget(backend, GridType.INDEX, remedy=CROP).check_least(children * each)
