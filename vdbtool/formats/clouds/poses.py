"""A scan's pose: a 3 x 4 matrix from its own coordinates to the world's."""

from collections.abc import Sequence

import numpy as np


def pose_of(quaternion: Sequence[float], translation: Sequence[float]) -> np.ndarray:
    """The quaternion is w, x, y, z, and need not have length 1."""
    w, x, y, z = quaternion
    twice = 2 / ((w * w + x * x + y * y + z * z) or 1)
    turn = [
        [-y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, -x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, -x * x - y * y],
    ]
    return np.column_stack([np.eye(3) + twice * np.array(turn), translation])


def moved(axes: Sequence[np.ndarray], pose: np.ndarray, shift: bool = True) -> list[np.ndarray]:
    """x, y and z in the world, or without ``shift`` a direction. BLAS would vary the rounding."""
    x, y, z = axes
    with np.errstate(all="ignore"):
        return [x * a + y * b + z * c + d * shift for a, b, c, d in pose]
