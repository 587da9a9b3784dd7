"""What spreadsheets and people put in a table besides a row on each line."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from vdbtool.formats.clouds import limits
from vdbtool.formats.clouds.reader import Fields
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.lines import Block, decode
from vdbtool.wording import counted

# Two ditto marks, each alone at the end of its line, are not the quotes of one cell.
_QUOTED = rb'(?<![^\n,;|\t ])"(?!\r?\n[^"]*[,;|\t ]"\r?\n)(?:[^"]++|"")*+"(?![^\r\n,;|\t ])'
_ROW = re.compile(rb"(?:[ \t]*+(?:#|//)[^\n]*+|(?:%b|[ \t]#[ \t][^\n]*+|[^\n])*+)\n" % _QUOTED)
_TOTAL_WORDS = rb"(?:grand |sub)?totals?|sum|summe|gesamt|average|mean"
TOTALS = re.compile(rb'(?i)[\s,;|"]*+(?:%b):?"?(?:[,;|\t]|\s+[-\d])' % _TOTAL_WORDS)
_LAST_BYTES = 1 << 13  # in which totals are looked for


class SheetLines:
    """A ``Rewriter`` that joins the lines of a quoted cell and leaves out rows of totals.

    It also counts the comments that ``could_be_row``, once the layout is known and that is set.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream, self._doubtful, self._first_doubtful = stream, 0, 0
        self.could_be_row: Callable[[str], bool] | None = None

    def __call__(self, block: Block, ended: bool) -> tuple[bytes, bytes]:
        text, held = _join_quoted(block.text, ended)
        if ended:
            text = self._without_totals(text, block.first_line)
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

    def _without_totals(self, text: bytes, first_line: int) -> bytes:
        start = text.rfind(b"\n", 0, max(0, len(text) - _LAST_BYTES)) + 1
        lines = text[start:].split(b"\n")
        first, changed = first_line + text.count(b"\n", 0, start), False
        for at in reversed(range(max(0, 3 - first), len(lines))):  # a table has rows above them
            if TOTALS.match(lines[at]):
                self._stream.warn(f"left out line {first + at:,}, which is a row of totals")
                lines[at], changed = b"", True
            elif re.search(rb"\d", lines[at]) and not lines[at].startswith(b"#"):
                break
        return text[:start] + b"\n".join(lines) if changed else text


def _join_quoted(text: bytes, ended: bool) -> tuple[bytes, bytes]:
    if b'"' not in text or not _has_open_quote(text):
        return text, b""
    rows, end = [], 0
    for row in _ROW.finditer(text):
        if not ended and row.start() > len(text) - limits.LINE_BYTES:  # it may close further on
            break
        breaks, end = row[0].count(b"\n"), row.end()
        rows.append(row[0] if breaks == 1 else b" ".join(row[0].splitlines()) + b"\n" * breaks)
    return b"".join(rows), text[end:]


def _has_open_quote(text: bytes) -> bool:
    """Whether any line has an odd number of quotes."""
    marks = text.translate(None, bytes(set(range(256)) - set(b'"\n')))
    return b'"' in marks.replace(b'""', b"")


def refusing_sums(
    stream: Stream, batches: Iterable[Fields], position: Sequence[str]
) -> Iterator[Fields]:
    """The batches; and then an error if the last row is the sum of the others, far beyond them."""
    total, reach, last, count = np.zeros(3), np.zeros(3), np.zeros(3), 0
    for batch in batches:
        yield batch
        if len(batch[position[0]]):
            with np.errstate(all="ignore"):
                rows = np.array([batch[axis] for axis in position], np.float64)
                above = np.hstack([last[:, None], rows[:, :-1]])
                total, reach = total + above.sum(axis=1), np.maximum(reach, abs(above).max(axis=1))
            last, count = rows[:, -1], count + rows.shape[1]
    with np.errstate(all="ignore"):
        is_sum = (abs(last - total) <= 1e-5 * (abs(total) + reach)).all()
        if count > 3 and is_sum and (abs(last) > 2 * reach).any():
            cause = "the last row holds the sums of the rows above it, so it is totals and no point"
            raise stream.fault(cause, "remove it")
