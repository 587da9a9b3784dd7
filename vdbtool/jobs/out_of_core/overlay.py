"""The union of a part's runs: its leaves, then its voxels, each worked out once."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vdbtool.jobs.out_of_core.partition import Part
from vdbtool.jobs.out_of_core.spill import read_joined
from vdbtool.kernels.cpu.join import merge_entries
from vdbtool.kernels.cpu.masks import run_heads, starts_of
from vdbtool.kernels.joining import LeafRecords, Merge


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
        self._records = Merge(order, run_heads(keys))
        self.keys = keys[self._records.heads]

    @cached_property
    def masks(self) -> np.ndarray:
        order, heads = self._records
        masks = self._masks.take(order[heads], axis=0)
        leaves, others = np.cumsum(heads)[~heads] - 1, self._masks.take(order[~heads], axis=0)
        firsts = np.flatnonzero(run_heads(leaves))
        masks[leaves[firsts]] |= np.bitwise_or.reduceat(others, firsts)
        return masks

    @cached_property
    def leaf_starts(self) -> np.ndarray:
        """Where each leaf's points begin, and where the last one's end."""
        return self._records.starts(self._points)

    @property
    def records(self) -> LeafRecords:
        return LeafRecords(self._records, self._masks, self._points, self._counts)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each voxel's points begin, and where the last one's end."""
        return self._entries.starts(self._counts)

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
    def _points(self) -> np.ndarray:
        """Each record's points."""
        return np.concatenate([np.diff(span.read_firsts()[:, 1]) for span in self.part])

    @cached_property
    def _entries(self) -> Merge:
        return merge_entries(self._records, self._masks)[0]
