"""Text files of poses and transforms, as 3 x 4 matrices."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from vdbtool.errors import VdbtoolError, naming
from vdbtool.formats.clouds.poses import as_motion, pose_of
from vdbtool.formats.stream import open_stream
from vdbtool.formats.text.dialect import CONTROL_BYTE, Dialect, is_word
from vdbtool.formats.text.lines import Lines
from vdbtool.formats.text.sniff import best_dialect
from vdbtool.wording import counted, printable

_POSE_FORMS = "give 12 (KITTI's matrix), 16, or 8 (TUM's t x y z qx qy qz qw) on each line"
_DECORATION = re.compile(r"(?:^\s*%|#|//).*|[\[\]()]")  # comments, and a printed array's brackets


def read_transform(path: str, text_encoding: str) -> np.ndarray:
    """The 12 or 16 numbers of a file, row by row, on however many lines."""
    numbers: list[float] = []
    for _, row in _rows(path, text_encoding):
        if len(numbers := numbers + row) > 16:
            remedy = "for a matrix for each file, use `poses=`"
            raise VdbtoolError(f"{printable(path)}: has more numbers than one matrix", remedy)
    with naming(printable(path)):
        return as_motion(numbers)


def read_poses(path: str, text_encoding: str) -> np.ndarray:
    """(n, 3, 4): the pose on each line."""
    poses, width = [], None
    for line, row in _rows(path, text_encoding):
        with naming(f"{printable(path)}: line {line:,}"):
            if (width := width or len(row)) != len(row):
                raise VdbtoolError(f"has {counted(len(row), 'number')}, and the first has {width}")
            poses.append(pose_from(row))
    return np.array(poses).reshape(-1, 3, 4)


def pose_from(row: Sequence[float]) -> np.ndarray:
    """A pose from the numbers of one line."""
    if len(row) in (12, 16):
        return as_motion(row)
    if len(row) != 8:
        raise VdbtoolError(f"has {counted(len(row), 'number')}", _POSE_FORMS)
    _, x, y, z, qx, qy, qz, qw = row
    if not abs((length := math.hypot(qx, qy, qz, qw)) - 1) < 0.05:
        raise VdbtoolError(f"its quaternion has length {length:.3g}, not 1", _POSE_FORMS)
    return as_motion(pose_of((qw, qx, qy, qz), (x, y, z)))


def _rows(path: str, text_encoding: str) -> Iterator[tuple[int, list[float]]]:
    """The numbers on each line that has any. Before the first, there may be a title or a header."""
    dialect, started = None, False
    with open_stream(path) as stream:
        for block in Lines(stream.decompressed().decoded(text_encoding)).take():
            lines = [(n, text, _DECORATION.sub(" ", text)) for n, text in block.numbered()]
            dialect = dialect or best_dialect([bare.strip(" ,") for *_, bare in lines[:50]])[0]
            for line, text, bare in lines:
                with naming(f"{stream.source}: line {line:,}"):
                    row = _numbers(text, bare, dialect, started)
                if row:
                    started = True
                    yield line, row


def _numbers(text: str, bare: str, dialect: Dialect, started: bool) -> list[float]:
    if CONTROL_BYTE.search(text):
        raise VdbtoolError("is not text", "save the numbers as text, as numpy.savetxt does")
    if not started and re.search(r"(?i)q[\w.]*w\b.*q[\w.]*x\b", text):
        raise VdbtoolError("its quaternions begin with w", "order them as TUM does: qx qy qz qw")
    cells = dialect.split(bare.strip())
    while cells and not cells[-1]:
        cells.pop()
    if not started and all(is_word(cell, dialect) for cell in cells[:2]):
        return []
    numbers = [dialect.number(cell) for cell in cells]
    for cell, value in zip(cells, numbers, strict=True):
        if value is None or not math.isfinite(value):
            raise VdbtoolError(f"{printable(cell)[:40]!r} is not a finite number")
    return [value or 0.0 for value in numbers]
