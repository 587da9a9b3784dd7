"""Positions typed or piped in as text, read as they arrive.

A file's layout is judged from hundreds of rows. Here it comes from the first, since no later one
may be waited for; so a later row may be spelled another way, but none is ever passed over.
"""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.formats.clouds import names
from vdbtool.formats.clouds.options import USUAL, ReadOptions
from vdbtool.formats.positions import Positions
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.comments import Comments
from vdbtool.formats.text.dialect import LOOSE, MISSING, Dialect, count_numbers
from vdbtool.formats.text.lines import Block, Lines
from vdbtool.formats.text.rows import RowParser
from vdbtool.formats.text.sniff import TextLine, best_dialect, header_names, is_complete, text_lines
from vdbtool.formats.text.totals import TOTAL

_MOST_TITLES = 20
_FEW_LINES = 500  # fewer are not worth loading Arrow for
_OPEN_QUOTE = re.compile(r'(?:^|[,;|\s])"[^"]+$')


def read_positions(
    stream: Stream, world: bool, options: ReadOptions = USUAL
) -> Iterator[Positions]:
    """The rows of whatever lines have come. Those before a bad line are given before its error.

    Where a header has both ``i j k`` and ``x y z``, ``world`` says which is meant.
    """
    stream = stream.decompressed().decoded(options.text_encoding)
    if re.match(rb"ply\s|LASF", stream.peek(4)):
        raise stream.fault("not lines of coordinates", "read a point file with `from='-'`")
    spellings = names.position_or_voxel(world)
    lines, loose, header, titles = Lines(stream, arriving=True), Dialect(LOOSE), None, []
    before: list[TextLine] = []

    def is_header_or_row(text: str) -> bool:
        cells = loose.split(text)
        is_row = header and len(cells) >= len(header) and count_numbers(cells, loose) >= 3
        return bool(is_row or names.find(spellings, cells))

    lines.comments = Comments(options.comments, is_header_or_row)
    while (block := lines.peek()).text:
        for line in text_lines(block):
            if _is_row(line.text, header):
                lines.skip_to(line.number)
                reader = _Rows(stream, line.text, before, header, spellings)
                lines.comments = Comments(options.comments, reader.is_complete)
                yield from (rows for block in lines.take() for rows in reader.read(block))
                return
            before = [*before[-_MOST_TITLES:], line]
            if loose.split(line.text):
                titles.append(line)
                header = header_names(line, loose, 0, spellings) or header
            if len(titles) > _MOST_TITLES:
                raise _bad_line(stream, titles[0].number, titles[0].text)
        lines.skip_to(block.first_line + block.text.count(b"\n"))
    if titles and not header:
        raise _bad_line(stream, titles[0].number, titles[0].text)


def _is_row(text: str, header: list[str] | None) -> bool:
    """Whether a line is meant as a position, if perhaps a faulty one, and so is not a title."""
    cells = Dialect(LOOSE).split(text)
    numbers = count_numbers(cells, Dialect(LOOSE))
    if header and (numbers >= 3 or (numbers and len(cells) == len(header))):
        return True
    return bool(count_numbers(cells[:1], Dialect(LOOSE))) or 2 * numbers >= len(cells) > 2


class _Rows:
    """Reads rows in the dialect of the first, or else loosely. A decimal mark, once seen, stays."""

    def __init__(
        self,
        stream: Stream,
        first_row: str,
        before: list[TextLine],
        header: list[str] | None,
        spellings: names.Spellings,
    ) -> None:
        dialect, width = best_dialect([first_row])
        for line in before:
            if header is None or line.text.strip():  # a header outranks a comment
                header = header_names(line, dialect, width, spellings) or header
        self._names = ",".join(header or "xyz").rstrip(",").split(",")
        self._axes = names.find(spellings, self._names)
        self._stream, self._delimiter = stream, dialect.delimiter
        self._mark = "," if ";" in first_row else None
        self._warned_of_totals = False
        self.is_complete = partial(is_complete, dialect, len(self._names)) if header else None

    def read(self, block: Block) -> Iterator[Positions]:
        block = block.without_comments()
        rows: list[list[float]] = []
        if TOTAL.search(body := block.text.rstrip(), body.rfind(b"\n") + 1):
            last = block.first_line + body.count(b"\n")
            if not self._warned_of_totals:
                self._stream.warn(f"line {last} seems to be a row of totals, but is answered")
            self._warned_of_totals = True
        place = f"{self._stream.source}: line"
        batch = partial(Positions, place=place, number=partial(_line_of, block))
        if block.text.count(b"\n") > _FEW_LINES and (found := self._quickly(block)) is not None:
            yield batch(found)
            return
        for number, text in block.numbered():
            if len(self._names) > 3 and _OPEN_QUOTE.search(text) and text.count('"') % 2:
                yield batch(np.reshape(rows, (-1, 3)))
                cause = f"line {number}: a quoted cell goes on past the end of the line"
                raise self._stream.fault(cause, "read it as a file, with `from='-'`")
            if row := self._slowly(text):
                rows.append(row)
            elif Dialect(LOOSE).split(text):
                yield batch(np.reshape(rows, (-1, 3)))
                raise _bad_line(self._stream, number, text, len(self._names))
        yield batch(np.reshape(rows, (-1, 3)))

    def _quickly(self, block: Block) -> np.ndarray | None:
        dialect = Dialect(self._delimiter, self._mark or ".")
        parser = RowParser(self._stream, dialect, self._names, [np.dtype("f8")] * len(self._names))
        columns = parser.quickly(block.text, self._axes)
        if columns is None or np.isnan(rows := np.stack([columns[a] for a in self._axes], 1)).any():
            return None
        self._mark = self._mark or ("." if re.search(rb"\.\d", block.text) else None)
        return rows

    def _slowly(self, text: str) -> list[float] | None:
        mark, width = self._mark or ".", len(self._names)
        dialects = [Dialect(self._delimiter, mark), Dialect(LOOSE, mark)]
        for dialect in dialects if self._mark else [*dialects, Dialect(self._delimiter, ",")]:
            cells = dialect.split(text)
            if len(cells) < width or any(cells[width:]):
                continue
            cells = [cells[self._names.index(axis)] for axis in self._axes]
            row = [n for c in cells if c not in MISSING and (n := dialect.number(c)) is not None]
            if len(row) == 3:
                if dialect.decimal == "," or re.search(r"\.\d", text):
                    self._mark = dialect.decimal
                return row
        return None


def _line_of(block: Block, row: int) -> int:
    return [number for number, text in block.numbered() if Dialect(LOOSE).split(text)][row]


def _bad_line(stream: Stream, number: int, text: str, width: int = 3) -> VdbtoolError:
    wanted = f"the header's {width} columns" if width > 3 else "three numbers"
    remedy = "name further columns in a header, and use one decimal mark throughout"
    cause = f"line {number}: expected {wanted}, found {text.strip()[:60]!r}"
    return stream.fault(cause, remedy if len(Dialect(LOOSE).split(text)) > width else None)
