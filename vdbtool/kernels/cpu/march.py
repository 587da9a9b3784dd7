"""A ray through each pixel, as in ``cuda/march.cu``."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.buffer import GridBuffer
from vdbtool.kernels.cpu.tracer import BATCH, Tracer
from vdbtool.kernels.cpu.traversal import Traversal
from vdbtool.kernels.pixels import FAR, Hits
from vdbtool.threads import blocks, in_threads


def march(grid: GridBuffer, box: np.ndarray, rays: Array, level_set: bool) -> Hits:
    """Each pixel's first active voxel within ``box``, or a level set's first zero."""
    shape = int(rays["height"]), int(rays["width"])
    hits = Hits(np.full(shape, FAR), np.zeros((*shape, 3), np.int32))
    tracer = Tracer(grid, level_set)

    def trace(batch: slice) -> None:
        y, x = np.divmod(np.arange(batch.start, batch.stop), rays["width"])
        start, direction = (_swept(rays[name], x, y) for name in ("start", "direction"))
        rows, ijk, t = tracer.trace(Traversal(start, direction, box, float(FAR)))
        seen = t.astype(np.float32) < FAR
        hits.depth.ravel()[batch][rows[seen]] = t[seen]
        hits.ijk.reshape(-1, 3)[batch][rows[seen]] = ijk[seen]

    in_threads(trace, blocks(hits.depth.size, BATCH))
    return hits


def _swept(sweep: Array, x: Array, y: Array) -> Array:
    corner, right, down = sweep[..., None]
    return corner + x * right + y * down
