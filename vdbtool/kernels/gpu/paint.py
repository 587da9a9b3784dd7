"""Launchers for ``cuda/paint.cu``."""

import math

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.kernels.gpu.accessor import SCALAR, scalar_argument
from vdbtool.kernels.gpu.launch import address, by_value, launch, struct
from vdbtool.kernels.pixels import Dots, Hits, Measure, Swatches

VALUES = struct(rows="u8", scalar=SCALAR, components="i4", reading="i4", weights="3f8", offset="f8")


def draw_dots(dots: Dots, hits: Hits) -> None:
    launch("paint.draw_dots", len(dots.pixel), *dots, len(dots.pixel), *hits)


def paint(values: Array, measure: Measure, swatches: Swatches, depth: Array) -> Array:
    rows = address(values), *scalar_argument(values.dtype), math.prod(values.shape[1:])
    described = by_value(VALUES, *rows, measure.reading, *measure.weights, measure.offset)
    samples = cupy.empty(depth.shape, np.uint64)
    table = swatches.keys, len(swatches.keys), swatches.colors
    launch("paint.paint", depth.size, described, depth, depth.size, *table, samples)
    return samples
