"""Runs: a batch's leaves in key order, with its points in voxel order, in one spill file."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array
from vdbtool.jobs.out_of_core.spill import Stored, spill_file
from vdbtool.kernels.cpu.masks import count_bits, starts_of
from vdbtool.kernels.device import Backend


class Run(NamedTuple):
    keys: Stored  #: of the leaves: distinct and ascending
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

    def read_keys(self) -> np.ndarray:
        return self.run.keys[self.leaves].read()

    def read_firsts(self) -> np.ndarray:
        return self.run.firsts[self.leaves.start : self.leaves.stop + 1].read()

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many leaves, voxels and points."""
        return tuple(rows.stop - rows.start for rows in (self.leaves, self.voxels, self.points))


def whole(run: Run) -> Span:
    [[voxels, points]] = run.firsts[-1:].read().tolist()
    return Span(run, slice(0, len(run.keys)), slice(0, voxels), slice(0, points))


def write_run(
    folder: str,
    backend: Backend,
    keys: np.ndarray,
    masks: np.ndarray,
    counts: np.ndarray | None = None,
    columns: Iterable[Array] = (),
) -> Run:
    """``columns`` may be on the device, and are taken one at a time."""
    firsts = np.zeros((len(keys) + 1, 2), np.int64)
    firsts[:, 0] = starts_of(count_bits(masks))
    if counts is not None:
        firsts[:, 1] = starts_of(counts)[firsts[:, 0]]
    with spill_file(folder, backend) as file:
        tables = file.add(keys), file.add(masks), file.add(firsts)
        return Run(
            *tables, None if counts is None else file.add(counts), (*map(file.add, columns),)
        )
