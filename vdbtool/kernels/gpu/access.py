"""Launchers for ``cuda/access.cu``. None waits for its kernel."""

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import Cache
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import GridType
from vdbtool.kernels.gpu.accessor import positions_argument, tree_argument
from vdbtool.kernels.gpu.launch import launch


def sum_runs(grid: GridBuffer, runs: Array, count: int, cache: Cache, fall_through: bool) -> Array:
    run, threads, _ = runs.shape
    sums = cupy.empty(threads, np.uint64)
    arguments = tree_argument(grid), runs, threads, run, count, sums
    launch("access.sum_runs", threads, *arguments, CACHE=int(cache), FALLS=int(fall_through))
    return sums


def index_at_points(grid: GridBuffer, xyz: Array) -> Array:
    return _at_points("access.index_at_points", grid, xyz)


def stencil_at_points(grid: GridBuffer, xyz: Array) -> Array:
    return _at_points("access.stencil_at_points", grid, xyz)


def _at_points(kernel: str, grid: GridBuffer, xyz: Array) -> Array:
    if grid.grid_type != GridType.INDEX:
        raise ValueError(f"{kernel} needs an index grid")
    results = cupy.empty(len(xyz), np.uint64)
    arguments = tree_argument(grid), positions_argument(xyz, grid.transform), len(xyz), results
    launch(kernel, len(xyz), *arguments, CACHE=0, FALLS=1)
    return results
