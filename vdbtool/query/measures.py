"""Ranges and histograms of what a grid's active voxels hold, gathered batch by batch."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.layout import GridFlag, GridType
from vdbtool.grid.values import has_points, point_counts
from vdbtool.kernels.walk import BATCH, Cells, Walk

_BINS = 65


class Histogram:
    """Counts of whole numbers in the bins 0, 1, 2-3, 4-7 and so on."""

    def __init__(self, values: np.ndarray | None = None, greatest: int = 2**_BINS) -> None:
        self._greatest = greatest  # that a value can be, which ends the last bin
        self._counts = np.zeros(_BINS, np.int64)
        if values is not None:
            self.add(values)

    def add(self, values: np.ndarray) -> None:
        self._counts += np.bincount(np.frexp(values)[1].clip(0, _BINS - 1), minlength=_BINS)

    def bins(self) -> list[dict[str, int]]:
        """From the first bin that holds anything to the last."""
        used = np.flatnonzero(self._counts)
        return [
            {
                "from": (1 << n) >> 1,
                "to": min((1 << n) - 1, self._greatest),
                "count": int(self._counts[n]),
            }
            for n in (range(used[0], used[-1] + 1) if len(used) else ())
        ]


class PointCounts:
    """How the points are spread over voxels and leaves, for a grid that records it."""

    def __init__(self, walk: Walk) -> None:
        self.per_voxel = Histogram()
        self.per_leaf = np.zeros(len(walk.nodes(Depth.LEAF).offset), np.int64)
        extremes = []
        for voxels in walk.voxels():
            counts = _count_points(walk, voxels)
            self.per_voxel.add(counts)
            np.add.at(self.per_leaf, voxels.owner, counts)
            extremes += [int(counts.min()), int(counts.max())]
        self.range = min(extremes, default=None), max(extremes, default=None)


def count_points(walk: Walk) -> PointCounts | None:
    """For a point grid, or a grid that stores the ``count`` of its voxels' points."""
    grid = walk.grid
    holds_counts = grid.grid_type == GridType.FLOAT and _is_count(grid.notes.get("value", {}))
    return PointCounts(walk) if has_points(grid) or holds_counts or _count_channel(walk) else None


def sum_up(walk: Walk, values: np.ndarray, depth: Depth) -> np.ndarray:
    """From a number for each node at ``depth``, the total for each node or root entry above."""
    totals = np.zeros(len(walk.origins(Depth(depth + 1))), np.int64)
    np.add.at(totals, walk.nodes(depth).parent, values)
    return totals


def value_range(walk: Walk) -> tuple[Any, Any]:
    """The least and greatest active value; of vectors, the shortest and the longest."""
    grid = walk.grid
    if grid.header["flags"] & GridFlag.MIN_MAX and grid.grid_type not in (
        GridType.RGBA8,
        GridType.BOOL,
    ):
        return grid.root["min"].tolist(), grid.root["max"].tolist()
    batches = (cells.value for cells in chain(walk.voxels(), walk.tiles()))
    if not grid.layout.value.shape:
        return _range_of(batches)
    shortest, longest = _by_length(np.concatenate([_by_length(batch) for batch in batches]))
    return shortest.tolist(), longest.tolist()


def channel_range(walk: Walk, channel: BlindArray, is_plain: bool) -> tuple[Any, Any]:
    """By component, over active voxels and tiles. In a plain grid those are all rows but row 0."""
    if is_plain:
        low, high = _range_of(_in_batches(walk.grid.rows(channel)[1:]))
    else:
        cells = chain(walk.voxels(), walk.tiles())
        low, high = _range_of(walk.grid.take(channel, batch.value) for batch in cells)
    if low is None or channel.dtype == channel.stored:
        return low, high
    with np.errstate(invalid="ignore"):
        return tuple(np.array([low, high]).astype(channel.dtype.base).tolist())


def _in_batches(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))


def _range_of(batches: Iterable[np.ndarray]) -> tuple[Any, Any]:
    """NaN is passed over. Components are made contiguous first, which is many times faster."""
    ends = []
    for batch in batches:
        components = np.ascontiguousarray(batch.T)
        ends += [np.fmin.reduce(components, axis=-1), np.fmax.reduce(components, axis=-1)]
    return (np.fmin.reduce(ends).tolist(), np.fmax.reduce(ends).tolist()) if ends else (None, None)


def _by_length(vectors: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        lengths = np.square(vectors, dtype=np.float64).sum(axis=1)
    unknown = np.isnan(lengths)
    return vectors[
        [np.where(unknown, np.inf, lengths).argmin(), np.where(unknown, -1, lengths).argmax()]
    ]


def _is_count(notes: Any) -> bool:
    return notes.get("source") == "count"


def _count_channel(walk: Walk) -> BlindArray | None:
    channels = walk.grid.channels if walk.grid.grid_type == GridType.INDEX else []
    return next((c for c in channels if _is_count(c.notes) and not c.dtype.shape), None)


def _count_points(walk: Walk, voxels: Cells) -> np.ndarray:
    if has_points(walk.grid):
        return point_counts(walk.grid, voxels.places).astype(np.int64)
    channel = _count_channel(walk)
    with np.errstate(invalid="ignore"):
        return (walk.grid.take(channel, voxels.value) if channel else voxels.value).astype(np.int64)
