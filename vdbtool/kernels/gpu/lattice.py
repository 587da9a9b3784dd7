"""A transform as kernels take it."""

import numpy as np

from vdbtool.grid.transform import Transform

_LATTICE = np.dtype([("origin", "3f8"), ("voxel_size", "f8"), ("inverse", "f8")])


def lattice(transform: Transform) -> np.ndarray:
    """``Lattice`` of transform.cuh, for a transform with cubic, axis-aligned voxels."""
    return np.array((transform.origin, transform.matrix[0, 0], transform.inverse[0, 0]), _LATTICE)
