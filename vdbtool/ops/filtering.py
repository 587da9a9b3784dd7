"""Keep the voxels that meet a condition, lie in a box or have a flag."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.errors import UsageError
from vdbtool.grid.access import LEVELS, Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, node_layout
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk
from vdbtool.ops.budget import no_room
from vdbtool.ops.conditions import Box
from vdbtool.ops.expression import Term
from vdbtool.ops.fields import VoxelField, unpack_field
from vdbtool.ops.regions import (
    LEAF_BYTES,
    Region,
    children,
    covering,
    distinct,
    full_masks,
    region_of,
)
from vdbtool.ops.restriction import restrict
from vdbtool.ops.voxel_conditions import VoxelCondition
from vdbtool.threads import blocks
from vdbtool.wording import byte_size

_CPU_VOXELS, _GPU_VOXELS, _CUBES = 1 << 21, 1 << 26, 1 << 17  # that are tested at a time
_REMEDY = "crop the grid first, or test only values, which splits no tile"


def filter_grid(
    grid: GridBuffer,
    backend: Backend,
    where: Term | None = None,
    crop: Box | None = None,
    keep: Array | None = None,
) -> GridBuffer:
    """The voxels that pass every test that is given.

    ``keep`` has a boolean for each row of ``Walk.coordinates``, and so says nothing of tiles.
    """
    grid = grid.moved(backend.asarray)
    field = unpack_field(grid, backend)
    leaves, tiles = field.region
    masks = leaves.masks if keep is None else _flagged(grid, leaves, keep, backend)
    if where is None and crop is None:
        region = Region(backend.leaves.unite(leaves.origins, masks), tiles)
        return restrict(grid, field, region, backend)
    condition, join = VoxelCondition(grid, field, where, crop, backend), backend.xp.concatenate
    passed, first = [], 1
    for _, some in _batches(leaves, backend):
        passed.append(condition.on_voxels(some, slice(first, first + some.voxel_count)))
        first += some.voxel_count
    origins, masks = leaves.origins, join(passed) & masks
    whole: dict[Depth, list[Array]] = {}
    if tiles:
        whole, cut, cut_masks = _sifted(field, condition, backend)
        origins, masks = join([origins, cut]), join([masks, cut_masks])
    region = region_of(backend.leaves.unite(origins, masks), whole, backend)
    return restrict(grid, field, region, backend)


def _flagged(grid: GridBuffer, leaves: Leaves, keep: Array, backend: Backend) -> Array:
    """The masks of ``leaves`` that flags leave, which are in the order of the grid's root."""
    if keep.dtype != bool or keep.shape != (leaves.voxel_count,):
        wanted = f"a boolean for each of the {leaves.voxel_count:,} rows of voxels()"
        raise UsageError(f"a filter needs {wanted}, not {keep.dtype} of shape {keep.shape}")
    if grid.as_built:
        return backend.adjacent.select(leaves, backend.asarray(keep))
    stored = Walk(grid, backend).leaves
    masks = backend.adjacent.select(stored, backend.asarray(keep))
    return masks[backend.leaves.find(leaves.origins, stored.origins).argsort()]


def _batches(leaves: Leaves, backend: Backend) -> Iterator[tuple[slice, Leaves]]:
    """Some leaves at a time, so that their coordinates take little memory."""
    size = _GPU_VOXELS if backend.is_gpu else _CPU_VOXELS
    if leaves.voxel_count <= size:
        yield slice(None), leaves
        return
    edges = to_host(leaves.starts).searchsorted(range(0, leaves.voxel_count, size)).tolist()
    for span in starmap(slice, pairwise([*edges, len(leaves.masks)])):
        masks = leaves.masks[span]
        yield span, Leaves(leaves.origins[span], masks, *backend.walk.bit_starts(masks))


def _sifted(
    field: VoxelField, condition: VoxelCondition, backend: Backend
) -> tuple[dict[Depth, list[Array]], Array, Array]:
    """What passes of the tiles: whole tiles by depth, and the origins and masks of leaves."""
    whole, unsettled = _settled(field, condition, backend)
    origins = backend.asarray(unsettled)
    masks = full_masks(len(origins), backend)
    rows = covering(field.region, origins, Depth.LOWER, backend)
    for span, some in _batches(Leaves(origins, masks, *backend.walk.bit_starts(masks)), backend):
        masks[span] = condition.on_voxels(some, rows[span].repeat(LEAF.slots))
    # What could not be settled may pass whole all the same, and is then a tile again.
    counts = np.diff(to_host(backend.walk.bit_starts(masks)[0]))
    whole[Depth.LOWER].append(unsettled[counts == LEAF.slots])
    for below, depth in ((Depth.LOWER, Depth.UPPER), (Depth.UPPER, Depth.ROOT)):
        parts = np.concatenate([unsettled[:0], *whole[below]]) & -depth.span
        parts = parts[to_host(covering(field.region, backend.asarray(parts), depth, backend)) > 0]
        holders = distinct(parts, CPU)
        counts = np.bincount(CPU.leaves.find(holders, parts))
        whole[depth].append(holders[counts == LEVELS[below].slots])
    return {d: [*map(backend.asarray, parts)] for d, parts in whole.items()}, origins, masks


def _settled(
    field: VoxelField, condition: VoxelCondition, backend: Backend
) -> tuple[dict[Depth, list[np.ndarray]], np.ndarray]:
    """The tiles and parts of tiles that surely pass, and the blocks of 8³ voxels left to test."""
    whole, unsettled = defaultdict(list), [np.empty((0, 3), np.int32)]
    leaf_bytes = node_layout(field.info.grid_type).leaf.itemsize + 2 * LEAF_BYTES
    volume = sum(len(origins) * depth.span**3 for depth, origins in field.region.tiles.items())
    size = seen = 0  # the bytes of the leaves so far, and the voxels that they were found among

    def sift(origins: np.ndarray, rows: np.ndarray, depth: Depth, home: Depth) -> None:
        nonlocal size, seen
        must, may = condition.on_cubes(origins, rows, depth, home)
        whole[depth].append(origins[must])
        origins, rows = origins[may & ~must], rows[may & ~must]
        seen += (len(must) - len(origins)) * depth.span**3
        if depth == Depth.LOWER:
            unsettled.append(origins)
            size, seen = size + len(origins) * leaf_bytes, seen + len(origins) * LEAF.slots
            if len(origins) and not backend.has_room(size):
                need = f"about {byte_size(size * volume // seen)}"
                raise no_room("the split tiles", need, backend, _REMEDY)
            return
        slots = LEVELS[below := Depth(depth - 1)].slots
        for span in blocks(len(origins), _CUBES // slots):
            sift(children(origins[span], depth, CPU), rows[span].repeat(slots), below, home)

    for depth, origins in field.region.tiles.items():
        rows = field.region.tile_rows(depth)
        sift(to_host(origins), np.arange(rows.start, rows.stop), depth, depth)
    return whole, np.concatenate(unsettled)
