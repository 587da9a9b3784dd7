"""Launchers for ``cuda/paint.cu``. ``cpu/paint.py`` says what each gives."""

import math

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.gpu.accessor import scalar_argument, tree_argument
from vdbtool.kernels.gpu.launch import launch
from vdbtool.kernels.pixels import Dots, Hits, Measure, Swatches

_VALUES = np.dtype(
    [
        ("rows", "<u8"),
        ("scalar", scalar_argument(np.dtype("u1")).dtype),
        ("components", "<i4"),
        ("reading", "<i4"),
        ("weights", "3<f8"),
        ("offset", "<f8"),
    ]
)


def draw_dots(dots: Dots, hits: Hits) -> None:
    launch("paint.draw_dots", len(dots.pixel), *dots, len(dots.pixel), *hits)


def first_points(grid: GridBuffer, ijk: Array) -> Array:
    rows = cupy.empty(len(ijk), np.uint64)
    launch("paint.first_points", len(ijk), tree_argument(grid), ijk, len(ijk), rows)
    return rows


def paint(values: Array, measure: Measure, swatches: Swatches, depth: Array) -> Array:
    rows = values.data.ptr, scalar_argument(values.dtype), math.prod(values.shape[1:])
    described, samples = np.array((*rows, *measure), _VALUES), cupy.empty(depth.shape, np.uint64)
    table = swatches.keys, len(swatches.keys), swatches.colors
    launch("paint.paint", depth.size, described, depth, depth.size, *table, samples)
    return samples
