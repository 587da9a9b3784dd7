"""Launchers for ``cuda/nearest.cu`` and ``cuda/hierarchy.cu``."""

import cupy
import numpy as np

from vdbtool.arrays import Array, ceil_div
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels import nearness
from vdbtool.kernels.gpu.accessor import MOTION, POSITIONS, TREE, positions_argument, tree_argument
from vdbtool.kernels.gpu.answers import new_answers
from vdbtool.kernels.gpu.launch import (
    WARP,
    addresses,
    by_value,
    launch,
    one_struct,
    resident_threads,
    struct,
)
from vdbtool.kernels.reaching import Reached

HIERARCHY = struct(boxes="u8", leaves="u8", starts="u8", cell_count="i8", root="i8")
METRIC = struct(products="(3,3)f8", curvature="3f8", unit="f8")
ASKING = struct(
    tree=TREE,
    hierarchy=HIERARCHY,
    positions=POSITIONS,
    metric=METRIC,
    to_world=MOTION,
    max_distance="f8",
)

WIDTH, _THREADS = 4, 128  # as in the kernel
_WAVES = 4  # of warps, at least, before each is given more positions


def morton_keys(boxes: Array) -> Array:
    keys = cupy.empty((2, len(boxes)), np.uint64)
    launch("hierarchy.morton_keys", len(boxes), boxes, len(boxes), keys)
    return keys


def enclose(boxes: Array, starts: Array) -> Array:
    around = cupy.empty((len(starts), 6), np.int32)
    launch("hierarchy.enclose", around.size, boxes, len(boxes), starts, len(starts), around)
    return around


def find(
    grid: GridBuffer,
    hierarchy: nearness.Hierarchy,
    metric: nearness.Metric,
    positions: Array,
    max_distance: float,
) -> Reached:
    count, transform, (boxes, leaves, _) = len(positions), grid.transform, hierarchy
    job = one_struct(
        tree_argument(grid),
        by_value(HIERARCHY, *addresses(*hierarchy), len(leaves), len(boxes) - 1),
        positions_argument(positions, transform),
        by_value(METRIC, *metric.products.flat, *metric.curvature, metric.unit),
        np.append(transform.affine, max_distance),
    )
    reached, answers = new_answers(grid, count)
    share = min(1 + count * WARP // (_WAVES * resident_threads()), WARP)
    threads, skewed = ceil_div(count, share) * WARP, int(metric.is_skewed)
    launch("nearest.find", threads, job, count, share, answers, block=_THREADS, SKEWED=skewed)
    return reached
