"""Rows of totals, which a spreadsheet has below its rows and which are no points."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from vdbtool.formats.clouds.reader import Fields
from vdbtool.formats.stream import Stream

_CELL = rb'(?i)(?<![^\s,;|"])(?:%b):?(?="?(?:[ ]*+(?:[,;|\t\r\n]|$)|\s++[-\d]))'
_TOTAL = rb"(?:grand |sub)?totals?|summe|gesamt"
#: Other words may as well be a point's name, or its class.
TOTAL = re.compile(_CELL % _TOTAL)
_SUMMARY = re.compile(_CELL % (_TOTAL + rb"|sum|average|avg|mean|median|min|max|count|stdev"))
_NUMBER = re.compile(rb'(?<![^\s,;|"])[-+]?\.?\d')
_LAST_BYTES = 1 << 13  # in which rows are left out


class TotalRows:
    """Leaves out those that are labelled and come last. A doubtful one stays, with a warning."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._warned = stream, False

    def remove(self, text: bytes, first_line: int, ended: bool) -> bytes:
        if ended:
            text = self._without_last(text, first_line)
        if not self._warned and (b"otal" in text or b"OTAL" in text):
            for number, line in enumerate(text.split(b"\n"), first_line):
                if TOTAL.search(line) and len(_NUMBER.findall(line)) >= 3 and line[:1] != b"#":
                    self._doubt(number)
                    break
        return text

    def _without_last(self, text: bytes, first_line: int) -> bytes:
        start = text.rfind(b"\n", 0, max(0, len(text) - _LAST_BYTES)) + 1
        lines, first = text[start:].split(b"\n"), first_line + text.count(b"\n", 0, start)
        rows = [at for at, line in enumerate(lines) if _NUMBER.search(line) and line[:1] != b"#"]
        last = []
        while len(rows) > 1 and (word := _SUMMARY.search(lines[rows[-1]])):
            last.append((rows.pop(), word[0].lower()))
        words = [word for _, word in last]
        earlier = {word[0].lower() for at in rows if (word := _SUMMARY.search(lines[at]))}
        if not last or len({*words}) < len(words) or earlier & {*words}:  # the values of a column
            return text
        if len(last) == 1 and not TOTAL.search(words[0]):
            self._doubt(first + last[0][0])
            return text
        for at, _ in reversed(last):
            self._stream.warn(f"left out line {first + at:,}, which is a row of totals")
            lines[at] = b""
        return text[:start] + b"\n".join(lines)

    def _doubt(self, line: int) -> None:
        if not self._warned:
            self._warned = True
            self._stream.warn(f"line {line:,} was read as a point; remove it if it holds totals")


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
