"""Positions and rays typed or piped in as text, read as they arrive.

A file's layout is judged from hundreds of rows. Here it comes from the first, since no later one
may be waited for; so a later row may be spelled another way, but none is ever passed over.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.formats.clouds import names
from vdbtool.formats.clouds.options import USUAL, ReadOptions
from vdbtool.formats.positions import RAY_COLUMNS, WHAT_A_RAY_IS, Positions
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.comments import Comments
from vdbtool.formats.text.dialect import LOOSE, MISSING, Dialect, count_numbers
from vdbtool.formats.text.lines import Block, Lines
from vdbtool.formats.text.rows import RowParser
from vdbtool.formats.text.sniff import (
    TextLine,
    best_dialect,
    header_names,
    is_complete,
    is_numbering,
    text_lines,
    warn_of_numbering,
)
from vdbtool.formats.text.totals import TOTAL

_MOST_TITLES = 20
_FEW_LINES = 500  # fewer are not worth loading Arrow for
_OPEN_QUOTE = re.compile(r'(?:^|[,;|\s])"[^"]+$')
_THREE_WITH_COMMAS = re.compile(r"""(?:[\s;|"']*+[+-]?\d++,\d++){3}[\s;|"']*""")  # are not six


class _Question(NamedTuple):
    """What each line holds."""

    spellings: names.Spellings  #: of its columns, in a header
    columns: tuple[str, ...] = ("x", "y", "z")  #: with no header
    wanted: str = "three numbers"
    too_few: str | None = None  #: the remedy for a short line
    takes_voxels: bool = True  #: whether a header may name only ``i j k``


def read_positions(
    stream: Stream, world: bool, options: ReadOptions = USUAL
) -> Iterator[Positions]:
    """The rows of whatever lines have come. Those before a bad line are given before its error.

    Where a header has both ``i j k`` and ``x y z``, ``world`` says which is meant.
    """
    return _read(stream, _Question(names.position_or_voxel(world)), options)


def read_places(stream: Stream, options: ReadOptions = USUAL) -> Iterator[Positions]:
    """Likewise, of positions in the world, which ``i j k`` are not."""
    return _read(stream, _Question(names.position_or_voxel(True), takes_voxels=False), options)


def read_rays(stream: Stream, options: ReadOptions = USUAL) -> Iterator[Positions]:
    """Likewise, with an origin and a direction on each line."""
    spellings = [(*a, *b) for a, b in product(names.RAY_ORIGIN, names.RAY_DIRECTION)]
    return _read(stream, _Question(spellings, RAY_COLUMNS, "six numbers", WHAT_A_RAY_IS), options)


def _read(stream: Stream, question: _Question, options: ReadOptions) -> Iterator[Positions]:
    stream = stream.decompressed().decoded(options.text_encoding)
    if re.match(rb"ply\s|LASF|\x93NUM|PK\x03\x04", stream.peek(4)):
        raise stream.fault("not lines of coordinates", "read a point file with `from='-'`")
    spellings = question.spellings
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
                reader = _Rows(stream, line.text, before, header, question)
                if header is None:
                    _doubt_numbering(stream, lines.peek(), question)
                lines.comments = Comments(options.comments, reader.is_complete)
                yield from (rows for block in lines.take() for rows in reader.read(block))
                return
            before = [*before[-_MOST_TITLES:], line]
            if loose.split(line.text):
                titles.append(line)
                header = header_names(line, loose, 0, spellings) or header
            if len(titles) > _MOST_TITLES:
                raise _bad_line(stream, question, titles[0].number, titles[0].text)
        lines.skip_to(block.first_line + block.text.count(b"\n"))
    if titles and not header:
        raise _bad_line(stream, question, titles[0].number, titles[0].text)


def _is_row(text: str, header: list[str] | None) -> bool:
    """Whether a line is meant as a position, if perhaps a faulty one, and so is not a title."""
    cells = Dialect(LOOSE).split(text)
    numbers = count_numbers(cells, Dialect(LOOSE))
    if header and (numbers >= 3 or (numbers and len(cells) == len(header))):
        return True
    return bool(count_numbers(cells[:1], Dialect(LOOSE))) or 2 * numbers >= len(cells) > 2


def _doubt_numbering(stream: Stream, block: Block, question: _Question) -> None:
    """Warn if the first row may be the header of pandas. ``0,1,2`` is also a likely voxel, so that
    takes a second row that has come already, with a fraction in every cell."""
    first, *rest = (Dialect(LOOSE).split(text) for _, text in islice(block.numbered(), 2))
    is_ray = question.columns == RAY_COLUMNS
    has_fractions = any(row and all("." in cell for cell in row) for row in rest)
    if is_numbering(first) and len(first) == len(question.columns) and (is_ray or has_fractions):
        warn_of_numbering(stream, block.first_line, "ray" if is_ray else "position")


class _Rows:
    """Reads rows in the dialect of the first, or else loosely. A decimal mark, once seen, stays."""

    def __init__(
        self,
        stream: Stream,
        first_row: str,
        before: list[TextLine],
        header: list[str] | None,
        question: _Question,
    ) -> None:
        self._question, spellings = question, question.spellings
        dialect, width = best_dialect([first_row])
        for line in before:
            if header is None or line.text.strip():  # a header outranks a comment
                header = header_names(line, dialect, width, spellings) or header
        if header is None and question.columns == RAY_COLUMNS:
            refuse_other_axes(stream, before)
        self._names = ",".join(header or question.columns).rstrip(",").split(",")
        self._axes = names.find(spellings, self._names)
        if not question.takes_voxels and names.find(names.VOXEL, self._axes):
            cause = "the header names voxels, i j k, and no position in the world"
            raise stream.fault(cause, "give x y z, as export writes them")
        self._stream, self._delimiter = stream, dialect.delimiter
        self._mark = "," if ";" in first_row else None
        self._warned_of_totals = False
        self.is_complete = partial(is_complete, dialect, len(self._names)) if header else None

    def read(self, block: Block) -> Iterator[Positions]:
        block = block.without_comments()
        rows: list[list[float]] = []
        width = len(self._axes)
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
            if len(self._names) > width and _OPEN_QUOTE.search(text) and text.count('"') % 2:
                yield batch(np.reshape(rows, (-1, width)))
                cause = f"line {number}: a quoted cell goes on past the end of the line"
                raise self._stream.fault(cause, "read it as a file, with `from='-'`")
            if row := self._slowly(text):
                rows.append(row)
            elif Dialect(LOOSE).split(text):
                yield batch(np.reshape(rows, (-1, width)))
                raise _bad_line(self._stream, self._question, number, text, len(self._names))
        yield batch(np.reshape(rows, (-1, width)))

    def _quickly(self, block: Block) -> np.ndarray | None:
        dialect = Dialect(self._delimiter, self._mark or ".")
        parser = RowParser(self._stream, dialect, self._names, [np.dtype("f8")] * len(self._names))
        columns = parser.quickly(block.text, self._axes)
        if columns is None:
            return None
        rows = np.stack([columns[axis] for axis in self._axes], 1)
        gaps, has_others = np.count_nonzero(np.isnan(rows)), len(self._names) > len(self._axes)
        if gaps and (has_others or gaps != block.text.lower().count(b"nan")):
            return None  # an empty cell gives NaN too, and is a fault
        self._mark = self._mark or ("." if re.search(rb"\.\d", block.text) else None)
        return rows

    def _slowly(self, text: str) -> list[float] | None:
        mark, width = self._mark or ".", len(self._names)
        dialects = [Dialect(self._delimiter, mark), Dialect(LOOSE, mark)]
        if len(self._axes) > 3 and _THREE_WITH_COMMAS.fullmatch(text):
            return None
        for dialect in dialects if self._mark else [*dialects, Dialect(self._delimiter, ",")]:
            cells = dialect.split(text)
            if len(cells) < width or any(cells[width:]):
                continue
            cells = [cells[self._names.index(axis)] for axis in self._axes]
            row = [n for c in cells if c not in MISSING and (n := dialect.number(c)) is not None]
            if len(row) == len(self._axes):
                if dialect.decimal == "," or re.search(r"\.\d", text):
                    self._mark = dialect.decimal
                return row
        return None


def _line_of(block: Block, row: int) -> int:
    return [number for number, text in block.numbered() if Dialect(LOOSE).split(text)][row]


def refuse_other_axes(stream: Stream, before: list[TextLine]) -> None:
    """Under a header such as ``x y z r g b`` or ``x1 y1 z1 x2 y2 z2``, six numbers are no ray."""
    for line in before:
        keys = [key for cell in Dialect(LOOSE).split(line.original) if (key := names.key(cell))]
        triples = ({key.replace("x", axis) for axis in "xyz"} for key in keys if "x" in key)
        is_header = line.text.strip() or len(keys) == len(RAY_COLUMNS)  # and no mere comment
        if is_header and any(triple <= {*keys} for triple in triples):
            cause = f"line {line.number}: the header {line.original.strip()[:60]!r} names no ray"
            raise stream.fault(cause, WHAT_A_RAY_IS)


def _bad_line(
    stream: Stream, question: _Question, number: int, text: str, width: int = 0
) -> VdbtoolError:
    least, found = len(question.columns), len(Dialect(LOOSE).split(text))
    wanted = f"the header's {width} columns" if width > least else question.wanted
    remedy = question.too_few
    if found > max(width, least):
        remedy = "name further columns in a header, and use one decimal mark throughout"
    return stream.fault(f"line {number}: expected {wanted}, found {text.strip()[:60]!r}", remedy)
