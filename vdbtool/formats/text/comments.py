"""Comments in text, and how they are told from a cell that holds ``#`` or ``//``."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from vdbtool.formats.text.dialect import SHEET_ERRORS

_SHEET_ERROR = "|".join(re.escape(error[1:]) for error in SHEET_ERRORS).encode()
# A mark opens a comment at the start of a line or after a space, unless it is a spreadsheet's
# error value. A pattern that begins with a literal is searched for many times faster.
_MARKS = {
    b"#": re.compile(rb"#(?<!\S#)(?!%b)[^\n]*" % _SHEET_ERROR),
    b"/": re.compile(rb"//(?<!\S//)[^\n]*"),
}
_MOST_IN_CELLS = 16  # marks in one line


@dataclass(frozen=True)
class Comments:
    """A mark is part of a cell if the line ``is_complete`` with it, and not without."""

    enabled: bool = True
    is_complete: Callable[[str], bool] | None = None

    def remove(self, text: bytes) -> bytes:
        for mark, pattern in _MARKS.items():
            if self.enabled and mark in text:
                text = pattern.sub(partial(self._kept, text) if self.is_complete else b"", text)
        return text

    def whole_lines(self, text: bytes) -> Iterator[re.Match[bytes]]:
        """The comments that have their line to themselves."""
        for mark, pattern in _MARKS.items():
            found = pattern.finditer(text) if self.enabled and mark in text else ()
            yield from (m for m in found if not text[_line_start(m) : m.start()].strip())

    def _kept(self, text: bytes, comment: re.Match[bytes]) -> bytes:
        assert self.is_complete is not None
        start, (cut, end) = _line_start(comment), comment.span()
        for _ in range(_MOST_IN_CELLS if text[start:cut].strip() else 0):
            if self.is_complete(text[start:cut].rstrip(b"\r").decode(errors="replace")):
                return text[comment.start() : cut]
            if cut == end:
                break
            following = comment.re.search(text, cut + 1, end)
            cut = following.start() if following else end
        return b""


def _line_start(match: re.Match[bytes]) -> int:
    return match.string.rfind(b"\n", 0, match.start()) + 1
