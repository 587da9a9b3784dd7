"""Text that lies beside point files but holds no points: prose, poses and calibration."""

import re

import numpy as np

from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.poses import are_poses
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.lines import Block
from vdbtool.formats.text.sniff import sniff

_HEAD_BYTES = 1 << 16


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
        is_cut_short = len(lines) > layout.first_line and lines[0].startswith((b"#", b"//"))
        return layout.header is None and layout.count is None and not (layout.rows or is_cut_short)
    if options.columns is None and all(re.fullmatch(r"\w+:", row[0]) for row in layout.rows):
        return True  # "P0: 700 0 600 ..."
    rows = [[*map(layout.dialect.number, row)] for row in layout.rows if len(row) == layout.width]
    if layout.header is None and layout.count is None and len(rows) < 3:
        prose = (line for line in lines if re.match(rb"\s*[A-Za-z]+( +[A-Za-z']+){2}", line))
        if sum(1 for _ in prose) >= len(rows):
            return True
    return bool(rows) and are_poses(np.array(rows, np.float64), layout.header is not None)
