"""The transform of a grid whose voxels are a whole number of times larger or smaller."""

import numpy as np

from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.transform import Transform

SMALLER_FACTOR = "use a smaller factor"
_FLOAT32_MAX = float(np.finfo(np.float32).max)  # a grid also states its transform in float32


def scaled_transform(grid: GridBuffer, factor: int, is_finer: bool) -> Transform:
    """Cells nest: a coarse voxel's centre is ``(factor - 1) / 2`` fine voxels past its first's.

    Both ways move the origin by the same number, so that one undoes the other where floats allow.
    """
    if factor < 1:
        raise UsageError(f"`factor=` must be at least 1, not {factor}")
    old = grid.transform
    if factor == 1:
        return old
    f, matrix, inverse = float(min(factor, 2**256)), old.matrix, old.inverse
    matrix, inverse = (matrix / f, inverse * f) if is_finer else (matrix * f, inverse / f)
    shift = (matrix if is_finer else old.matrix).sum(axis=1) * ((f - 1) / 2)
    origin = old.origin - shift if is_finer else old.origin + shift
    numbers = *matrix.ravel().tolist(), *inverse.ravel().tolist(), *origin.tolist()
    if max(map(abs, numbers)) > _FLOAT32_MAX:
        cause = f"the voxels would be too {'small' if is_finer else 'large'} for a grid to state"
        raise VdbtoolError(f"{grid.source}: {cause}", SMALLER_FACTOR)
    sizes = numbers[0:9:4]
    if all(sizes) and old.axis_aligned:  # with the very inverse that a build would have
        return Transform.aligned(sizes, numbers[-3:])
    return Transform(matrix, inverse, origin)
