"""What spreadsheets and people put in a table besides a row on each line."""

import re
from collections.abc import Callable

from vdbtool.formats.clouds import limits
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.lines import Block, decode
from vdbtool.formats.text.totals import TotalRows
from vdbtool.wording import counted

# A quote that is a cell by itself is a ditto mark, and opens nothing.
_QUOTED = rb'(?<![^\n,;|\t ])"(?![\s,;|])(?:[^"]++|"")*+"(?![^\r\n,;|\t ])'
_ROW = re.compile(rb"(?:[ \t]*+(?:#|//)[^\n]*+|(?:%b|[ \t]#[ \t][^\n]*+|[^\n])*+)\n" % _QUOTED)
_NUMBER = re.compile(rb'(?<![^\s,;|"])[-+]?\.?\d[\d.e+-]*(?![^\s,;|"])')
_MOST_ROWS_IN_CELL = 10


class SheetLines:
    """A ``Rewriter`` that joins the lines of a quoted cell and leaves out totals at the end.

    It also counts the comments that ``could_be_row``, once the layout is known and that is set.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream, self._doubtful, self._first_doubtful = stream, 0, 0
        self._totals, self._warned_of_cell = TotalRows(stream), False
        self.could_be_row: Callable[[str], bool] | None = None

    def __call__(self, block: Block, ended: bool) -> tuple[bytes, bytes]:
        text, held = self._join_quoted(block, ended)
        text = self._totals.remove(text, block.first_line, ended)
        for comment in block.comments.whole_lines(text) if self.could_be_row else ():
            if self.could_be_row and self.could_be_row(decode(comment[0]).rstrip("\r")):
                if not self._doubtful:
                    self._first_doubtful = block.first_line + text.count(b"\n", 0, comment.start())
                self._doubtful += 1
        return text, held

    def warn_of_comments(self) -> None:
        if self._doubtful:
            self._stream.warn(
                f"left out {counted(self._doubtful, 'line')} (from line {self._first_doubtful:,}) "
                "starting with # or // but fitting the columns; to read such lines as points, "
                "give `no_comments=True`"
            )

    def _join_quoted(self, block: Block, ended: bool) -> tuple[bytes, bytes]:
        text, rows, end, line = block.text, [], 0, block.first_line
        if b'"' not in text or not _has_open_quote(text):
            return text, b""
        for row in _ROW.finditer(text):
            if not ended and row.start() > len(text) - limits.LINE_BYTES:  # it may close further on
                break
            if len(lines := row[0].splitlines()) > 1:
                self._check_cell(lines, line)
            rows.append(b" ".join(lines) + b"\n" * len(lines))
            end, line = row.end(), line + len(lines)
        return b"".join(rows), text[end:]

    def _check_cell(self, lines: list[bytes], line: int) -> None:
        """Two stray quotes would swallow the rows between them."""
        rows = sum(len(_NUMBER.findall(text)) >= 3 for text in lines) - 1
        cause = f"line {line:,}: a quoted cell goes on over {counted(rows, 'line')} of numbers"
        if rows > _MOST_ROWS_IN_CELL:
            raise self._stream.fault(cause, "close or remove its quote")
        if rows > 0 and not self._warned_of_cell:
            self._warned_of_cell = True
            self._stream.warn(
                f"{cause}, taken for its text; to read them as rows, remove the quote"
            )


def _has_open_quote(text: bytes) -> bool:
    """Whether any line has an odd number of quotes."""
    marks = text.translate(None, bytes(set(range(256)) - set(b'"\n')))
    return b'"' in marks.replace(b'""', b"")
