"""Leaves of several runs that are to become one grid's, on either back end.

A *record* is one run's leaf and an *entry* one run's voxel. Both are listed run by run, so a stable
sort keeps a voxel's points in input order.
"""

from typing import NamedTuple

import numpy as np

from vdbtool.kernels.cpu.masks import starts_of


class Merge(NamedTuple):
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


class LeafRecords(NamedTuple):
    """On the host. There are fewer than 2^32 points, and at most 65,535 in a joined leaf."""

    merge: Merge
    masks: np.ndarray  #: (records, 8) uint64
    points: np.ndarray  #: of each record
    counts: np.ndarray  #: uint32: the points of each entry
