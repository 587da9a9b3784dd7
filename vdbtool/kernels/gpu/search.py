"""The launcher for ``cuda/search.cuh``, as ``tree.cu``, ``unite.cu`` and ``beams.cu`` run it."""

from struct import Struct
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import alloc

from vdbtool.arrays import Array, ceil_div
from vdbtool.grid.layout import LEAF, LOWER, UPPER
from vdbtool.grid.plan import NodeCheck, NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import Leaves, Parents
from vdbtool.kernels.backend import VoxelRangeError
from vdbtool.kernels.gpu.accessor import LATTICE, MOTION, lattice
from vdbtool.kernels.gpu.launch import (
    MOST_WARPS,
    addresses,
    by_value,
    c_type,
    cleared,
    launch,
    launch_together,
    resident_threads,
    struct,
    usable_cache,
)
from vdbtool.kernels.program import Deferred

POINTS = struct(xyz="u8", count="i8", stride="i8", lattice=LATTICE, chosen="u8", motion=MOTION)
LEVELS = struct(table="u8", capacity="i8", upper="u8", lower="u8")
DENSE = struct(
    masks="u8", occupied="u8", lowers="u8", lower_count="i8", strays="u8", stray_room="i8"
)
ROOM = struct(
    **dict.fromkeys(("lowers", "uppers", "lower_count", "upper_count"), "u8"),
    **dict.fromkeys(("masks", "starts", "leaves", "leaf_count", "cached_leaves"), "u8"),
)
SEARCHING = struct(
    points=POINTS,
    masks="u8",
    axes="i8",
    dense=DENSE,
    tree=LEVELS,
    room=ROOM,
    scratch="u8",
    report="u8",
)
LOSSES = struct(dropped="u4", out_of_range="u4")
TOTALS = struct(
    **dict.fromkeys(("step", "tiles", "lowers", "table_full"), "u4"),
    losses=LOSSES,
    strays="u4",
    leaves="u4",
    voxels="u8",
)
POINTS_PER_THREAD = 4

_COUNT_LOWERS, _LIST_LOWERS, _LIST_LEAVES, _DONE = range(4)  # enum Step
_read_totals = Struct("8IQ").unpack_from
_AS_THEY_ARE = (0,) * 13
_NOT_DENSE = 0, 0, 0, 0, 0, 0
_SCRATCH_BYTES = 256 + 4 * MOST_WARPS  # of struct Scratch
_ENTRY_BYTES = UPPER.slots // 8 + 16  # after it, for each entry of the table
_UPPER_BYTES, _LOWER_BYTES = UPPER.slots // 4, LOWER.slots // 4  # of a node's ranked words
_LEAF_BYTES = 64 + 8 + 12  # of a mask, a start and an origin
_FIRST_TABLE, _LARGE_TABLE = 1 << 10, 1 << 15  # entries: one step up, and then it doubles

#: The nodes that there is room for at first, and the points that earn one more. A lidar frame's
#: fit in 19 MB, of which only what is used is touched.
_FIRST_LOWERS, _POINTS_PER_LOWER, _LEAVES_PER_LOWER = 1 << 12, 1 << 12, 1 << 7
_FIRST_LEAVES, _POINTS_PER_LEAF = 1 << 17, 1 << 10

_LARGE_CLOUD = 1 << 22  # points; with fewer, two more passes cost less than a sample's read-back
_SAMPLE_STRIDE = 251  # a prime, so out of step with a scanner's beams
_DENSE_BYTES_PER_POINT = 8  # at most: clearing more costs about as much as a pass over the points
_STRAY_SHARE = 64  # one point in so many may lie in a lower node that the sample missed
_WAVES = 8  # of blocks: enough to even out their ends, and few enough for long stretches


class DevicePoints(NamedTuple):
    """A cloud, as the tree's kernels take it."""

    xyz: Array
    length: int
    defines: dict[str, Any]  #: the kernels' REAL and DEFERRED
    fields: tuple[float, ...]  #: of their Points


