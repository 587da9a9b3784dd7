"""The union of a part's runs: its leaves, then its voxels, then its points, each worked out once.

A *record* is one run's leaf and an *entry* one run's voxel. Both are listed run by run, so a stable
sort keeps a voxel's points in input order. NumPy's stable sort merges the stretches that are in
order already, and these arrays go from one file to another, so all of this stays on the host.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vdbtool.grid.layout import LEAF
from vdbtool.kernels.cpu.masks import run_heads
from vdbtool.survey.partition import Part
from vdbtool.survey.runs import count_bits, starts_of
from vdbtool.survey.spill import read_joined


class _Merge(NamedTuple):
    order: np.ndarray  #: the records or entries, by the leaf or the voxel that they join
    heads: np.ndarray  #: true at the first in ``order`` of each leaf or voxel

    def numbers(self) -> np.ndarray:
        """The leaf of each record, or the voxel of each entry."""
        numbers = np.empty(len(self.order), np.int64)
        numbers[self.order] = np.cumsum(self.heads) - 1
        return numbers

    def starts(self, lengths: np.ndarray) -> np.ndarray:
        """Where each leaf's or voxel's points begin, given each record's or entry's number."""
        return starts_of(lengths.take(self.order))[np.append(self.heads, True)]


class Group(NamedTuple):
    """The points of consecutive voxels, run by run."""

    voxels: slice
    numbers: np.ndarray  #: uint32: each point's voxel, counted from the first of ``voxels``
    rows: list[slice]  #: in each span's run


class Overlay:
    def __init__(self, part: Part) -> None:
        self.part = part
        keys = read_joined([span.run.keys[span.leaves] for span in part])
        self._masks = read_joined([span.run.masks[span.leaves] for span in part])
        order = np.argsort(keys, kind="stable")
        keys = keys.take(order)
        self._records = _Merge(order, run_heads(keys))
        self.keys = keys[self._records.heads]

    @cached_property
    def masks(self) -> np.ndarray:
        order, heads = self._records
        masks = self._masks.take(order[heads], axis=0)
        leaves, others = np.cumsum(heads)[~heads] - 1, self._masks.take(order[~heads], axis=0)
        firsts = np.flatnonzero(run_heads(leaves))
        masks[leaves[firsts]] |= np.bitwise_or.reduceat(others, firsts)
        return masks

    def fullest_leaf(self) -> int:
        points = np.concatenate([np.diff(span.read_firsts()[:, 1]) for span in self.part])
        return int(np.diff(self._records.starts(points)).max())

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each voxel's points begin, and where the last one's end."""
        return self._entries.starts(self._counts)

    def point_order(self) -> np.ndarray:
        """The rows of ``read_column``, by voxel and then in input order."""
        order = self._entries.order
        counts = self._counts.take(order)
        targets = starts_of(counts)
        rows = np.repeat(starts_of(self._counts).take(order) - targets[:-1], counts)
        rows += np.arange(len(rows))
        return rows

    def read_column(self, column: int, rows: list[slice] | None = None) -> np.ndarray:
        """A column of all the points, or of a group's, run by run."""
        pairs = zip(self.part, rows or [span.points for span in self.part], strict=True)
        return read_joined([span.run.columns[column][points] for span, points in pairs])

    def groups(self, most: int) -> Iterator[Group]:
        """All the voxels, in groups of at most ``most`` points. No voxel may have more."""
        numbers, firsts = self._entries.numbers(), starts_of(self._counts)
        edges = starts_of(np.array([span.sizes[1] for span in self.part])).tolist()
        begin = 0
        while begin < len(self.starts) - 1:
            end = int(np.searchsorted(self.starts, self.starts[begin] + most, "right")) - 1
            rows = []
            for span, low, high in zip(self.part, edges, edges[1:], strict=False):
                entries = low + np.searchsorted(numbers[low:high], [begin, end])
                rows.append(slice(*(firsts[entries] - firsts[low] + span.points.start).tolist()))
            chosen = (numbers >= begin) & (numbers < end)
            own = np.repeat((numbers[chosen] - begin).astype(np.uint32), self._counts[chosen])
            yield Group(slice(begin, end), own, rows)
            begin = end

    @cached_property
    def _counts(self) -> np.ndarray:
        """Each entry's points."""
        return read_joined([s.run.counts[s.voxels] for s in self.part if s.run.counts is not None])

    @cached_property
    def _entries(self) -> _Merge:
        places = np.flatnonzero(np.unpackbits(self._masks.view("u1"), bitorder="little").view("?"))
        moves = (self._records.numbers() - np.arange(len(self._masks))) * LEAF.slots
        places += np.repeat(moves, count_bits(self._masks))
        order = np.argsort(places, kind="stable")
        return _Merge(order, run_heads(places.take(order)))
