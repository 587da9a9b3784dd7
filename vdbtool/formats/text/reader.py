"""XYZ, PTS, CSV and TXT: a point on each line, with or without a header."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from vdbtool.formats.clouds import names
from vdbtool.formats.clouds.guess import guess_names, placeholders
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.dialect import looks_numeric
from vdbtool.formats.text.lines import Lines, whole_number
from vdbtool.formats.text.rows import RowParser, RowReader, next_row
from vdbtool.formats.text.sniff import TextLayout, is_numbering, sniff


def open_reader(stream: Stream, columns: Sequence[str] | None) -> FieldReader:
    lines = Lines(stream)
    layout = sniff(lines.peek())
    lines.skip_to(layout.first_line)
    may_be_empty = layout.header is not None or layout.count is not None
    if not layout.rows and (next_row(lines, layout.dialect) or not may_be_empty):
        cause = "not a point file: it begins with no rows of three or more numbers"
        raise stream.fault(cause, "expected x, y and z on each line")
    sample = _Sample(layout)
    if columns is None:
        fields = names.field_names(stream, _own_names(stream, layout, sample), None)
        fields = _without_text(stream, fields, sample)
    else:
        fields = names.field_names(stream, placeholders(sample.width), columns)
    dtypes = [sample.dtype(index, name) for index, name in enumerate(fields)]
    spare = max(0, layout.width - sample.width)
    parser = RowParser(stream, layout.dialect, fields, dtypes, spare=spare)
    return _Scans(lines, "text", parser, layout.count)


class _Scans(RowReader):
    """A PTS file may hold several scans, each with its count on the line before it."""

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        if self.declared is None:
            yield from super().batches(names, size)
            return
        yield from self.counted(self.declared, names)
        while cells := self.next_row():
            count = whole_number(cells[0])
            if count is None or any(cells[1:]):
                raise self.surplus()
            self.declared = count
            self.lines.skip_to(self.lines.peek().first_line + 1)
            yield from self.counted(count, names)


class _Sample:
    """The first rows, column by column. Columns at the end that are always empty do not count."""

    def __init__(self, layout: TextLayout) -> None:
        rows = [row for row in layout.rows if len(row) == layout.width]
        self.cells = [list(column) for column in zip(*rows, strict=True)]
        named = _reach(layout.header or [])
        filled = _reach(list(map(any, self.cells))) or named or 3
        self.width = max(filled, min(named, layout.width))
        self.cells = (self.cells + [[""] * len(rows)] * self.width)[: self.width]
        self._numbers = [list(map(layout.dialect.number, column)) for column in self.cells]
        self.values = np.array(self._numbers, np.float64).reshape(self.width, len(rows)).T

    def is_text(self, index: int) -> bool:
        """Whether most cells are words. A few among numbers are faults, and reported as such."""
        pairs = zip(self.cells[index], self._numbers[index], strict=True)
        words = [n is None and not looks_numeric(cell) for cell, n in pairs if cell]
        return 2 * sum(words) > len(words)

    def dtype(self, index: int, name: str | None) -> np.dtype:
        values = self.values[:, index]
        whole = ((np.floor(values) == values) & (abs(values) < 2**31)).all()
        return np.dtype(np.int32 if name and names.is_label(name) and whole else np.float64)


def _reach(values: Sequence[object]) -> int:
    """The length without the empty values at the end."""
    return max((index + 1 for index, value in enumerate(values) if value), default=0)


def _own_names(stream: Stream, layout: TextLayout, sample: _Sample) -> list[str]:
    names.check_field_count(stream, sample.width)
    if layout.header is not None:
        if not _reach(layout.header) <= sample.width <= len(layout.header):
            raise stream.fault(
                f"the header names {_reach(layout.header)} columns, but the rows from line "
                f"{layout.first_line:,} have {sample.width}",
                "name them with `columns=`",
            )
        return [name or names.SKIP for name in layout.header[: sample.width]]
    used = [index for index, column in enumerate(sample.cells) if any(column)]
    if len(used) < 3:
        return ["x", "y", "z"]
    _refuse_ambiguity(stream, layout, sample, used[:3])
    first, *rest = layout.rows
    if is_numbering(first) and rest and all(cell and not cell.isdecimal() for cell in rest[0]):
        stream.warn(f"line {layout.first_line:,} was read as a point; remove it if it is a header")
    numeric = [index for index in used if not sample.is_text(index)]
    guessed = dict(zip(numeric, guess_names(stream, sample.values[:, numeric]), strict=True))
    unknown = {index: f"text_{index + 1}" for index in used}
    return [(unknown | guessed).get(index, names.SKIP) for index in range(sample.width)]


def _refuse_ambiguity(stream: Stream, layout: TextLayout, sample: _Sample, xyz: list[int]) -> None:
    if text := [index for index in xyz if sample.is_text(index)]:
        raise stream.fault(
            f"column {text[0] + 1} holds text ({max(sample.cells[text[0]])[:40]!r}) and there is "
            "no header",
            "say where x, y and z are with `columns=`, such as _,x,y,z",
        )
    if layout.dialect.delimiter == "," and sample.width >= 6 and _split_at_decimals(sample):
        remedy = "save it with semicolons, or if every value is whole, name them with `columns=`"
        raise stream.fault("commas seem to mark both decimals and columns", remedy)


def _split_at_decimals(sample: _Sample) -> bool:
    """Whether all is whole, and every second column looks like digits after a decimal comma."""
    if not all(re.fullmatch(r"[+-]?\d*", cell) for column in sample.cells for cell in column):
        return False
    fractions = [cell for column in sample.cells[1:6:2] for cell in column]
    signed_wholes = any(cell.startswith("-") for column in sample.cells[2:6:2] for cell in column)
    telling = signed_wholes or any(re.match(r"0\d", cell) for cell in fractions)
    return telling and all(cell.isdecimal() for cell in fractions)


def _without_text(stream: Stream, fields: list[str | None], sample: _Sample) -> list[str | None]:
    position = names.find(names.POSITION, filter(None, fields))
    text = [f for i, f in enumerate(fields) if f and f not in position and sample.is_text(i)]
    if text and position:
        stream.warn(f"left out the columns that are not numbers: {', '.join(text)}")
    return [None if position and name in text else name for name in fields]
