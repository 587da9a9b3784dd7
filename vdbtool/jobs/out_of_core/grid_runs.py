"""From a finished grid to runs. Its leaves say all that is needed; the tree only checks them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from vdbtool.arrays import run_heads, starts_of, unpack_bits
from vdbtool.errors import VdbtoolError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, GridType
from vdbtool.grid.order import order_keys
from vdbtool.grid.values import descend
from vdbtool.grid.volume import Leaves
from vdbtool.jobs.merge_rules import MergeRules
from vdbtool.jobs.out_of_core.runs import Run, write_run
from vdbtool.kernels.device import CPU
from vdbtool.threads import blocks

_ROW_BYTES = 48  # of working memory, for a row's number and its count


class GridRuns:
    """Reads one grid of a merge as runs, checking its leaves as it goes."""

    def __init__(self, grid: GridBuffer, rules: MergeRules, folder: str) -> None:
        self._grid, self._rules, self._contents, self._folder = grid, rules, rules.contents, folder
        self._is_points = grid.grid_type == GridType.POINTS
        widest = max((array.stored.itemsize for array in grid.arrays), default=8)
        self._row_bytes = _ROW_BYTES + 2 * widest
        #: How many rows of input the ``id`` encoding has numbered, as far as the grid shows.
        self.ids = 0

    def runs(self, memory: int) -> Iterator[Run]:
        grid = self._grid
        leaves, voxels, points = grid.nodes("leaf"), 0, 0
        for span in blocks(len(leaves), memory // (3 * leaves.itemsize + 8 * LEAF.slots) + 1):
            self._check_places(leaves[span], grid.start("leaf") + span.start * leaves.itemsize)
            some = self._in_order(leaves[span])
            counts = np.bitwise_count(some["mask"]).sum(axis=1)
            rows = some["totals"][:, -1] if self._is_points else counts
            voxels, points = voxels + int(counts.sum()), points + int(rows.sum())
            heads = np.flatnonzero(run_heads(starts_of(rows)[:-1] * self._row_bytes // memory))
            for start, stop in pairwise([*heads.tolist(), len(some)]):
                yield self._write(some[start:stop])
        if voxels != grid.header["active_voxels"]:
            held = f"its leaves hold {voxels:,} of {grid.header['active_voxels']:,} active voxels"
            raise VdbtoolError(
                f"{grid.source}: {held}", "a grid with active tiles cannot be merged"
            )
        if self._is_points and points != grid.arrays[0].length:
            raise grid.fault(f"its leaves hold {points:,} of {grid.arrays[0].length:,} points")
        self.ids = max(self.ids, points)

    def _check_places(self, leaves: np.ndarray, start: int) -> None:
        """A leaf's box says where it is, and the tree must lead from there to that very leaf."""
        used = np.flatnonzero(leaves["mask"].any(axis=1))
        *_, (rows, found) = descend(self._grid, leaves["box_min"][used])
        if len(rows) < len(used) or (found.node != start + used * leaves.itemsize).any():
            raise self._grid.fault("a leaf is not where its tree says that it is")

    def _in_order(self, leaves: np.ndarray) -> np.ndarray:
        """The leaves that have voxels, in order. Other writers order tiles as they like."""
        used = np.flatnonzero(leaves["mask"].any(axis=1))
        keys, first = np.unique(order_keys(leaves["box_min"][used])[0], return_index=True)
        if len(keys) < len(used):
            raise self._grid.fault("two of its leaves are in the same place")
        return leaves.take(used[first])

    def _write(self, leaves: np.ndarray) -> Run:
        masks = np.ascontiguousarray(leaves["mask"])
        tree = Leaves(leaves["box_min"] & -LEAF.span, masks, *CPU.walk.bit_starts(masks))
        if not self._contents.needs_counts:
            return write_run(self._folder, tree)
        active = unpack_bits(masks)
        if self._is_points:
            counts = self._point_counts(leaves["totals"], active)
            columns = self._point_columns(_rows(leaves["first"], leaves["totals"][:, -1]))
        else:
            counts = np.ones(np.count_nonzero(active), np.uint32)
            columns = self._value_columns(leaves, active)
        return write_run(self._folder, tree, counts, columns)

    def _point_counts(self, totals: np.ndarray, active: np.ndarray) -> np.ndarray:
        counts = np.diff(totals, prepend=np.uint16(0))
        if ((counts > 0) != active).any() or (counts > totals).any():
            raise self._grid.fault("a leaf's counts of points do not agree with its mask")
        return counts[active].astype(np.uint32)

    def _point_columns(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        positions, *attributes = self._grid.arrays
        stored = CPU.lookup.take_rows(self._grid, positions, rows)
        if self._contents.has_ids:
            self.ids = max(self.ids, int(stored.max()) + 1)
        yield stored
        by_name = {array.name: array for array in attributes}
        for array in self._contents.arrays[1:]:
            own = by_name[array.name]
            yield CPU.lookup.take_rows(self._grid, own._replace(dtype=own.stored), rows)
        if self._contents.thin == "nearest":
            yield stored

    def _value_columns(self, leaves: np.ndarray, active: np.ndarray) -> Iterator[np.ndarray]:
        for channel in self._contents.channels:
            if self._grid.grid_type == GridType.FLOAT:
                values = leaves["values"][active]
            else:
                array = next(a for a in self._grid.arrays if a.name == channel.name)
                rows = _rows(leaves["first"], active.sum(axis=1))
                values = CPU.lookup.take_rows(self._grid, array, rows)
            if channel.reduce == "sum" and values.dtype.kind == "f":
                exact_below = 2.0 ** (np.finfo(values.dtype).nmant + 1)
                if np.abs(values).max() >= exact_below:
                    self._rules.rounded.setdefault(channel.name, self._grid.source)
            yield values


def _rows(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each leaf's consecutive rows, end to end."""
    starts = starts_of(lengths)
    moves = np.repeat(firsts.astype(np.int64) - starts[:-1], lengths)
    return (moves + np.arange(starts[-1])).view(np.uint64)
