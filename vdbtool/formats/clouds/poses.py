"""A scan's pose: a 3 x 4 matrix from its own coordinates to the world's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from vdbtool.errors import VdbtoolError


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


def as_motion(numbers: ArrayLike) -> np.ndarray:
    """A row-major 3 x 4 or 4 x 4 matrix, checked, as 3 x 4."""
    matrix = np.array(numbers, np.float64)
    if matrix.shape not in ((12,), (16,), (3, 4), (4, 4)):
        found = " x ".join(map(str, matrix.shape)) or "1"
        raise VdbtoolError(f"needs the 12 or 16 numbers of a 3 x 4 or 4 x 4 matrix, not {found}")
    matrix = matrix.reshape(-1, 4)
    if not np.isfinite(matrix).all():
        raise VdbtoolError("the matrix has a number that is not finite")
    if (abs(matrix[3:] - (0, 0, 0, 1)) > 1e-6).any():
        remedy = "write it row by row, with the translation in the last column"
        raise VdbtoolError("the last row of the matrix is not 0 0 0 1", remedy)
    if np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise VdbtoolError("the matrix is singular, so it would flatten the points")
    return matrix[:3]


def composed(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The matrix that does both."""
    turn, shift = moved([*first[:, :3]], second, shift=False), moved([*first[:, 3:]], second)
    return np.column_stack([turn, shift])


def for_normals(motion: np.ndarray) -> np.ndarray:
    """What keeps normals square to a moved surface: a multiple of the inverse transpose."""
    turn = motion[:3, :3] / (abs(motion[:3, :3]).max() or 1)
    twice = np.tile(turn, (2, 2))
    cofactors = twice[1:4, 1:4] * twice[2:5, 2:5] - twice[1:4, 2:5] * twice[2:5, 1:4]
    return np.column_stack([cofactors * np.sign((turn[0] * cofactors[0]).sum()), np.zeros(3)])


def moved(axes: Sequence[np.ndarray], pose: np.ndarray, shift: bool = True) -> list[np.ndarray]:
    """x, y and z in the world, or without ``shift`` a direction. BLAS would vary the rounding."""
    x, y, z = axes
    with np.errstate(all="ignore"):
        return [x * a + y * b + z * c + d * shift for a, b, c, d in pose]


@np.errstate(all="ignore")
def are_poses(rows: np.ndarray, named: bool) -> bool:
    """Whether a table, perhaps with ``named`` columns, is poses or a camera's matrix."""
    count, width = rows.shape
    if width == 8 and not named:  # TUM's: a rising time, a position and a quaternion
        is_unit = abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 1e-3
        return bool(is_unit.all() and count > 1 and (np.diff(rows[:, 0]) > 0).all())
    is_square = width == 4 and count > 0 and count % 4 == 0 and (rows[3::4] == (0, 0, 0, 1)).all()
    if width in (12, 16):  # KITTI's: a matrix on each line
        matrices = rows[:, :12].reshape(-1, 3, 4)
    elif not named and (is_square or (count == 3 and width in (3, 4))):
        matrices = rows.reshape(-1, min(count, 4), width)
    else:
        return False
    turns = matrices[:, :3, :3]
    is_turn = (abs(turns @ turns.swapaxes(1, 2) - np.eye(3)) < 0.02).all(axis=(1, 2))
    is_lens = (turns[:, 2] == (0, 0, 1)).all(axis=1) & (turns[:, 1, 0] == 0) & (turns[:, 0, 0] > 50)
    return bool((is_turn | is_lens).all())
