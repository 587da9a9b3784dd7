"""Ranges and histograms of what a grid's active voxels hold, worked out where the grid is."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.grid.access import Depth, SlotKind
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import narrow
from vdbtool.grid.layout import GridType
from vdbtool.grid.values import has_points
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.reductions import HISTOGRAM_BINS
from vdbtool.kernels.walk import Walk
from vdbtool.threads import blocks

_BATCH_BYTES = 256 << 20  # of a channel's rows, which are copied to be measured


class PointCounts(NamedTuple):
    """How the points are spread over voxels and leaves."""

    per_voxel: np.ndarray  #: a histogram
    per_leaf: Array


def count_points(walk: Walk) -> PointCounts | None:
    """For a point grid, or a grid that stores the ``count`` of its voxels' points."""
    grid, backend, starts = walk.grid, walk.backend, walk.leaves.starts
    channels = grid.channels if grid.grid_type == GridType.INDEX else []
    counted = (c for c in channels if c.notes.get("source") == "count" and not c.dtype.shape)
    channel, value = next(counted, None), grid.notes.get("value", {})
    batches: Iterable[tuple[slice, Array]]
    if has_points(grid):
        batches = ((v.nodes, backend.walk.points_at(grid, v.slots)[1]) for v in walk.voxels())
    elif channel and _is_plain(walk, channel):
        batches = [(slice(0, len(starts) - 1), grid.rows(channel)[1:])]
    elif channel:
        take = backend.lookup.take_rows
        batches = ((v.nodes, take(grid, channel, v.value)) for v in walk.voxels())
    elif grid.grid_type == GridType.FLOAT and value.get("source") == "count":
        batches = ((v.nodes, v.value) for v in walk.voxels())
    else:
        return None
    per_voxel = np.zeros(HISTOGRAM_BINS, np.int64)
    per_leaf = backend.xp.zeros(len(starts) - 1, np.int64)
    for leaves, counts in batches:
        edges = starts[leaves.start : leaves.stop + 1]
        per_voxel += backend.measure.histogram(counts)
        per_leaf[leaves] = backend.measure.sums(counts, edges - edges[0])
    return PointCounts(per_voxel, per_leaf)


def sum_up(walk: Walk, counts: Array, depth: Depth) -> Array:
    """From a count for each node at ``depth``, the total for each node or root entry above."""
    return walk.backend.measure.sums(counts, walk.starts(Depth(depth + 1), SlotKind.CHILD))


def value_range(walk: Walk) -> np.ndarray:
    """The least and the greatest active value; of vectors, the shortest and the longest."""
    grid, backend = walk.grid, walk.backend
    if grid.layout.value.shape:
        ends = [_by_length(values, backend) for values in _active_values(walk)]
        return to_host(_by_length(backend.xp.concatenate(ends), backend))
    if grid.grid_type == GridType.BOOL:
        return _range_of((v.view(np.uint8) for v in _active_values(walk)), backend).astype(bool)
    return _range_of(_active_values(walk), backend)


def channel_range(walk: Walk, channel: BlindArray) -> np.ndarray:
    """By component, over the active voxels and tiles."""
    grid, take = walk.grid, walk.backend.lookup.take_rows
    most = _BATCH_BYTES // channel.stored.itemsize + 1
    if _is_plain(walk, channel):
        rows = grid.rows(channel)[1:]
        return narrow(_range_of((rows[s] for s in blocks(len(rows), most)), walk.backend), channel)
    indices = (index[span] for index in _active_values(walk) for span in blocks(len(index), most))
    return _range_of((take(grid, channel, index) for index in indices), walk.backend)


def _is_plain(walk: Walk, channel: BlindArray) -> bool:
    """Whether all of a channel's rows but the first are those of the leaves' voxels."""
    voxels, *tiles = walk.active_totals
    return channel.length == 1 + voxels and not any(tiles)


def _active_values(walk: Walk) -> Iterator[Array]:
    return (cells.value for cells in chain(walk.voxels(), walk.tiles()))


def _range_of(batches: Iterable[Array], backend: Backend) -> np.ndarray:
    """Of at least one row. A component that is always NaN has NaN for both ends."""
    found = np.array([backend.measure.ranges(batch) for batch in batches])
    low, high = CPU.measure.ranges(found[:, 0])[0], CPU.measure.ranges(found[:, 1])[1]
    ends = np.array([low, high])
    return np.where(low > high, np.nan, ends) if ends.dtype.kind == "f" else ends


def _by_length(vectors: Array, backend: Backend) -> Array:
    wide = backend.xp.empty(vectors.shape, np.float64)
    backend.rows.store(vectors, None, wide)
    with np.errstate(all="ignore"):
        lengths = sum(component * component for component in wide.T)
    unknown = np.isnan(lengths)
    ends = np.where(unknown, np.inf, lengths).argmin(), np.where(unknown, -1, lengths).argmax()
    return vectors[[*map(int, ends)]]
