"""NanoVDB's order of nodes: by the signed x, y and z of the root tile, then by slot at each level.

``kernels/cuda/order.cuh`` is the same order in CUDA.
"""

import numpy as np

from vdbtool.grid.layout import INT32_MIN, LOWER, UPPER, Level, root_key

#: What each x, y and z within a tile adds to a key.
_AXES = np.eye(3, dtype=np.int64)[:, :, None] * np.arange(UPPER.span)
_AXIS_PATHS = [UPPER.slot(*ijk) << 12 | LOWER.slot(*ijk) for ijk in _AXES]


def order_keys(*origins: np.ndarray) -> list[np.ndarray]:
    """int64 keys that sort as leaves or nodes do, and that compare across the arrays given.

    | the root tile's rank among those given | upper slot: 15 bits | lower slot: 12 |
    """
    ijk = np.concatenate(origins)
    heads = first_children(ijk, UPPER)
    ranks = np.unique(root_key(ijk[heads] ^ INT32_MIN), return_inverse=True)[1]
    keys = (ranks << 27).repeat(np.diff(heads, append=len(ijk)))
    for paths, axis in zip(_AXIS_PATHS, ijk.T, strict=True):
        keys |= paths.take(axis & UPPER.span - 1)
    return np.split(keys, np.cumsum([len(part) for part in origins[:-1]], dtype=int))


def first_children(origins: np.ndarray, level: Level) -> np.ndarray:
    """The rows of ordered ``origins`` at which a new node of ``level`` begins."""
    x, y, z = (origins[1:] ^ origins[:-1]).view(np.uint32).T
    return np.flatnonzero(np.append(len(origins) > 0, x | y | z >= level.span))
