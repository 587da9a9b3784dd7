"""Runs: a batch's leaves in order, with its points in voxel order, in one spill file."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, starts_of, to_host
from vdbtool.grid.volume import Leaves
from vdbtool.jobs.out_of_core.spill import Stored, spill_file


class Run(NamedTuple):
    origins: Stored  #: of the leaves
    masks: Stored  #: (leaves, 8) uint64
    firsts: Stored  #: (leaves + 1, 2) int64: the voxels and the points before each leaf
    counts: Stored | None  #: each voxel's points as uint32, if more than the tree is wanted
    columns: tuple[Stored, ...]  #: a row for each point
    first_id: int = 0  #: what the ``id`` encoding adds to this run's ids


class Span(NamedTuple):
    """Consecutive leaves of a run, and the rows that belong to them."""

    run: Run
    leaves: slice
    voxels: slice
    points: slice

    def read_firsts(self) -> np.ndarray:
        return self.run.firsts[self.leaves.start : self.leaves.stop + 1].read()

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many leaves, voxels and points."""
        return tuple(rows.stop - rows.start for rows in (self.leaves, self.voxels, self.points))


def whole(run: Run) -> Span:
    [[voxels, points]] = run.firsts[-1:].read().tolist()
    return Span(run, slice(0, len(run.masks)), slice(0, voxels), slice(0, points))


def write_run(
    folder: str, leaves: Leaves, counts: np.ndarray | None = None, columns: Iterable[Array] = ()
) -> Run:
    """Spill a batch. All but ``counts`` may be on the device. Columns are taken one at a time."""
    voxels = to_host(leaves.starts)
    points = np.zeros_like(voxels) if counts is None else starts_of(counts)[voxels]
    with spill_file(folder) as add:
        tree = add(leaves.origins), add(leaves.masks), add(np.stack([voxels, points], axis=1))
        return Run(*tree, None if counts is None else add(counts), tuple(map(add, columns)))
