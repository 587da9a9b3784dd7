"""Sets of active voxels, as leaves and tiles: their union, intersection and difference.

Nothing here knows about values. Leaves are worked on as whole masks. A tile stays a tile unless
the other set has something finer in it, and is then split only as far as that.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import LEVELS, TILE_DEPTHS, Depth
from vdbtool.grid.layout import LEAF, GridType
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.backend import Backend
from vdbtool.ops.budget import MemoryBudget

LEAF_BYTES = 12 + 64 + 8  #: of an origin, a mask and a start
_ALL = np.uint64(2**64 - 1)


class Region(NamedTuple):
    """Leaves, and the origins of tiles by depth, each in order. None of them overlap.

    Its *rows* are 0 for the background, then one for each voxel of the leaves, then one for each
    tile from the smallest up. A depth with no tiles has no entry.
    """

    leaves: Leaves
    tiles: Mapping[Depth, Array]

    @property
    def row_count(self) -> int:
        return 1 + self.leaves.voxel_count + sum(map(len, self.tiles.values()))

    def tile_rows(self, depth: Depth) -> slice:
        smaller = (len(origins) for below, origins in self.tiles.items() if below < depth)
        first = 1 + self.leaves.voxel_count + sum(smaller)
        return slice(first, first + len(self.tiles.get(depth, ())))


def region_of(leaves: Leaves, tiles: Mapping[Depth, Iterable[Array]], backend: Backend) -> Region:
    """A region from tiles in any order and with repeats. What lies in a larger tile is left out."""
    region = Region(leaves, {})
    for depth in reversed(TILE_DEPTHS):
        if parts := [part for part in tiles.get(depth, ()) if len(part)]:
            origins = backend.xp.concatenate(parts)
            origins = origins[covering(region, origins, depth, backend) == 0]
            if len(origins):
                region = Region(leaves, {depth: distinct(origins, backend), **region.tiles})
    if not region.tiles:
        return region
    outside = covering(region, leaves.origins, Depth.LOWER, backend) == 0
    return Region(
        backend.leaves.unite(leaves.origins[outside], leaves.masks[outside]), region.tiles
    )


def covering(region: Region, origins: Array, depth: Depth, backend: Backend) -> Array:
    """For each of (n, 3) voxels, the int64 row of its tile at ``depth`` or above, or 0."""
    rows = backend.xp.zeros(len(origins), np.int64)
    for above, tiles in region.tiles.items():
        if above >= depth:
            found = backend.leaves.find(tiles, origins & -above.span)
            rows = backend.xp.where(found < 0, rows, found + region.tile_rows(above).start)
    return rows


def union(a: Region, b: Region, backend: Backend) -> Region:
    join = backend.xp.concatenate
    origins, masks = (
        join([a.leaves.origins, b.leaves.origins]),
        join([a.leaves.masks, b.leaves.masks]),
    )
    tiles = {depth: [r.tiles[depth] for r in (a, b) if depth in r.tiles] for depth in TILE_DEPTHS}
    return region_of(backend.leaves.unite(origins, masks), tiles, backend)


def intersection(a: Region, b: Region, backend: Backend) -> Region:
    return _part_of(a, b, True, backend)


def difference(a: Region, b: Region, backend: Backend) -> Region:
    return _part_of(a, b, False, backend)


def _part_of(a: Region, b: Region, inside: bool, backend: Backend) -> Region:
    """What of ``a`` is inside ``b``, or else outside it."""
    leaves, tiles = split(a, b, backend)
    masks = backend.leaves.masks_at(b.leaves, leaves.origins)
    if b.tiles:
        masks[covering(b, leaves.origins, Depth.LOWER, backend) > 0] = _ALL
    kept = {d: t[(covering(b, t, d, backend) > 0) == inside] for d, t in tiles.items()}
    return Region(
        backend.leaves.unite(leaves.origins, leaves.masks & (masks if inside else ~masks)),
        {depth: origins for depth, origins in kept.items() if len(origins)},
    )


def split(region: Region, around: Region, backend: Backend) -> Region:
    """The same voxels, in tiles that each lie inside one of ``around``'s, or meet nothing."""
    if not region.tiles:
        return region
    xp, tiles, pieces = backend.xp, {}, region.leaves.origins[:0]
    for depth in reversed(TILE_DEPTHS):
        origins = xp.concatenate([pieces, region.tiles.get(depth, pieces[:0])])
        finer = [around.leaves.origins, *(t for d, t in around.tiles.items() if d < depth)]
        holders = distinct(xp.concatenate(finer) & -depth.span, backend)
        is_met = backend.leaves.find(holders, origins) >= 0
        tiles[depth], pieces = [origins[~is_met]], children(origins[is_met], depth, backend)
    return region_of(with_full(region.leaves, pieces, backend), tiles, backend)


def children(origins: Array, depth: Depth, backend: Backend, slots: Array | None = None) -> Array:
    """The origins of all that tiles divide into, or some ``slots``. A lower tile is one leaf."""
    if depth == Depth.LOWER:
        return origins
    level = LEVELS[Depth(depth - 1)]
    offsets = level.slot_offset(np.arange(level.slots) if slots is None else slots)
    check_leaves(len(origins) * len(offsets), backend)
    return (origins[:, None] + backend.asarray(offsets, np.int32)).reshape(-1, 3)


def with_full(leaves: Leaves, origins: Array, backend: Backend) -> Leaves:
    """``leaves``, and leaves at ``origins`` in which every voxel is active."""
    join, masks = backend.xp.concatenate, full_masks(len(origins), backend)
    return backend.leaves.unite(join([leaves.origins, origins]), join([leaves.masks, masks]))


def distinct(origins: Array, backend: Backend) -> Array:
    """The origins of leaves or tiles, in storage order and without repeats."""
    return backend.leaves.unite(origins, full_masks(len(origins), backend)).origins


def full_masks(count: int, backend: Backend) -> Array:
    return backend.xp.full((count, LEAF.slots // 64), _ALL, np.uint64)


def check_leaves(count: int, backend: Backend, remedy: str = "work on a smaller grid") -> None:
    """Refuse work on so many leaves if they, and their union, will not fit."""
    MemoryBudget(backend, GridType.INDEX, remedy=remedy).check_least(2 * LEAF_BYTES * count)
