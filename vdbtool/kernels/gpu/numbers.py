"""Launchers for ``cuda/numbers.cu``."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from vdbtool.arrays import Array, ceil_div
from vdbtool.grid.layout import LEAF, LOWER
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.gpu.launch import (
    BLOCK,
    address,
    by_value,
    launch,
    read_back,
    resident_threads,
    struct,
    usable_cache,
    zeros,
)
from vdbtool.kernels.gpu.search import LEVELS, POINTS, POINTS_PER_THREAD, DevicePoints

RANKS = struct(points=POINTS, tree=LEVELS, masks="u8", starts="u8", words="u8", by_slot="i8")

_LEAF_BYTES = LEAF.slots // 4  # of ranked words
_SLOT_BYTES_PER_POINT = 8  # at most, for every slot of a lower node to have room for a leaf
_WORTH_RANKING = 1 << 18  # points
_FAR = 1 << 17  # voxel numbers
_SAMPLED_BLOCKS = 64
_MOST_SHARES = 6  # each reads all the points again


class Ranks:
    """A finished tree, in which points look up their voxels' numbers."""

    def __init__(
        self, points: DevicePoints, levels: tuple[int, ...], leaves: Leaves, counts: NodeCounts
    ) -> None:
        self._defines, self._length = points.defines, points.length
        self._leaf_count, self._voxel_count = counts.leaf, leaves.voxel_count
        slots, fields = counts.lower * LOWER.slots, (*points.fields, *levels)
        fields += address(leaves.masks), address(leaves.starts)
        if points.length < _WORTH_RANKING:
            self._argument = by_value(RANKS, *fields, 0, False)
            return
        by_slot = slots * _LEAF_BYTES <= _SLOT_BYTES_PER_POINT * points.length
        self._words = cupy.cuda.alloc((slots if by_slot else counts.leaf) * _LEAF_BYTES)
        self._argument = by_value(RANKS, *fields, self._words.ptr, by_slot)
        self._launch("numbers.rank_voxels", 8 * counts.leaf, leaves.origins, counts.leaf)

    def count_jumps(self) -> Array:
        """What ``is_scattered`` takes."""
        jumps = cupy.ndarray(_SAMPLED_BLOCKS, np.uint32)
        self._launch("numbers.count_jumps", _SAMPLED_BLOCKS * BLOCK, _FAR, jumps)
        return jumps

    def number_points(self) -> Array:
        numbers = cupy.ndarray(self._length, np.uint32)
        threads = ceil_div(self._length, POINTS_PER_THREAD)
        self._launch("numbers.number_points", threads, self._voxel_count, numbers)
        return numbers

    def count_points(self, misses_cache: Callable[[int], bool]) -> Array:
        counts = zeros(self._voxel_count, np.uint32)
        touched = counts.nbytes + self._leaf_count * _LEAF_BYTES
        shares = ceil_div(touched, usable_cache())
        if shares > _MOST_SHARES or not misses_cache(touched):
            shares = 1
        # Threads that live long are what lets a crowded voxel be counted in registers.
        threads = min(ceil_div(self._length, POINTS_PER_THREAD), 4 * resident_threads())
        for share in range(shares):
            self._launch("numbers.count_points", threads, share, shares, counts)
        return counts

    def _launch(self, kernel: str, threads: int, *args: Any) -> None:
        launch(kernel, threads, self._argument, *args, **self._defines)


def is_scattered(jumps: Array) -> bool:
    """Whether most points of a sample lie far from their neighbours in the input."""
    return 2 * sum(read_back(jumps, _SAMPLED_BLOCKS)) > _SAMPLED_BLOCKS * BLOCK
