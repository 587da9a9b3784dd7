"""What the two back ends' reductions agree on."""

from enum import IntEnum

import numpy as np

#: A float sum adds this many values one after another, then those sums likewise, and so on.
#: That fixes every rounding, yet spreads a voxel of millions of points over many threads.
SUM_GROUP = 128


class Pick(IntEnum):
    """Which of a run's values to keep. ``reduce.cu`` has the same numbers."""

    MIN = 0
    MAX = 1
    FIRST = 2
    LAST = 3


def key_dtype(dtype: np.dtype) -> np.dtype:
    """The type of the *keys* of values: unsigned integers that sort as they do, with NaN last."""
    return np.dtype(np.uint64 if dtype.itemsize > 4 else np.uint32)


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """The 64-bit type that holds every value of ``dtype``."""
    if dtype.kind == "f":
        return np.dtype(np.float64)
    return dtype if dtype == np.uint64 else np.dtype(np.int64)
