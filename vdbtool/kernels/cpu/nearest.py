"""The active voxel that is nearest to each position, by branch and bound, for many in step.

The answer is the least (rank, i, j, k) of all active voxels, as in ``cuda/nearest.cu``.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from vdbtool.arrays import Array, joined_ranges, run_heads, unpack_bits
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, TILE_SHIFT
from vdbtool.grid.values import read_field
from vdbtool.kernels.cpu.answers import answers, joined
from vdbtool.kernels.cpu.choose import move
from vdbtool.kernels.cpu.ranking import Ranking
from vdbtool.kernels.nearness import Hierarchy, Metric
from vdbtool.kernels.reaching import Reached, tile_codes
from vdbtool.threads import blocks, even_blocks, in_threads

WIDTH = 2

_BATCH = 1 << 14  # positions, and also the most nodes that are opened at once
_LEAVES_AT_ONCE = 512
_CORNERS = np.array([*product((0, 1), repeat=3)], np.int32)

#: Positions' rows in ascending order, a node for each, and its (n, 6) box.
_Children = tuple[Array, Array, Array]


def morton_keys(boxes: Array) -> Array:
    """(2, n) uint64 keys, by which ``lexsort`` puts (n, 6) boxes in Morton order."""
    ijk = boxes[:, :3].T.copy()
    return np.stack([tile_codes(ijk << 32 - TILE_SHIFT), tile_codes(ijk)])


def enclose(boxes: Array, starts: Array) -> Array:
    """The box around each run of (n, 6) boxes."""
    low, high = np.minimum.reduceat(boxes[:, :3], starts), np.maximum.reduceat(boxes[:, 3:], starts)
    return np.hstack([low, high])


def find(
    grid: GridBuffer, hierarchy: Hierarchy, metric: Metric, positions: Array, max_distance: float
) -> Reached:
    """Each position's nearest active voxel, if its centre is within ``max_distance``."""

    @np.errstate(all="ignore")
    def answer(batch: slice) -> Reached:
        given = positions[batch].astype(np.float64)
        index = grid.transform.to_index(given).T.copy()
        search = _Search(grid, hierarchy, Ranking(metric, index, hierarchy.boxes[-1], max_distance))
        rows, ijk = search.run()
        at = move(ijk, grid.transform.affine)
        x, y, z = (at - given[rows]).T
        distance = np.sqrt(x * x + y * y + z * z)
        near = distance <= max_distance
        return answers(grid, len(given), rows[near], ijk[near], distance[near], at[near])

    return joined(in_threads(answer, even_blocks(len(positions), _BATCH) or [slice(0)]))


class _Search:
    def __init__(self, grid: GridBuffer, hierarchy: Hierarchy, ranking: Ranking) -> None:
        self._grid, self._hierarchy, self._ranking = grid, hierarchy, ranking
        self._ranks = ranking.limits.copy()  # the highest that could still be the answer
        self._ijk = np.full((len(self._ranks), 3), 2**31)  # beyond every voxel

    def run(self) -> tuple[Array, Array]:
        """The rows of the positions that find a voxel, and those (n, 3) voxels."""
        count, root = len(self._ranks), len(self._hierarchy.boxes) - 1
        self._descend(np.arange(count), np.full(count, root), self._open_nodes)
        rows = np.flatnonzero(self._ijk[:, 0] < 2**31)
        return rows, self._ijk[rows].astype(np.int32)

    def _descend(self, rows: Array, nodes: Array, open: Callable[..., _Children]) -> None:
        """Each position's nearest child is searched first, which rules out most of the others."""
        waiting = [(rows, nodes, np.full(len(rows), -np.inf))]
        while waiting:
            rows, nodes, bounds = waiting.pop()
            if len(near := np.flatnonzero(bounds <= self._ranks.take(rows))) > _BATCH:
                near, later = np.array_split(near, 2)
                waiting.append((rows[later], nodes[later], bounds[later]))
                waiting.append((rows[near], nodes[near], bounds[near]))
                continue
            if not len(near):
                continue
            rows, nodes, boxes = open(rows[near], nodes[near])
            if not len(rows):
                continue
            corners = boxes.T.astype(np.float64, order="C")
            bounds = self._ranking.bounds(rows, corners[:3], corners[3:])
            firsts = _least_of_runs(rows, bounds)
            nearest = rows[firsts], nodes[firsts], bounds[firsts]
            bounds[firsts] = np.nan
            waiting += [(rows, nodes, bounds), nearest]

    def _open_nodes(self, rows: Array, nodes: Array) -> _Children:
        """Search the cells among these nodes, and give the children of the others."""
        boxes, leaves, starts = self._hierarchy
        if (is_cell := nodes < len(leaves)).any():
            self._search_cells(rows[is_cell], boxes[nodes[is_cell]], leaves[nodes[is_cell]])
        rows, nodes = rows[~is_cell], nodes[~is_cell] - len(leaves)
        counts = starts[nodes + 1] - starts[nodes]
        children = joined_ranges(starts[nodes], counts)
        return rows.repeat(counts), children, boxes.take(children, 0)

    def _search_cells(self, rows: Array, boxes: Array, leaves: Array) -> None:
        is_leaf = leaves != 0
        self._scan(rows[is_leaf], boxes[is_leaf, :3] & -LEAF.span, leaves[is_leaf])
        self._descend(rows[~is_leaf], boxes[~is_leaf], self._open_cubes)

    def _open_cubes(self, rows: Array, cubes: Array) -> _Children:
        """The same for cubes in active tiles, which are halved until they are like full leaves."""
        halves = (cubes[:, 3] - cubes[:, 0] + 1) // 2
        is_large = halves >= LEAF.span
        self._scan(rows[~is_large], cubes[~is_large, :3], None)
        halves = halves[is_large, None, None]
        low = cubes[is_large, None, :3] + _CORNERS * halves
        parts = np.concatenate([low, low + (halves - 1)], axis=2).reshape(-1, 6)
        return rows[is_large].repeat(len(_CORNERS)), parts, parts

    def _scan(self, rows: Array, origins: Array, leaves: Array | None) -> None:
        """Rank the active voxels of leaves, or with no ``leaves`` all the voxels."""
        ranks, slots = np.empty(len(rows)), np.empty(len(rows), np.int64)
        for some in blocks(len(rows), _LEAVES_AT_ONCE):
            each = self._ranking.in_leaves(rows[some], origins[some].T)
            if leaves is not None:
                each[unpack_bits(~read_field(self._grid, "leaf", leaves[some], "mask"))] = np.inf
            slots[some] = each.argmin(axis=1)
            ranks[some] = each[np.arange(len(each)), slots[some]]
        good = np.flatnonzero(ranks <= self._ranks[rows])
        self._improve(rows[good], ranks[good], origins[good] + LEAF.slot_offset(slots[good]))

    def _improve(self, rows: Array, ranks: Array, ijk: Array) -> None:
        ranks, ijk = np.append(ranks, self._ranks[rows]), np.vstack([ijk, self._ijk[rows]])
        order = np.lexsort([*ijk.T[::-1], ranks, rows := np.tile(rows, 2)])
        best = order[run_heads(rows[order])]
        self._ranks[rows[best]], self._ijk[rows[best]] = ranks[best], ijk[best]


def _least_of_runs(rows: Array, values: Array) -> Array:
    """For each run of equal ``rows``, the place of its least value."""
    starts = np.flatnonzero(run_heads(rows))
    least = np.minimum.reduceat(values, starts).repeat(np.diff(starts, append=len(rows)))
    places = np.flatnonzero(values == least)
    return places[run_heads(rows[places])]