def device_points(
    xyz: Array, transform: Transform, deferred: Deferred | None = None
) -> DevicePoints:
    """Keep ``deferred`` alive."""
    fields = *addresses(xyz), len(xyz), 1, *lattice(transform)
    defines = {"REAL": c_type(xyz.dtype), "DEFERRED": int(deferred is not None)}
    if deferred is None:
        return DevicePoints(xyz, len(xyz), defines, fields + _AS_THEY_ARE)
    chosen = addresses(deferred.chosen and deferred.chosen.masks)
    return DevicePoints(xyz, len(xyz), defines, (*fields, *chosen, *deferred.matrix.flat))


class Search:
    """One search for a tree, which starts at once. Call the three ``find`` methods in order.

    Points of int32 stand for leaves, whose ``masks`` are dilated along so many ``axes``.
    """

    counts: NodeCounts  #: those that are known so far
    dropped: int
    _step: int
    _busy: Any = None  # the stream, until the last launch has reported
    _dense_memory: tuple[Any, ...]
    _is_sampling = False
    _last_arguments: tuple[np.ndarray, ...] = ()

    def __init__(
        self,
        points: DevicePoints,
        masks: Array | None = None,
        axes: int = 0,
        only_lowers: bool = False,
    ) -> None:
        self._points, self._given_masks, self._only_lowers = points, masks, only_lowers
        self._report, self._axes = cupy.cuda.alloc_pinned_memory(TOTALS.itemsize), axes
        most, lowers, leaves = self._choose_kernel()
        lowers, leaves = _FIRST_LOWERS + lowers, _FIRST_LEAVES + leaves
        self._make_room_above(min(most, _FIRST_TABLE // 2), min(most, lowers))
        self._make_room_for_leaves(0 if only_lowers else min(most, leaves))
        self._start(_FIRST_TABLE)

    def __del__(self) -> None:
        if self._busy is not None:  # or it would report into memory that has a new owner
            self._busy.synchronize()

    def find_lowers(self, check: NodeCheck) -> NodeCounts:
        """``check`` may refuse a count of tiles before it is met."""
        self._wait()
        if self._is_sampling:
            self._is_sampling = False
            self._mark_if_dense()
            self._launch(_COUNT_LOWERS)
            self._wait()
        while self._step == _COUNT_LOWERS:
            check(self.counts)
            self._start(max(2 * self._capacity, _LARGE_TABLE))
            self._wait()
        return self.counts

    def find_leaves(self) -> NodeCounts:
        if self._step == _LIST_LOWERS:
            self._make_room_above(self.counts.upper, self.counts.lower)
            if not self._only_lowers:  # a sparse cloud: its leaves may fit in as much again
                most = self.counts.lower * _LOWER_BYTES // _LEAF_BYTES
                self._make_room_for_leaves(max(min(self._points.length, most), self._leaf_room[3]))
            self._launch(_LIST_LOWERS)
            self._wait()
        return self.counts

    def find_voxels(self) -> Leaves:
        count = self.counts.leaf
        if self._step == _LIST_LEAVES:
            self._make_room_for_leaves(count)
            self._launch(_LIST_LEAVES)
            self._wait()
        self._dense_memory, memory, (masks, starts, origins, _) = (), self._below, self._leaf_room
        return Leaves(
            cupy.ndarray((count, 3), np.int32, memory + (origins - masks)),
            cupy.ndarray((count, 8), np.uint64, memory),
            cupy.ndarray(count + 1, np.int64, memory + (starts - masks)),
            self._voxel_count,
            self.parents(),
        )

    def parents(self) -> Parents:
        memory, (lowers, uppers, *_) = self._above, self._room_above
        return Parents(
            cupy.ndarray((self.counts.upper, 3), np.int32, memory + (uppers - memory.ptr)),
            cupy.ndarray((self.counts.lower, 3), np.int32, memory + (lowers - memory.ptr)),
        )

    def levels(self) -> tuple[int, ...]:
        """The fields of a kernel's ``Levels``, which hold for as long as the search is kept."""
        return self._scratch.ptr, self._capacity, *self._words

    def _choose_kernel(self) -> tuple[int, int, int]:
        """Gives the most nodes that a level can have, and the lower nodes and leaves to expect."""
        count = self._points.length
        if self._given_masks is None and not self._only_lowers:
            # Twice the threads that a pass needs: a sparse cloud has more to clear and scan.
            self._kernel, self._threads = "tree.find_tree", 2 * count // POINTS_PER_THREAD
            self._is_sampling = count >= _LARGE_CLOUD
            return count, count // _POINTS_PER_LOWER, count // _POINTS_PER_LEAF
        self._kernel, self._threads = "unite.find_tree", 8 * count
        pieces, growth = (27, 2) if self._axes else (1, 1)
        return pieces * count, count // _LEAVES_PER_LOWER, growth * count

    def _start(self, capacity: int) -> None:
        """Begin afresh, with a table of so many entries, and after it the kernel's ``Scratch``."""
        self._capacity = capacity
        self._scratch = cleared(capacity * (16 + _ENTRY_BYTES) + _SCRATCH_BYTES)
        self._dense: tuple[int, ...] = _NOT_DENSE
        self._dense_memory = ()
        self._launch(_COUNT_LOWERS)

    def _mark_if_dense(self) -> None:
        """Take the short cut of ``dense.cuh``, if the sample shows that the lower nodes are few."""
        xyz, length, defines, _ = self._points
        slots, room = self.counts.lower * LOWER.slots, length // _STRAY_SHARE
        mask_bytes = slots * LEAF.slots // 8
        if self._step != _DONE or not 0 < mask_bytes <= _DENSE_BYTES_PER_POINT * length:
            return
        masks, strays = cleared(mask_bytes + slots // 8), alloc(room * 3 * xyz.itemsize)
        lowers, _, lower_room, upper_room = self._room_above
        self._dense = masks.ptr, masks.ptr + mask_bytes, lowers, self.counts.lower, strays.ptr, room
        threads = min(ceil_div(length, POINTS_PER_THREAD), _WAVES * resident_threads())
        launch("tree.mark_dense", threads, self._argument(), **defines)
        self._dense_memory = masks, strays, self._above
        self._make_room_above(upper_room, lower_room)

    def _make_room_above(self, uppers: int, lowers: int) -> None:
        """For the two levels' ranked words, and then their origins."""
        upper_words = uppers * _UPPER_BYTES
        words = upper_words + (0 if self._only_lowers else lowers * _LOWER_BYTES)
        self._above = alloc(words + 12 * (lowers + uppers) + 1)
        start = self._above.ptr
        self._words = start, start + upper_words
        self._room_above = start + words, start + words + 12 * lowers, lowers, uppers

    def _make_room_for_leaves(self, count: int) -> None:
        """For their masks, starts and origins."""
        self._below = alloc(_LEAF_BYTES * count + 8)
        start = self._below.ptr
        self._leaf_room = start, start + 64 * count, start + 72 * count + 8, count

    def _argument(self) -> np.ndarray:
        points = self._points.fields
        if self._is_sampling:
            count = ceil_div(self._points.length, _SAMPLE_STRIDE)
            points = points[0], count, _SAMPLE_STRIDE, *points[3:]
        return by_value(
            SEARCHING,
            *points,
            *addresses(self._given_masks),
            self._axes,
            *self._dense,
            *self.levels(),
            *self._room_above,
            *self._leaf_room,
            usable_cache() // 64,
            self._scratch.ptr + 16 * self._capacity,
            self._report.ptr,
        )

    def _launch(self, step: int) -> None:
        arguments: tuple[Any, ...]
        arguments = self._argument(), step, int(self._only_lowers or self._is_sampling)
        arguments += self._last_arguments
        launch_together(self._kernel, self._threads, *arguments, **self._points.defines)
        self._busy = cupy.cuda.get_current_stream()

    def _wait(self) -> None:
        self._busy.synchronize()
        self._busy = None
        totals = _read_totals(self._report)
        self._step, tiles, lowers, _, self.dropped, too_far, _, leaves, self._voxel_count = totals
        if too_far:
            raise VoxelRangeError
        self.counts = NodeCounts(tiles, lowers, leaves)
