"""Launchers for tree.cu and scan.cu: from points to ranked masks, a level at a time."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.layout import LEAF, LOWER, UPPER, Level
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.lattice import lattice
from vdbtool.kernels.gpu.launch import (
    BLOCK,
    C_TYPES,
    by_value,
    launch,
    read_back,
    resident_threads,
    zeros,
)
from vdbtool.kernels.topology import Topology, VoxelRangeError

_POINTS_PER_THREAD = 4
_TALLY_WORDS = 5
_SHORT_LEVEL = 1 << 13  # quads of words, up to which one launch is quicker than two
_FIRST_TABLE = 4096  # entries, at most half of them used; each has a 4 kB mask

#: One pass finds leaves and voxels together if a bit for every voxel of every lower node takes no
#: more than this many bytes a point. Clearing and scanning more costs about as much as a pass.
VOLUME_BYTES_PER_POINT = 8


class Voxelizer:
    """Call the three ``find`` methods in order. Each ends with one small read-back."""

    def __init__(self, xyz: Array, transform: Transform) -> None:
        self._xyz, self._real = xyz, C_TYPES[xyz.dtype]
        self._lattice = lattice(transform)
        self._volume: Array = None
        self.dropped = 0

    def find_lowers(self, allow: Callable[[NodeCounts], None]) -> NodeCounts:
        """Find the tiles and their lower nodes. ``allow`` may refuse a count before it is met."""
        capacity = _FIRST_TABLE
        while True:
            self._table = zeros((capacity, 2), np.uint64)
            findings = zeros(capacity * (UPPER.slots // 32 + 4) + _TALLY_WORDS, np.uint32)
            self._visit("mark_lowers", self._table, capacity, findings)
            tally = read_back(findings, _TALLY_WORDS)
            tiles, lowers, self.dropped, out_of_range, table_full = tally
            if out_of_range:
                raise VoxelRangeError
            if not table_full:
                break
            allow(NodeCounts(tiles, lowers))
            capacity *= 8

        self._tile_keys = cupy.empty(tiles, np.uint64)
        self._upper = cupy.empty((tiles * UPPER.slots // 32, 2), np.uint32)
        self._lower_places = cupy.empty(lowers, np.int64)
        ordered = self._tile_keys, self._upper, self._lower_places
        self._launch("order_tiles", tiles * BLOCK, self._table, capacity, findings, *ordered)
        self._descend_to(self._upper)
        self._counts = NodeCounts(tiles, lowers)
        return self._counts

    def find_leaves(self) -> NodeCounts:
        tiles, lowers, _ = self._counts
        slots = lowers * LOWER.slots
        if slots * LEAF.slots // 8 <= VOLUME_BYTES_PER_POINT * len(self._xyz):
            self._volume = zeros((slots, LEAF.slots // 32), np.uint32)
            self._visit("mark_volume", self._tree, self._volume)
            self._lower = cupy.empty((slots // 32, 2), np.uint32)
            self._launch("spot_leaves", slots, self._volume, self._lower)
        else:
            self._lower = zeros((slots // 32, 2), np.uint32)
            self._visit("mark_leaves", self._tree, self._lower)
        leaves, self._leaf_places = _rank(self._lower, LOWER)
        self._descend_to(self._upper, self._lower)
        self._counts = NodeCounts(tiles, lowers, leaves)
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
        voxels, _ = _rank(leaf, LEAF)
        levels, places = (self._upper, self._lower, leaf), (self._lower_places, self._leaf_places)
        self._descend_to(*levels)
        self._topology = Topology(self._tile_keys, *levels, *places, self._counts, voxels)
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

    def _descend_to(self, *levels: Array) -> None:
        """Let kernels descend through these levels."""
        pointers = [words.data.ptr for words in levels] + [0] * (3 - len(levels))
        self._tree = by_value("5q", self._table.data.ptr, len(self._table), *pointers)

    def _visit(self, kernel: str, *args: Any, most_threads: int = 2**32) -> None:
        n = len(self._xyz)
        threads = min(-(-n // _POINTS_PER_THREAD), most_threads)
        launch("tree." + kernel, threads, self._xyz, n, self._lattice, *args, REAL=self._real)

    def _launch(self, kernel: str, threads: int, *args: Any) -> None:
        launch("tree." + kernel, threads, *args, REAL=self._real)


def _rank(words: Array, level: Level) -> tuple[int, Array]:
    """Fill in the ranks. Gives the count of children and, for lower nodes, their places."""
    quads = len(words) // 4
    stretch = max(1, -(-quads // resident_threads())) * BLOCK
    blocks = -(-quads // stretch)
    totals = cupy.empty(blocks, np.uint32)
    scan, counted = (blocks * BLOCK, words, quads, stretch, totals), quads > _SHORT_LEVEL
    children = 32 * len(words)  # at most
    if counted:
        launch("scan.count_bits", *scan)
        children = sum(read_back(totals, blocks))
    places, kept = (cupy.empty(children, np.int64), 32) if level is LOWER else (None, 1)
    launch("scan.rank_words", *scan, int(counted), kept, places)
    if not counted and quads:
        children = read_back(totals, blocks)[0]
        places = places if places is None else places[:children]
    return children, places
