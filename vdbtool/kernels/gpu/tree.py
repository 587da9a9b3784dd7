"""Launchers for ``cuda/tree.cu``: from points to leaves, a level at a time."""

from functools import cached_property
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair, ceil_div
from vdbtool.grid.layout import LEAF, LOWER, UPPER
from vdbtool.grid.plan import NodeCheck, NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import Leaves, Parents
from vdbtool.kernels.backend import VoxelRangeError
from vdbtool.kernels.gpu.accessor import LATTICE, lattice
from vdbtool.kernels.gpu.launch import BLOCK, address, by_value, c_type, launch, read_back, struct

# isort: split
from vdbtool.kernels.gpu.launch import compile_together, resident_threads, zeros
from vdbtool.kernels.gpu.scan import scan
from vdbtool.kernels.gpu.walk import bit_starts

POINTS = struct(xyz="u8", masks="u8", count="i8", lattice=LATTICE)
LEVELS = struct(table="u8", capacity="i8", upper="u8", lower="u8", leaf="u8")
_POINTS_PER_THREAD = 4
_TOTALS_WORDS = 5
_FOLLOWING = ("scan", ()), ("nodes", (("VALUE", "u64"), ("WIDTH", 1)))  # in nearly every build
_FIRST_TABLE = 4096  # entries, at most half of them used; each has a 4 kB mask
_LARGE_TABLE = 1 << 18  # entries, which take 1 GB

#: One pass finds leaves and voxels together if a bit for every voxel of every lower node takes no
#: more than this many bytes a point. Clearing and scanning more costs about as much as a pass.
VOLUME_BYTES_PER_POINT = 8


class Voxelizer:
    """Each ``find`` ends with one small read-back. With ``masks``, the points stand for leaves."""

    def __init__(self, xyz: Array, transform: Transform, masks: Array | None = None) -> None:
        self._xyz, self._masks, self._real = xyz, masks, c_type(xyz.dtype)
        compile_together(("tree", (("REAL", self._real),)), *_FOLLOWING)
        self._points = by_value(POINTS, address(xyz), address(masks), len(xyz), *lattice(transform))
        self._volume: Array | None = None
        self.dropped = 0

    def find_lowers(self, check: NodeCheck) -> NodeCounts:
        capacity = _FIRST_TABLE
        while True:
            self._table = zeros((capacity, 2), np.uint64)
            findings = zeros(capacity * (UPPER.slots // 32 + 4) + _TOTALS_WORDS, np.uint32)
            self._visit("mark_lowers", self._table, capacity, findings)
            totals = read_back(findings, _TOTALS_WORDS)
            tiles, lowers, self.dropped, out_of_range, table_full = totals
            if out_of_range:
                raise VoxelRangeError
            if not table_full:
                break
            check(NodeCounts(tiles, lowers))
            capacity *= 8 if capacity < _LARGE_TABLE else 2

        self.parents = Parents(cupy.empty((tiles, 3), np.int32), cupy.empty((lowers, 3), np.int32))
        self._upper = cupy.empty((tiles * UPPER.slots // 32, 2), np.uint32)
        found = self._table, capacity, findings
        self._launch("order_tiles", tiles * BLOCK, *found, self._upper, *self.parents)
        return NodeCounts(tiles, lowers)

    def find_leaves(self) -> NodeCounts:
        tiles, lowers = map(len, self.parents)
        slots, levels = lowers * LOWER.slots, self._levels()
        is_small = slots * LEAF.slots // 8 <= VOLUME_BYTES_PER_POINT * len(self._xyz)
        if is_small and self._masks is None:
            self._volume = zeros((slots, LEAF.slots // 32), np.uint32)
            self._visit("mark_volume", levels, self._volume)
            self._lower = cupy.empty((slots // 32, 2), np.uint32)
            self._launch("spot_leaves", slots, self._volume, self._lower)
        else:
            self._lower = zeros((slots // 32, 2), np.uint32)
            self._visit("mark_leaves", levels, self._lower)

        def outputs(most: int) -> Pair:
            return self.parents.lower, cupy.empty((min(most, len(self._xyz)), 3), np.int32)

        leaves, origins = scan("quads", self._lower, len(self._lower) // 4, outputs)
        self._origins = origins[:leaves]
        return NodeCounts(tiles, lowers, leaves)

    def find_voxels(self) -> Leaves:
        new = zeros if self._volume is None else cupy.empty
        masks, levels = new((len(self._origins), 8), np.uint64), self._levels(self._lower)
        if self._masks is not None:
            words = self._masks.size
            self._launch("merge_masks", words, self._xyz, self._masks, words, levels, masks)
        elif self._volume is None:
            self._visit("mark_voxels", levels, masks)
        else:
            self._launch("collect_leaves", len(self._volume), self._volume, self._lower, masks)
            self._volume = None
        self._leaves = Leaves(self._origins, masks, *bit_starts(masks), self.parents)
        return self._leaves

    def number_points(self) -> Array:
        numbers = cupy.empty(len(self._xyz), np.uint32)
        levels = self._levels(self._lower, self._leaf)
        self._visit("number_points", levels, self._leaves.voxel_count, numbers)
        return numbers

    def count_points(self) -> Array:
        counts = zeros(self._leaves.voxel_count, np.uint32)
        levels = self._levels(self._lower, self._leaf)
        # Threads that live long are what lets a crowded voxel be counted in registers.
        self._visit("count_points", levels, counts, most_threads=4 * resident_threads())
        return counts

    @cached_property
    def _leaf(self) -> Array:
        """The leaves as ranked words, which a grid with no points or channels never needs."""
        _, masks, starts, *_ = self._leaves
        words = cupy.empty((2 * masks.size, 2), np.uint32)
        launch("scan.rank_voxels", masks.size, masks, masks.size, starts, words)
        return words

    def _levels(self, lower: Array | None = None, leaf: Array | None = None) -> np.ndarray:
        words = map(address, (self._upper, lower, leaf))
        return by_value(LEVELS, address(self._table), len(self._table), *words)

    def _visit(self, kernel: str, *args: Any, most_threads: int = 2**32) -> None:
        threads = min(ceil_div(len(self._xyz), _POINTS_PER_THREAD), most_threads)
        self._launch(kernel, threads, self._points, *args)

    def _launch(self, kernel: str, threads: int, *args: Any) -> None:
        launch("tree." + kernel, threads, *args, REAL=self._real)
