"""A transform as kernels take it."""

import numpy as np

from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.launch import by_value


def lattice(transform: Transform) -> np.ndarray:
    """``Lattice`` of transform.cuh, for a transform with cubic, axis-aligned voxels."""
    size, inverse = transform.matrix.item(0), transform.inverse.item(0)
    return by_value("5d", *transform.origin.tolist(), size, inverse)
