"""Launchers for ``cuda/lookup.cu``."""

import math

import cupy
import numpy as np

from vdbtool.arrays import Array, Pair, ceil_div
from vdbtool.grid.access import RUN, Cache, Found
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer, narrow
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.accessor import Fault, positions_argument, tree_argument
from vdbtool.kernels.gpu.launch import launch


def to_voxels(
    positions: Array, transform: Transform, whole: bool = False
) -> tuple[Array, int | None]:
    count, fault = len(positions), Fault()
    ijk = cupy.empty((count, 3), np.int32)
    arguments = positions_argument(positions, transform), count, int(whole), ijk, fault.word
    launch("lookup.to_voxels", count, *arguments, CACHE=0)
    return ijk, fault.row()


def lookup(grid: GridBuffer, ijk: Array, cache: Cache = Cache.NONE) -> Found:
    count, dtype, fault = len(ijk), grid.value_dtype, Fault()
    found = Found(
        depth=cupy.empty(count, np.uint8),
        active=cupy.empty(count, bool),
        value=cupy.empty((count, *dtype.shape), dtype.base),
        start=cupy.empty(count, np.uint8),
    )
    run = RUN if cache else 1  # with no cache to share, neighbouring threads coalesce instead
    arguments = tree_argument(grid), ijk, count, run, *found, fault.word
    launch("lookup.look_up", ceil_div(count, run), *arguments, CACHE=int(cache))
    if fault.row() is not None:
        raise grid.stray_child()
    return found


def points_in(grid: GridBuffer, ijk: Array) -> Pair:
    firsts, counts = cupy.empty((2, len(ijk)), np.uint64)
    arguments = tree_argument(grid), ijk, len(ijk), firsts, counts
    launch("lookup.points_in", len(ijk), *arguments, CACHE=0)
    return firsts, counts


def take_rows(grid: GridBuffer, array: BlindArray, index: Array) -> Array:
    count, stored, fault = len(index), array.stored, Fault()
    taken = cupy.empty((count, *stored.shape), stored.base)
    rows = grid.array_bytes(array), array.length, math.prod(stored.shape), taken.itemsize
    launch("lookup.take_rows", taken.size, *rows, index, count, taken, fault.word, CACHE=0)
    if fault.row() is not None:
        raise grid.missing_row(array)
    return narrow(taken, array)
