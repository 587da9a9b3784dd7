"""Launchers for ``cuda/scene.cu``."""

import cupy
import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.gpu.launch import by_value, launch, resident_threads, struct, zeros
from vdbtool.kernels.gpu.measure import ranges
from vdbtool.kernels.pixels import PROJECTION, Dots

PREFIXES = struct(keys="6u4")
_DIGITS = 256


def first_voxels(leaves: Leaves) -> Array:
    ijk = cupy.empty((len(leaves.masks), 3), np.int32)
    launch("scene.first_voxels", len(ijk), leaves.origins, leaves.masks, len(ijk), ijk)
    return ijk


def trimmed_box(boxes: Array, skipped: int) -> np.ndarray:
    """A radix select: each pass finds the next byte of all six faces."""
    count, threads = len(boxes), min(len(boxes), resident_threads())
    ranks, keys = np.repeat([skipped, count - 1 - skipped], 3), np.zeros(6, np.uint32)
    for shift in (24, 16, 8, 0):
        bins, prefixes = zeros((6, _DIGITS), np.uint32), by_value(PREFIXES, *keys.tolist())
        launch("scene.count_digits", threads, boxes, count, prefixes, shift, bins)
        counts = to_host(bins).astype(np.int64)
        passed = counts.cumsum(axis=1) <= ranks[:, None]
        ranks -= (counts * passed).sum(axis=1)
        keys |= passed.sum(axis=1, dtype=np.uint32) << shift
    return (keys ^ 1 << 31).view(np.int32).reshape(2, 3)


def extent(boxes: Array, matrix: np.ndarray) -> np.ndarray:
    corners = cupy.empty((2 * len(boxes), 3), np.float64)
    projection = by_value(PROJECTION, *matrix.flat, 0, 0, 0, 1, 0, 0, 0, 0)
    launch("scene.project_boxes", len(boxes), boxes, len(boxes), projection, corners)
    return ranges(corners)


def make_dots(ijk: Array, projection: np.ndarray) -> Dots:
    count, (width, height) = len(ijk), projection["size"].tolist()
    dots = Dots(cupy.empty(count, np.int64), cupy.empty(count, np.float32), ijk)
    claims = dots.pixel, dots.depth, zeros(width * height, np.uint64)
    launch("scene.claim_pixels", count, ijk, count, projection, *claims)
    launch("scene.hide_dots", count, count, *claims)
    return dots
