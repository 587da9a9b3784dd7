"""Launchers for ``cuda/march.cu``."""

import cupy
import numpy as np

from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import aligned
from vdbtool.kernels.gpu.launch import launch
from vdbtool.kernels.gpu.tracer import target_argument
from vdbtool.kernels.pixels import Hits

_BLOCK = 64  # rays differ in length, and a block holds its place until its longest ends


def march(grid: GridBuffer, box: np.ndarray, rays: np.ndarray, level_set: bool) -> Hits:
    width, height = int(rays["width"]), int(rays["height"])
    hits = Hits(cupy.empty((height, width), np.float32), cupy.empty((height, width, 3), np.int32))
    threads, target = aligned(width, 8) * aligned(height, 4), target_argument(grid, box)
    launch("march.march", threads, target, rays, *hits, block=_BLOCK, LEVEL_SET=int(level_set))
    return hits
