"""Leica's PTX: scans as text, each with its size and pose before a line for every beam."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import filterfalse, islice

import numpy as np

from vdbtool.formats.clouds.names import POSITION, field_names, find
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.poses import moved
from vdbtool.formats.clouds.reader import SCANNER, FieldReader, Fields
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.dialect import Dialect, decimal_mark
from vdbtool.formats.text.lines import Lines, whole_number
from vdbtool.formats.text.rows import RowParser, RowReader, next_row

_RGB = ["red", "green", "blue"]
_AFTER_POSITION = {1: ["intensity"], 3: _RGB, 4: ["intensity", *_RGB]}
_HEADER_WIDTHS = (1, 1, 3, 3, 3, 3, 4, 4, 4, 4)  # the size; the scanner's place and axes; the pose


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    return _Scans(Lines(stream), options.columns)


class _Scans(RowReader):
    """A beam with no return is written as 0 0 0, and read as NaN."""

    def __init__(self, lines: Lines, columns: Sequence[str] | None) -> None:
        dialect = Dialect(decimal=decimal_mark(lines.peek().text))
        count, self._pose, self._scanner = _read_header(lines, dialect)
        while not count and next_row(lines, dialect):
            count, self._pose, self._scanner = _read_header(lines, dialect)
        rows = (dialect.split(text) for _, text in lines.peek().first(count).numbered())
        width = max([3, *map(len, islice(filterfalse(partial(_is_missed, dialect), rows), 100))])
        width = max(width, len(next_row(lines, dialect)))
        others = _AFTER_POSITION.get(width - 3, [f"column_{n}" for n in range(4, width + 1)])
        names = field_names(lines.stream, ["x", "y", "z", *others], columns)
        self._axes = find(POSITION, filter(None, names))
        super().__init__(
            lines, "ptx", RowParser(lines.stream, dialect, names, [np.dtype("f8")] * width), count
        )
        self.parser.mend = lambda cells: (
            cells + ["0"] * width if _is_missed(dialect, cells) else None
        )

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        while True:
            for columns in self.counted(self.declared or 0, names):
                axes = x, y, z = [columns[axis] for axis in self._axes]
                missed = (x == 0) & (y == 0) & (z == 0)
                placed = (np.where(missed, np.nan, axis) for axis in moved(axes, self._pose))
                columns = columns | dict(zip(self._axes, placed, strict=True))
                yield columns | {SCANNER: self._scanner}
            if len(cells := self.next_row()) > 1:
                raise self.surplus()
            if not cells:
                return
            self.declared, self._pose, self._scanner = _read_header(self.lines, self.parser.dialect)


def _is_missed(dialect: Dialect, cells: list[str]) -> bool:
    """Such a row may lack the colours that the others have."""
    return [*map(dialect.number, cells[:3])] == [0, 0, 0]


def _read_header(lines: Lines, dialect: Dialect) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of beams, the pose, and the scanner's place in the world.

    The file's matrix has the translation in its last row. If it moves nothing, the points may have
    been registered already, and then only the header's own line says where the scanner was.
    """
    rows = []
    for width in _HEADER_WIDTHS:
        cells, line = next_row(lines, dialect), lines.peek().first_line
        if not cells:
            raise lines.stream.truncated("it ends in the header of a scan")
        rows.append([*map(whole_number if width == 1 else dialect.number, cells)])
        if len(cells) != width or not np.isfinite(np.array(rows[-1], np.float64)).all():
            wanted = "a count" if width == 1 else f"{width} numbers"
            cause = f"line {line:,}: expected {wanted} in the header of a scan"
            raise lines.stream.fault(cause, "correct it, or the size of the scan before")
        lines.skip_to(line + 1)
    [columns], [beams] = rows[:2]
    pose = np.array(rows[6:], np.float64).T[:3]
    scanner = np.array(rows[2], np.float64) if (pose == np.eye(3, 4)).all() else pose[:, 3]
    return int(columns or 0) * int(beams or 0), pose, scanner
