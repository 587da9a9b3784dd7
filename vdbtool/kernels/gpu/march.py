"""Launchers for ``cuda/march.cu``."""

import cupy
import numpy as np

from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import aligned
from vdbtool.kernels.gpu.accessor import tree_argument
from vdbtool.kernels.gpu.launch import launch
from vdbtool.kernels.pixels import Hits

_BLOCK = 64  # rays differ in length, and a block holds its place until its longest ends


def march(grid: GridBuffer, rays: np.ndarray, level_set: bool) -> Hits:
    width, height = int(rays["width"]), int(rays["height"])
    hits = Hits(cupy.empty((height, width), np.float32), cupy.empty((height, width, 3), np.int32))
    threads, tree = aligned(width, 8) * aligned(height, 4), tree_argument(grid)
    launch("march.march", threads, tree, rays, *hits, block=_BLOCK, LEVEL_SET=int(level_set))
    return hits
