"""Operations on level sets, whose inactive voxels and tiles tell inside from outside by sign.

Distances are worked on as *keys*: signed integers of the same width and in the same order. The
least key stands for inactive and inside, and the greatest for inactive and outside. So CSG is a
minimum or a maximum, ``~key`` negates, and no back end rounds anything. NaN counts as outside.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vdbtool.arrays import Array
from vdbtool.errors import VdbtoolError
from vdbtool.grid.access import TILE_DEPTHS, Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.columns import warn_of_unused
from vdbtool.grid.layout import LEAF, MAX_NAME_BYTES, BlindClass
from vdbtool.grid.volume import GridInfo, Leaves, Tiles, Volume
from vdbtool.kernels.backend import Backend
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.conditions import mark_rows
from vdbtool.ops.convert import widened
from vdbtool.ops.expression import parse_condition
from vdbtool.ops.fields import without_notes
from vdbtool.ops.pack import pack
from vdbtool.ops.regions import Region, covering, distinct, full_masks, split, union
from vdbtool.ops.unpack import unpack
from vdbtool.threads import blocks

_CPU_BATCH, _GPU_BATCH = 1 << 12, 1 << 16  # leaves
_SMALLER = "work on a smaller grid"

#: From the origins of n leaves, or of n tiles at a depth, to their (n, 512) or (n, 1) keys.
_KeysAt = Callable[[Array, Depth], Array]


def csg(
    operation: str,
    first: GridBuffer,
    second: GridBuffer,
    notes: Mapping[str, Any] | None,
    backend: Backend,
) -> GridBuffer:
    """The union, intersection or difference of two solids, with these ``notes``.

    The result has the narrower band, since no more is known of both, and the wider type.
    """
    a, b = _LevelSet(first, backend), _LevelSet(second, backend)
    wider = max(a, b, key=lambda side: side.dtype.itemsize)
    background = min(a.background, b.background)
    pick = backend.xp.minimum if operation == "union" else backend.xp.maximum

    def keys_at(origins: Array, depth: Depth) -> Array:
        own, other = (side.keys(origins, depth, wider.dtype, background) for side in (a, b))
        return pick(own, ~other if operation == "difference" else other)

    cells = union(split(a.cells, b.cells, backend), split(b.cells, a.cells, backend), backend)
    info = a.volume.info._replace(
        grid_type=wider.volume.info.grid_type,
        background=wider.dtype.type(background).tobytes(),
        notes=notes,
    )
    return a.pack(info, cells, keys_at)


def keep_band(grid: GridBuffer, region: Region, backend: Backend) -> GridBuffer:
    """A level set in which only ``region`` stays active. The rest keeps its sign."""
    level_set = _LevelSet(grid, backend)

    def keys_at(origins: Array, depth: Depth) -> Array:
        keys = level_set.keys(origins, depth, level_set.dtype, level_set.background)
        is_kept = (covering(region, origins, depth, backend) > 0)[:, None]
        if depth == Depth.LEAF:
            is_kept = is_kept | _flags(backend.leaves.masks_at(region.leaves, origins), backend)
        return _active_where(is_kept, keys, backend)

    return level_set.pack(level_set.volume.info, split(level_set.cells, region, backend), keys_at)


class _LevelSet:
    """A level set on a back end. Beyond its ``cells``, whole leaves and tiles, all is outside."""

    def __init__(self, grid: GridBuffer, backend: Backend) -> None:
        self._grid, self._backend = grid.moved(backend.asarray), backend
        self.volume = volume = unpack(self._grid, backend)
        self.dtype, self.background = grid.value_dtype, float(volume.info.background_value)
        if not self.background > 0:
            cause = f"a level set's background must be positive, and is {self.background:g}"
            raise VdbtoolError(f"{grid.source}: {cause}")
        warn_of_unused(grid, ())
        origins = volume.leaves.origins
        whole = backend.leaves.unite(origins, full_masks(len(origins), backend))
        self.cells = Region(whole, {depth: some.origins for depth, some in volume.tiles.items()})

    def keys(self, origins: Array, depth: Depth, dtype: np.dtype, band: float) -> Array:
        """As ``_KeysAt``, for distances of ``dtype``. A band wider than ``band`` is cut to that."""
        backend, leaves = self._backend, self.volume.leaves
        found = backend.lookup.lookup(self._grid, origins)
        values, active = found.value[:, None], found.active[:, None]
        if depth == Depth.LEAF:
            assert self.volume.values is not None
            values, active = values.repeat(LEAF.slots, axis=1), active.repeat(LEAF.slots, axis=1)
            numbers = backend.leaves.find(leaves.origins, origins)
            own = backend.xp.flatnonzero(numbers >= 0)
            values[own] = self.volume.values[numbers[own]]
            active[own] = _flags(leaves.masks[numbers[own]], backend)
        keys = _to_keys(widened(values, dtype, backend), backend)
        if band < self.background:
            active = active & (keys > _key(-band, dtype)) & (keys < _key(band, dtype))
        return _active_where(active, keys, backend)

    def pack(self, info: GridInfo, cells: Region, keys_at: _KeysAt) -> GridBuffer:
        """A new level set, with this one's long name if it has one, and no count of points."""
        info = without_notes(info, "points")
        is_long = len(info.name.encode(errors="surrogateescape")) > MAX_NAME_BYTES
        names = [c for c in self.volume.columns if c.array.blind_class == BlindClass.GRID_NAME]
        budget = MemoryBudget(self._backend, info.grid_type, remedy=_SMALLER)
        budget.check_least(2 * cells.leaves.voxel_count * info.background_value.itemsize)
        volume = _volume_of(info, cells, keys_at, self._backend)
        named = replace(volume, columns=names[:is_long])
        return pack(named, self._backend, budget.check_size)


