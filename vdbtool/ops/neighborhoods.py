"""The 6, 18 and 26 neighbours of a voxel: those that differ by 1 along at most 1, 2 or 3 axes."""

import numpy as np

from vdbtool.errors import UsageError
from vdbtool.grid.access import STENCIL

_AXES = {6: 1, 18: 2, 26: 3}


def axes_of(neighbors: int) -> int:
    if neighbors not in _AXES:
        raise UsageError(f"a voxel has 6, 18 or 26 neighbours, not {neighbors}")
    return _AXES[neighbors]


def offsets_of(axes: int) -> np.ndarray:
    """(n, 3) int32, in lexicographic order."""
    changed = np.count_nonzero(STENCIL, axis=1)
    return STENCIL[(changed > 0) & (changed <= axes)]
