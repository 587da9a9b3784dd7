"""NanoVDB's order of nodes: by the signed x, y and z of the root tile, then by slot at each level.

``kernels/cuda/order.cuh`` is the same order in CUDA.
"""

import numpy as np

from vdbtool.arrays import run_heads
from vdbtool.grid.layout import INT32_MIN, LOWER, UPPER, Level, root_key


def order_keys(*origins: np.ndarray) -> list[np.ndarray]:
    """int64 keys that sort as leaves or nodes do, and that compare across the arrays given.

    | the root tile's rank among those given | upper slot: 15 bits | lower slot: 12 |
    """
    ijk = np.concatenate(origins)
    tiles = root_key(ijk ^ INT32_MIN)
    heads = run_heads(tiles)
    keys = np.unique(tiles[heads], return_inverse=True)[1].take(np.cumsum(heads) - 1)
    keys = keys << 27 | UPPER.slot(*ijk.T) << 12 | LOWER.slot(*ijk.T)
    return np.split(keys, np.cumsum([len(part) for part in origins[:-1]], dtype=int))


def first_children(origins: np.ndarray, level: Level) -> np.ndarray:
    """The rows of ordered ``origins`` at which a new node of ``level`` begins."""
    x, y, z = (run_heads(axis & -level.span) for axis in origins.T)
    return np.flatnonzero(x | y | z)
