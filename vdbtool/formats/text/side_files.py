"""Text that lies beside point files but holds no points: prose, poses and calibration."""

import re

import numpy as np

from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.lines import Block
from vdbtool.formats.text.sniff import sniff

_HEAD_BYTES = 1 << 16
_TOLERANCE = 0.02


def holds_no_points(stream: Stream, options: ReadOptions) -> bool:
    """Whether it is clearly something else. What is doubtful is read, and its faults reported."""
    head = stream.peek(_HEAD_BYTES).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not head.strip() or b"\0" in head or head.startswith(b"ply"):
        return False
    lines = (head + b"\n").splitlines(keepends=True)[: -1 if len(head) == _HEAD_BYTES else None]
    for most in (50, None):  # a few lines settle nearly every file
        layout = sniff(Block(b"".join(lines[:most]), 1))
        if layout.width:
            break
    if not layout.width:
        return layout.header is None and layout.count is None and not layout.rows
    if options.columns is None and all(re.fullmatch(r"\w+:", row[0]) for row in layout.rows):
        return True  # "P0: 700 0 600 ..."
    rows = [[*map(layout.dialect.number, row)] for row in layout.rows if len(row) == layout.width]
    with np.errstate(all="ignore"):
        return bool(rows) and _are_poses(np.array(rows, np.float64), layout.header is not None)


def _are_poses(rows: np.ndarray, named: bool) -> bool:
    count, width = rows.shape
    if width == 4 and count % 4 == 0 and (rows[3::4] == (0, 0, 0, 1)).all():
        rows, width = rows.reshape(-1, 16), 16
    if width in (12, 16):  # KITTI's: a matrix on each line
        turns = rows[:, :12].reshape(-1, 3, 4)[:, :, :3]
        return bool((abs(turns @ turns.swapaxes(1, 2) - np.eye(3)) < _TOLERANCE).all())
    if width == 8 and not named:  # TUM's: a rising time, a position and a quaternion
        is_unit = abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) < 1e-3
        return bool(is_unit.all() and count > 1 and (np.diff(rows[:, 0]) > 0).all())
    lens = rows.shape == (3, 3) and (rows[2] == (0, 0, 1)).all() and rows.diagonal()[:2].min() > 50
    return bool(lens and rows[1, 0] == rows[0, 1] == 0)  # a camera's intrinsic matrix
