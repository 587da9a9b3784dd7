"""Dilate and erode."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from vdbtool.arrays import Array, pack_bits
from vdbtool.errors import UsageError
from vdbtool.grid.access import LEVELS, TILE_DEPTHS, Depth
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, LEAF
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.backend import Backend
from vdbtool.ops import regions
from vdbtool.ops.bounds import check_reach, may_leave
from vdbtool.ops.fields import (
    carried,
    pack_field,
    refuse_level_set,
    unpack_field,
    without_point_count,
)
from vdbtool.ops.neighborhoods import axes_of, offsets_of
from vdbtool.ops.regions import Region, check_leaves, children, covering, difference
from vdbtool.progress import AdvanceShare, ignore

_FEWER = "take fewer steps"


def dilate(
    grid: GridBuffer,
    backend: Backend,
    steps: int = 1,
    neighbors: int = 26,
    advance: AdvanceShare = ignore,
) -> GridBuffer:
    """New voxels hold the background, or 0 in fog."""
    axes = _checked(grid, steps, neighbors, "dilating")
    field = unpack_field(grid, backend)
    check_reach(grid, field.region, lambda low, high: (low - steps, high + steps), _FEWER, backend)
    region = _dilated(field.region, steps, axes, backend, advance)
    return pack_field(carried(field, region, backend), backend, _FEWER)


def erode(
    grid: GridBuffer,
    backend: Backend,
    steps: int = 1,
    neighbors: int = 26,
    advance: AdvanceShare = ignore,
) -> GridBuffer:
    """What lies within reach of the layer just outside is removed, in rounds that double."""
    axes = _checked(grid, steps, neighbors, "eroding")
    field, done = without_point_count(unpack_field(grid, backend)), 0
    region = field.region
    while done < steps and region.row_count > 1:
        depth = min(done + 1, steps - done)
        outside = difference(_dilated(region, 1, axes, backend), region, backend)
        region = difference(region, _dilated(outside, depth, axes, backend), backend)
        if not done and may_leave(grid, lambda low, high: (low - 1, high + 1)):
            region = difference(region, _at_the_ends(field.region, backend), backend)
        done += depth
        advance(depth / steps)
    return pack_field(carried(field, region, backend), backend)


def _checked(grid: GridBuffer, steps: int, neighbors: int, doing: str) -> int:
    if steps < 0:
        raise UsageError(f"`steps=` must be at least 0, not {steps}")
    axes = axes_of(neighbors)
    refuse_level_set(grid, doing)
    return axes


def _at_the_ends(region: Region, backend: Backend) -> Region:
    """The voxels with a neighbour beyond int32. It is not active, and no region can hold it."""
    leaves = regions.with_full(region.leaves, exposed_blocks(region, backend), backend)
    local, planes = LEAF.slot_offset(np.arange(LEAF.slots)), backend.xp.zeros_like(leaves.masks)
    for axis, end in product(range(3), (INT32_MIN, INT32_MAX)):
        plane = pack_bits(local[None, :, axis] == end % LEAF.span)
        planes[leaves.origins[:, axis] == end & -LEAF.span] |= backend.asarray(plane)
    return Region(backend.leaves.unite(leaves.origins, leaves.masks & planes), {})


def _dilated(
    region: Region, steps: int, axes: int, backend: Backend, advance: AdvanceShare = ignore
) -> Region:
    """Tiles stay as they are, and only their exposed blocks spread."""
    leaves, done = region.leaves, 0
    if region.tiles and steps:
        leaves = regions.with_full(leaves, exposed_blocks(region, backend), backend)
    if steps > LEAF.span and leaves.voxel_count:
        check_leaves(_least_leaves(leaves, steps, axes, backend), backend, _FEWER)
    for stride in _strides(steps, axes) if leaves.voxel_count else ():
        check_leaves(len(leaves.origins), backend, _FEWER)
        if stride == 1:
            leaves = backend.leaves.dilate(leaves, axes)
        else:
            leaves = _leap(leaves, stride, axes, backend)
        advance(((done + stride) ** 2 - done**2) / steps**2)
        done += stride
    return regions.region_of(leaves, {d: [t] for d, t in region.tiles.items()}, backend)


def _strides(steps: int, axes: int) -> Iterator[int]:
    """Steps of 1, and then leaps of whole leaves that grow with what has been done.

    A ball of radius r, and its copies a leap away towards each neighbour, make a whole ball if the
    leap is at most 2r + 1 with 26 neighbours, r / 2 with 18, or r / 3 with 6.
    """
    done = 0
    while left := steps - done:
        leap = min(left, (done // 3, done // 2, 2 * done + 1)[axes - 1]) // LEAF.span * LEAF.span
        stride = leap if leap and not left % LEAF.span else 1
        yield stride
        done += stride


def _leap(leaves: Leaves, stride: int, axes: int, backend: Backend) -> Leaves:
    """No bit is shifted, since whole leaves move. With 26 neighbours, an axis at a time."""
    rounds = np.eye(3, dtype=int)[:, None] * [[-1], [1]] if axes == 3 else [offsets_of(axes)]
    for offsets in rounds:
        source, join = leaves, backend.xp.concatenate
        for offset in offsets:
            check_leaves(len(leaves.origins) + len(source.origins), backend, _FEWER)
            origins, fits = _shifted(source.origins, offset * np.int64(stride), backend)
            origins, masks = (
                join([leaves.origins, origins]),
                join([leaves.masks, source.masks[fits]]),
            )
            leaves = backend.leaves.unite(origins, masks)
    return leaves


def _shifted(origins: Array, offset: np.ndarray, backend: Backend) -> tuple[Array, Array]:
    """Those that stay within int32, and which they are."""
    moved = origins + backend.asarray(offset, np.int64)
    within = (moved >= INT32_MIN) & (moved <= INT32_MAX)
    fits = within[:, 0] & within[:, 1] & within[:, 2]
    return moved[fits].astype(np.int32), fits


def _least_leaves(leaves: Leaves, steps: int, axes: int, backend: Backend) -> int:
    """A lower bound on the result: a voxel's reach covers any cube of this side that it is in."""
    side = 1 << (steps * axes // 3 + 1).bit_length() - 1
    cubes = leaves.origins & -min(side, 2**30)
    count = len(backend.leaves.unite(cubes, leaves.masks).origins)
    ball = (4, 20, 24)[axes - 1] * steps**3 // 3
    return max(count * side**3, ball) // LEAF.slots


def exposed_blocks(region: Region, backend: Backend) -> Array:
    """The blocks of 8³ voxels within tiles that have a face on something other than a tile."""
    xp, pieces = backend.xp, region.leaves.origins[:0]
    for depth in reversed(TILE_DEPTHS):
        origins = xp.concatenate([pieces, region.tiles.get(depth, pieces[:0])])
        is_exposed = xp.zeros(len(origins), bool)
        for offset in offsets_of(1):
            beside, fits = _shifted(origins, offset * depth.span, backend)
            is_exposed[fits] |= covering(region, beside, depth, backend) == 0
            is_exposed |= ~fits
        pieces = children(origins[is_exposed], depth, backend, _rim(depth))
    return pieces


def _rim(depth: Depth) -> np.ndarray:
    """The slots along the faces of the node that a tile would divide into."""
    level = LEVELS[Depth(depth - 1)]
    offsets = level.slot_offset(np.arange(level.slots))
    return np.flatnonzero(((offsets == 0) | (offsets == offsets.max())).any(axis=1))
