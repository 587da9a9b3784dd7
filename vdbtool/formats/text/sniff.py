"""The layout of delimited text: its dialect, its header or count, and where its rows begin."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile, islice
from typing import NamedTuple

from vdbtool.formats.clouds import names
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.comments import Comments
from vdbtool.formats.text.dialect import CONTROL_BYTE, Dialect, count_numbers, looks_numeric
from vdbtool.formats.text.lines import Block, decode, whole_number

_SAMPLE_LINES = 400
_SAMPLE_BYTES = 1 << 17
# Where two read the same rows, the earlier wins.
_DELIMITERS = (";", "\t", ",", "|", " ")
_BRACKETED_UNIT = re.compile(r"\s+(?=[(\[])")
_COMMENT_LEAD = re.compile(r"^\s*(?:#|//|%)[#/%\s]*(?:[\w ]+[:=]\s*)?")


@dataclass(frozen=True)
class TextLayout:
    dialect: Dialect
    header: list[str] | None
    count: int | None  #: declared on a line of its own
    first_line: int  #: of the rows
    rows: list[list[str]]  #: the cells of the first of them
    width: int  #: their usual number of cells
    comments: Comments
    before: list["TextLine"]  #: the lines above the rows


class TextLine(NamedTuple):
    number: int
    text: str  #: with no comment
    original: str


def sniff(block: Block, spellings: names.Spellings = names.POSITION) -> TextLayout:
    start = block.text[: block.text.find(b"\n", _SAMPLE_BYTES) + 1 or None]
    dialect, width, comments, lines = _best_reading(block._replace(text=start))
    preamble = _Preamble(dialect, width, spellings)
    rest = list(dropwhile(preamble.takes, lines))
    if not rest and preamble.header and preamble.unexplained:  # rows, though with no numbers
        rest = preamble.unexplained
    first_line = rest[0].number if rest else lines[-1].number + 1 if lines else block.first_line
    rows = [cells for line in rest if (cells := dialect.split(line.text))]
    header, before = preamble.header, [line for line in lines if line.number < first_line]
    return TextLayout(dialect, header, preamble.count, first_line, rows, width, comments, before)


def _best_reading(block: Block) -> tuple[Dialect, int, Comments, list[TextLine]]:
    """A ``#`` after a space may start a comment or lie in a cell: whichever gives more rows."""
    plain = list(islice(text_lines(block), _SAMPLE_LINES))
    kept = [line for line in plain if line.text.strip()]
    layouts = [best_dialect([line.text for line in kept])]
    if any(line.text != line.original and re.search("#|//", line.original) for line in kept):
        layouts.append(best_dialect([line.original for line in kept]))
    readings = []
    for dialect, width in layouts:
        rule = partial(is_complete, dialect, width) if width else None
        comments = Comments(block.comments.enabled, rule)
        lines = list(islice(text_lines(block._replace(comments=comments)), _SAMPLE_LINES))
        readings.append((dialect, width, comments, lines if layouts[1:] else plain))

    def fitting(reading: tuple[Dialect, int, Comments, list[TextLine]]) -> int:
        dialect, width, _, lines = reading
        rows = (dialect.split(line.text) for line in lines)
        return sum(len(cells) == width and _is_row_or_header(cells, dialect) for cells in rows)

    return max(readings, key=fitting) if layouts[1:] else readings[0]


def is_complete(dialect: Dialect, width: int, text: str) -> bool:
    """Whether a line has a cell for every column. Any words would, where spaces divide them."""
    cells = dialect.split(text)
    if len(cells) < width or text.count('"') % 2:
        return False
    return dialect.delimiter != " " or _is_row_or_header(cells[:width], dialect)


def _is_row_or_header(cells: list[str], dialect: Dialect) -> bool:
    return count_numbers(cells, dialect) >= 3 or bool(names.find(names.POSITION, cells))