def _volume_of(info: GridInfo, cells: Region, keys_at: _KeysAt, backend: Backend) -> Volume:
    """A leaf that is all inside becomes a tile, and whatever is all outside is left out."""
    xp, origins, background = backend.xp, cells.leaves.origins, info.background_value
    limits = np.iinfo(f"i{background.itemsize}")
    conditions = [parse_condition(f"key {c}") for c in (f"> {limits.min}", f"< {limits.max}")]
    values = xp.empty((len(origins), LEAF.slots), background.dtype)
    not_inside, not_outside = (xp.empty_like(cells.leaves.masks) for _ in conditions)
    for span in blocks(len(origins), _GPU_BATCH if backend.is_gpu else _CPU_BATCH):
        keys = keys_at(origins[span], Depth.LEAF)
        values[span] = _distances(keys, background, backend)
        for masks, condition in zip((not_inside, not_outside), conditions, strict=True):
            masks[span] = mark_rows(condition, {"key": keys.ravel()}, keys.size, backend)
    is_inside, is_outside = (_is_empty(masks, backend) for masks in (not_inside, not_outside))

    tiles = {}
    for depth in TILE_DEPTHS:
        places = cells.tiles.get(depth, origins[:0])
        keys = keys_at(places, depth)[:, 0] if len(places) else xp.empty(0, limits.dtype)
        if depth == Depth.LOWER:
            places = xp.concatenate([places, filled := origins[is_inside]])
            keys = xp.concatenate([keys, xp.full(len(filled), limits.min, limits.dtype)])
        places, keys = _in_order(places[keys < limits.max], keys[keys < limits.max], backend)
        if len(places):
            tiles[depth] = Tiles(places, keys > limits.min, _distances(keys, background, backend))

    kept = ~(is_inside | is_outside)
    masks = (not_inside & not_outside)[kept]
    leaves = Leaves(origins[kept], masks, *backend.walk.bit_starts(masks))
    return Volume(info, leaves, values[kept], tiles=tiles)


def _in_order(origins: Array, keys: Array, backend: Backend) -> tuple[Array, Array]:
    ordered, moved = distinct(origins, backend), backend.xp.empty_like(keys)
    moved[backend.leaves.find(ordered, origins)] = keys
    return ordered, moved


def _is_empty(masks: Array, backend: Backend) -> Array:
    starts, _ = backend.walk.bit_starts(masks)
    return starts[1:] == starts[:-1]


def _flags(masks: Array, backend: Backend) -> Array:
    """(n, 512) booleans."""
    bits = backend.xp.unpackbits(masks.view(np.uint8).ravel(), bitorder="little")
    return bits.view(bool).reshape(-1, LEAF.slots)


def _active_where(active: Array, keys: Array, backend: Backend) -> Array:
    """The others keep only their sign. The key of -0 is -1, and that is not inside."""
    limits, where = np.iinfo(keys.dtype), backend.xp.where
    inside, outside = keys.dtype.type(limits.min), keys.dtype.type(limits.max)
    return where(active, keys, where(keys < -1, inside, outside))


def _to_keys(values: Array, backend: Backend) -> Array:
    keys, dtype = _flipped(values.view(f"i{values.itemsize}")), values.dtype
    is_nan = (keys < _key(-np.inf, dtype)) | (keys > _key(np.inf, dtype))
    return backend.xp.where(is_nan, _key(np.nan, dtype), keys)


def _distances(keys: Array, background: Any, backend: Backend) -> Array:
    limits, where, dtype = np.iinfo(keys.dtype), backend.xp.where, background.dtype
    keys = where(keys == limits.min, _key(-background, dtype), keys)
    keys = where(keys == limits.max, _key(background, dtype), keys)
    return _flipped(keys).view(dtype)


def _key(value: float, dtype: np.dtype) -> Any:
    return _flipped(dtype.type(value).view(f"i{dtype.itemsize}"))


def _flipped(bits: Array) -> Array:
    """A float's bits as a key, or the reverse: a negative one counts down from -1."""
    return bits ^ (bits >> 8 * bits.itemsize - 1 & np.iinfo(bits.dtype).max)
