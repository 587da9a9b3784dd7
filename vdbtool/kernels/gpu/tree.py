"""Launchers for tree.cu and scan.cu: from points to ranked masks, a level at a time."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.layout import LEAF, LOWER, UPPER
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.lattice import lattice
from vdbtool.kernels.gpu.launch import BLOCK, C_TYPES, launch, resident_threads, zeros
from vdbtool.kernels.topology import Topology, VoxelRangeError

_POINTS_PER_THREAD = 4
_FIRST_TABLE = 4096  # entries, at most half of them used; each has a 4 kB mask
_TREE = np.dtype([(field, "i8") for field in ("table", "capacity", "upper", "lower", "leaf")])

#: One pass finds leaves and voxels together if a bit for every voxel of every lower node takes no
#: more than this many bytes a point. Clearing and scanning more costs about as much as a pass.
VOLUME_BYTES_PER_POINT = 8


class Voxelizer:
    """Call the three ``find`` methods in order. Each ends with one small read-back."""

    def __init__(self, xyz: Array, transform: Transform) -> None:
        self._xyz, self._real = xyz, C_TYPES[xyz.dtype]
        self._lattice = lattice(transform)
        self._tree = np.zeros((), _TREE)
        self._volume: Array = None
        self.dropped = 0

    def find_lowers(self, allow: Callable[[NodeCounts], None]) -> NodeCounts:
        """Find the tiles and their lower nodes. ``allow`` may refuse a count before it is met."""
        capacity = _FIRST_TABLE
        while True:
            self._table = zeros((capacity, 2), np.uint64)
            masks = zeros((capacity, UPPER.slots // 32), np.uint32)
            found, tally = cupy.empty(capacity, np.uint64), zeros(5, np.uint32)
            self._visit("mark_lowers", self._table, capacity, masks, found, tally)
            tiles, lowers, self.dropped, out_of_range, table_full = tally.get().tolist()
            if out_of_range:
                raise VoxelRangeError
            if not table_full and tiles <= capacity // 2:
                break
            allow(NodeCounts(tiles, lowers))
            capacity *= 8

        self._tile_keys = cupy.empty(tiles, np.uint64)
        self._upper = cupy.empty((tiles * UPPER.slots // 32, 2), np.uint32)
        ordered = self._tile_keys, self._upper
        self._launch("order_tiles", tiles * BLOCK, found, self._table, capacity, masks, *ordered)
        _rank(self._upper)
        self._tree[()] = self._table.data.ptr, capacity, self._upper.data.ptr, 0, 0
        self._counts = NodeCounts(tiles, lowers)
        return self._counts

    def find_leaves(self) -> NodeCounts:
        slots = self._counts.lower * LOWER.slots
        if slots * LEAF.slots // 8 <= VOLUME_BYTES_PER_POINT * len(self._xyz):
            self._volume = zeros((slots, LEAF.slots // 32), np.uint32)
            self._visit("mark_volume", self._tree, self._volume)
            self._lower = cupy.empty((slots // 32, 2), np.uint32)
            self._launch("spot_leaves", slots, self._volume, self._lower)
        else:
            self._lower = zeros((slots // 32, 2), np.uint32)
            self._visit("mark_leaves", self._tree, self._lower)
        totals = _rank(self._lower)
        self._tree["lower"] = self._lower.data.ptr
        self._counts = self._counts._replace(leaf=int(totals.get()[-1]))
        return self._counts

    def find_voxels(self) -> Topology:
        shape = self._counts.leaf * LEAF.slots // 32, 2
        if self._volume is None:
            leaf = zeros(shape, np.uint32)
            self._visit("mark_voxels", self._tree, leaf)
        else:
            leaf = cupy.empty(shape, np.uint32)
            self._launch("collect_leaves", len(self._volume), self._volume, self._lower, leaf)
            self._volume = None
        totals = _rank(leaf)
        self._tree["leaf"] = leaf.data.ptr
        levels = self._tile_keys, self._upper, self._lower, leaf
        self._topology = Topology(*levels, self._counts, int(totals.get()[-1]))
        return self._topology

    def number_points(self) -> Array:
        """Each point's voxel number as uint32; the count of voxels for a dropped point."""
        numbers = cupy.empty(len(self._xyz), np.uint32)
        self._visit("number_points", self._tree, self._topology.voxels, numbers)
        return numbers

    def count_points(self) -> Array:
        """Each voxel's count of points as uint32."""
        counts = zeros(self._topology.voxels, np.uint32)
        # Threads that live long are what lets a crowded voxel be counted in registers.
        self._visit("count_points", self._tree, counts, most_threads=4 * resident_threads())
        return counts

    def _visit(self, kernel: str, *args: Any, most_threads: int = 2**32) -> None:
        n = len(self._xyz)
        threads = min(-(-n // _POINTS_PER_THREAD), most_threads)
        launch("tree." + kernel, threads, self._xyz, n, self._lattice, *args, REAL=self._real)

    def _launch(self, kernel: str, threads: int, *args: Any) -> None:
        launch("tree." + kernel, threads, *args, REAL=self._real)


def _rank(words: Array) -> Array:
    """Fill in the ranks. The last number of the result is the count of set bits."""
    quads = len(words) // 4
    stretch = max(1, -(-quads // resident_threads())) * BLOCK
    blocks = max(1, -(-quads // stretch))
    totals = cupy.empty(blocks + 1, np.uint32)
    if blocks > 1:
        launch("scan.count_bits", blocks * BLOCK, words, quads, stretch, totals)
    launch("scan.rank_words", blocks * BLOCK, words, quads, stretch, totals)
    return totals
