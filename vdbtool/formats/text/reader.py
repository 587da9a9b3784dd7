"""XYZ, PTS, CSV and TXT: a point on each line, with or without a header."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from operator import itemgetter

import numpy as np

from vdbtool.formats.clouds import names
from vdbtool.formats.clouds.guess import guess_names, placeholders
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.comments import Comments
from vdbtool.formats.text.dialect import Dialect, count_numbers
from vdbtool.formats.text.doubts import are_degrees, warn_of_doubts
from vdbtool.formats.text.lines import Lines, whole_number
from vdbtool.formats.text.ragged import RowTails, evened
from vdbtool.formats.text.rows import RowParser, RowReader, next_row
from vdbtool.formats.text.sample import ColumnSample, reach
from vdbtool.formats.text.sheets import SheetLines
from vdbtool.formats.text.sniff import TextLayout, is_numbering, sniff, warn_of_numbering
from vdbtool.formats.text.totals import refusing_sums


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    return open_table(stream, options, names.POSITION, own_names)


def open_table(
    stream: Stream,
    options: ReadOptions,
    spellings: names.Spellings,
    name_columns: Callable[[Stream, TextLayout, ColumnSample], list[str]],
) -> FieldReader:
    """A header has one of ``spellings``. ``name_columns`` serves unless the options name them."""
    lines, sheet, columns = Lines(stream), SheetLines(stream), options.columns
    lines.comments = Comments(options.comments)
    lines.rewrite(sheet)
    found = sniff(lines.peek(), spellings)
    lines.comments = found.comments
    may_be_empty = found.header is not None or found.count is not None
    if not found.rows:
        lines.skip_to(found.first_line)
        if next_row(lines, found.dialect) or not may_be_empty:
            cause = "not a point file: it begins with no rows of three or more numbers"
            raise stream.fault(cause, "expected x, y and z on each line")
    layout, has_tails = evened(found, len(columns or found.header or ()), columns is not None)
    sample = ColumnSample(layout)
    if columns is None:
        fields = names.field_names(stream, name_columns(stream, layout, sample), None)
        fields = _without_text(
            stream, fields, sample, (found.header or [])[len(layout.header or []) :]
        )
    else:
        fields = names.field_names(stream, placeholders(sample.width), columns)
    warn_of_doubts(stream, layout, sample, fields)
    parser = _parser(stream, layout, sample, fields, options)
    if has_tails:
        parser.pick = itemgetter(slice(layout.width))
    if columns or layout.header:
        sheet.could_be_row = partial(_could_be_row, layout.dialect, fields)
        lines.rewrite(sheet)
    if found.rows:
        lines.skip_to(layout.first_line)
    table = _Table(lines, parser, layout.count, sheet)
    if are_degrees(layout, sample, fields):
        table.las = {"degrees": True}
    return table


def _parser(
    stream: Stream,
    layout: TextLayout,
    sample: ColumnSample,
    fields: list[str | None],
    options: ReadOptions,
) -> RowParser:
    position = names.find(names.POSITION, filter(None, fields))
    dtypes = [np.dtype(np.float64)] * len(fields)
    guessed: list[str] = []
    rounded: list[str] = []
    for index, name in enumerate(fields):
        if name and name not in position:
            dtype = sample.dtype(index, name, options.too_narrow)
            dtypes[index] = np.dtype(dtype or np.float64)
            may_change = dtype and (dtype != "float64" or sample.is_whole(index))
            (guessed if may_change else rounded).append(name)
    parser = RowParser(stream, layout.dialect, fields, dtypes, guessed=guessed, rounded=rounded)
    parser.spare = max(0, layout.width - sample.width)
    if options.columns or layout.header:
        remarks_from = reach([f or not sample.is_text(i) for i, f in enumerate(fields)])
        named = len(options.columns or ())
        may_shift = layout.dialect.delimiter == " " and None in fields[: reach(fields)]
        parser.mend = RowTails(stream, layout.dialect, remarks_from, 0 if may_shift else named)
    return parser


def _could_be_row(dialect: Dialect, fields: list[str | None], text: str) -> bool:
    if len(cells := dialect.split(text)) != len(fields):
        return False
    position = names.find(names.POSITION, filter(None, fields))
    return count_numbers([cells[fields.index(axis)] for axis in position], dialect) == 3


class _Table(RowReader):
    def __init__(
        self, lines: Lines, parser: RowParser, declared: int | None, sheet: SheetLines
    ) -> None:
        super().__init__(lines, "text", parser, declared)
        self._sheet, self._position = sheet, names.find(names.POSITION, self.fields)

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        yield from refusing_sums(self.lines.stream, self._scans(names, size), self._position)
        self._sheet.warn_of_comments()

    def _scans(self, names: Collection[str], size: int) -> Iterator[Fields]:
        """A PTS file may hold several scans, each with its count on the line before it."""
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


def own_names(stream: Stream, layout: TextLayout, sample: ColumnSample) -> list[str]:
    names.check_field_count(stream, sample.width)
    if layout.header is not None:
        if not reach(layout.header) <= sample.width <= len(layout.header):
            raise stream.fault(
                f"the header names {reach(layout.header)} columns, but the rows from line "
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
        warn_of_numbering(stream, layout.first_line, "point")
    numeric = [index for index in used if not sample.is_text(index)]
    guessed = dict(zip(numeric, guess_names(stream, sample.values[:, numeric]), strict=True))
    unknown = {index: f"text_{index + 1}" for index in used}
    return [(unknown | guessed).get(index, names.SKIP) for index in range(sample.width)]


def _refuse_ambiguity(
    stream: Stream, layout: TextLayout, sample: ColumnSample, xyz: list[int]
) -> None:
    if text := [index for index in xyz if sample.is_text(index)]:
        raise stream.fault(
            f"column {text[0] + 1} holds text ({max(sample.cells[text[0]])[:40]!r}) and there is "
            "no header",
            "say where x, y and z are with `columns=`, such as _,x,y,z",
        )
    if layout.dialect.delimiter == "," and sample.width >= 6 and _split_at_decimals(sample):
        remedy = "save it with semicolons, or if every value is whole, name them with `columns=`"
        raise stream.fault("commas seem to mark both decimals and columns", remedy)


def _split_at_decimals(sample: ColumnSample) -> bool:
    """Whether all is whole, and every second column looks like digits after a decimal comma."""
    if not all(re.fullmatch(r"[+-]?\d*", cell) for column in sample.cells for cell in column):
        return False
    fractions = [cell for column in sample.cells[1:6:2] for cell in column]
    signed_wholes = any(cell.startswith("-") for column in sample.cells[2:6:2] for cell in column)
    telling = signed_wholes or any(re.match(r"0\d", cell) for cell in fractions)
    return telling and all(cell.isdecimal() for cell in fractions)


def _without_text(
    stream: Stream, fields: list[str | None], sample: ColumnSample, remarks: list[str]
) -> list[str | None]:
    position = names.find(names.POSITION, filter(None, fields))
    text = [f for i, f in enumerate(fields) if f and f not in position and sample.is_text(i)]
    if position and (left_out := [*text, *filter(None, remarks)]):
        stream.warn(f"left out the columns that are not numbers: {', '.join(left_out)}")
    return [None if position and name in text else name for name in fields]