@dataclass
class _Preamble:
    """What comes before the rows: titles, comments, a header, a line of units, a count."""

    dialect: Dialect
    width: int
    spellings: names.Spellings  #: of the names that mark a header
    header: list[str] | None = None
    count: int | None = None
    unexplained: list[TextLine] = field(default_factory=list)  #: since the header

    def takes(self, line: TextLine) -> bool:
        """Note a line, unless it is the first row."""
        cells = self.dialect.split(line.text)
        filled = [cell for cell in cells if cell]
        if header := header_names(line, self.dialect, self.width, self.spellings):
            self.header, self.unexplained = header, []
        elif len(filled) == 1 and self.count is None and whole_number(cells[0]) is not None:
            self.count = whole_number(cells[0])
        elif self._is_row(cells) or self._is_damaged_row(line.text):
            return False
        elif self.header is None and _is_foreign_header(cells, self.dialect, self.width):
            self.header, self.unexplained = cells, []
        elif cells:
            self.unexplained.append(line)
        return True

    def _is_damaged_row(self, text: str) -> bool:
        mended = CONTROL_BYTE.sub(self.dialect.delimiter, text)
        return mended != text and self._is_row(self.dialect.split(mended))

    def _is_row(self, cells: list[str]) -> bool:
        """Whether a line is meant as a point, if perhaps a faulty one, and so is not a title."""
        if cells[:1] == [""] and is_numbering(cells[1:]):
            return False
        numeric = [looks_numeric(cell) or count_numbers([cell], self.dialect) for cell in cells]
        if self.header or self.count is not None:
            return any(numeric) or any(cell.lstrip("+-")[:1].isdigit() for cell in cells)
        if cells and numeric[0] and 2 * sum(numeric) > len(cells):
            return True
        return sum(numeric) >= 2 and (len(cells) == self.width or self.dialect.delimiter != " ")


def text_lines(block: Block) -> Iterator[TextLine]:
    """Those that are not blank."""
    for number, line in enumerate(io.BytesIO(block.text), block.first_line):
        if (original := decode(line.rstrip(b"\r\n"))).strip():
            kept = block._replace(text=line).without_comments().text
            yield TextLine(number, decode(kept.rstrip(b"\r\n")), original)


def best_dialect(texts: list[str]) -> tuple[Dialect, int]:
    """The dialect in which most lines are rows of one width, and that width."""
    present = [d for d in _DELIMITERS if d == " " or any(d in text for text in texts)]
    best, best_score = (Dialect(present[0]), 0), 0
    for delimiter in present:
        scores = (_score(Dialect(delimiter, decimal), texts) for decimal in ".,")
        score, _, width, dialect = max(scores, key=lambda scored: scored[:2])
        if score > best_score:
            best, best_score = (dialect, width), score
    return best


def _score(dialect: Dialect, texts: list[str]) -> tuple[int, int, int, Dialect]:
    """How many rows have the usual width, the numbers in all the rows, and that width."""
    widths: Counter[int] = Counter()
    total = 0
    for cells in map(dialect.split, texts):
        numbers = count_numbers(cells, dialect)
        if numbers >= 3 and not any(_holds_numbers(cell, dialect) for cell in cells):
            widths[len(cells)] += 1
            total += numbers
    width, score = widths.most_common(1)[0] if widths else (0, 0)
    return score, total, width, dialect


def _holds_numbers(cell: str, dialect: Dialect) -> bool:
    """Whether a cell is several numbers, which a better delimiter would have split."""
    words = cell.split()
    is_several = len(words) > 1 and dialect.number(cell) is None
    return is_several and count_numbers(words, dialect) == len(words)


def header_names(
    line: TextLine, dialect: Dialect, width: int, spellings: names.Spellings = names.POSITION
) -> list[str] | None:
    """The names on a line that has x, y and z. In a comment, they must match the rows."""
    text = _COMMENT_LEAD.sub("", line.original) if not line.text.strip() else line.text
    text = _BRACKETED_UNIT.sub("", text.lstrip("%"))
    own = dialect.split(text)
    loose = re.split(r"[\s,;|]+", text.strip())
    for cells in (own, loose):
        fits = len(cells) == width or (cells is own and (bool(line.text.strip()) or not width))
        if fits and names.find(spellings, cells):
            return cells
    return None


def _is_foreign_header(cells: list[str], dialect: Dialect, width: int) -> bool:
    """Whether a line names every column, though not as x, y and z. Words alone may be a title."""
    if len(cells) != width or not all(cells[1:]):
        return False
    known = {"x", "y", "z", "lat", "lon", "latitude", "longitude"}
    return dialect.delimiter != " " or any(names.key(cell) in known for cell in cells)


def is_numbering(cells: list[str]) -> bool:
    """Whether a row is 0, 1, 2 and so on, which is how pandas heads columns that have no names."""
    return len(cells) >= 3 and cells == [str(number) for number in range(len(cells))]


def warn_of_numbering(stream: Stream, line: int, noun: str) -> None:
    stream.warn(f"line {line:,} was read as a {noun}; remove it if it is a header")
