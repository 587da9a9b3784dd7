"""The least and the greatest of something over each node's active voxels and tiles."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from vdbtool.grid.access import Depth
from vdbtool.grid.layout import EMPTY_BOX
from vdbtool.kernels.walk import Cells, Walk

#: For each depth up to the root, (nodes, 2, ...). Where nothing is active, least > greatest.
Bounds: TypeAlias = dict[Depth, np.ndarray]

_OCTETS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_LOWEST_BIT, _HIGHEST_BIT = _OCTETS.argmax(axis=1), 7 - _OCTETS[:, ::-1].argmax(axis=1)


def active_boxes(walk: Walk) -> Bounds:
    """Inclusive int32 index boxes."""
    origins = walk.origins(Depth.LEAF)
    boxes = np.empty((len(origins), 2, 3), np.int32)
    for first, masks in walk.active_masks(Depth.LEAF):
        rows = slice(first, first + len(masks))
        boxes[rows] = origins[rows, None] + _mask_boxes(masks)
        boxes[rows][~masks.any(axis=1)] = EMPTY_BOX
    empty = np.array(EMPTY_BOX, np.int32)
    return _fold_up(walk, boxes, empty, lambda tiles: (tiles.ijk, tiles.ijk + (tiles.span - 1)))


def value_ranges(walk: Walk) -> Bounds:
    """For a grid of real scalars. NaN is passed over."""
    dtype = walk.grid.layout.value
    low, high = (
        (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    empty = np.array([high, low], dtype)
    ranges = np.tile(empty, (len(walk.nodes(Depth.LEAF).offset), 1))
    for voxels in walk.voxels():
        _include(ranges, voxels.owner, voxels.value, voxels.value)
    return _fold_up(walk, ranges, empty, lambda tiles: (tiles.value, tiles.value))


def _mask_boxes(masks: np.ndarray) -> np.ndarray:
    """A leaf's mask has a word for each x, in that a byte for each y, in that a bit for each z."""
    yz = np.bitwise_or.reduce(masks, axis=1).view(np.uint8).reshape(-1, 8)
    x, y = (np.packbits(used != 0, axis=1, bitorder="little")[:, 0] for used in (masks, yz))
    axes = np.stack([x, y, np.bitwise_or.reduce(yz, axis=1)], axis=1)
    return np.stack([_LOWEST_BIT[axes], _HIGHEST_BIT[axes]], axis=1)


def _fold_up(
    walk: Walk,
    leaves: np.ndarray,
    empty: np.ndarray,
    of_tiles: Callable[[Cells], tuple[np.ndarray, np.ndarray]],
) -> Bounds:
    bounds = {Depth.LEAF: leaves}
    for depth in (Depth.LOWER, Depth.UPPER, Depth.ROOT):
        below = Depth(depth - 1)
        here = bounds[depth] = np.repeat([empty], len(walk.origins(depth)), axis=0)
        _include(here, walk.nodes(below).parent, bounds[below][:, 0], bounds[below][:, 1])
        for tiles in walk.cells(depth):
            _include(here, tiles.owner, *of_tiles(tiles))
    entries = np.concatenate([bounds[Depth.ROOT], [empty]])
    bounds[Depth.ROOT] = np.array([[entries[:, 0].min(axis=0), entries[:, 1].max(axis=0)]])
    return bounds


def _include(bounds: np.ndarray, owner: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Widen each owner's bounds. ``owner`` is ascending."""
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    rows = owner[starts]
    bounds[rows, 0] = np.fmin(bounds[rows, 0], np.fmin.reduceat(low, starts))
    bounds[rows, 1] = np.fmax(bounds[rows, 1], np.fmax.reduceat(high, starts))
