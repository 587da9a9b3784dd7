"""Text as numbered lines, whichever of LF, CRLF and CR ends them."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.formats.clouds import limits
from vdbtool.formats.stream import BLOCK_BYTES, Stream
from vdbtool.formats.text.comments import Comments

# Only around a whole row: around one number, brackets may mean that it is negative.
_BRACKETED_ROW = re.compile(rb"^[ \t]*[(\[]([^()\[\]\n]*)[)\]],?[ \t]*\r?$", re.MULTILINE)
_HEADER_LINE = re.compile(rb"([^\r\n]*)(\r*\n|\r|\Z)")


class Block(NamedTuple):
    """Whole lines, each ending in LF or CRLF."""

    text: bytes
    first_line: int
    comments: Comments = Comments()

    def numbered(self) -> Iterator[tuple[int, str]]:
        lines = (decode(line.rstrip(b"\r\n")) for line in io.BytesIO(self.text))
        return enumerate(lines, self.first_line)

    def first(self, count: int | None) -> "Block":
        """The first ``count`` lines, or with None all of them."""
        if count is None or count >= len(self.text):
            return self
        return self._replace(text=b"".join(islice(io.BytesIO(self.text), count)))

    def without_comments(self) -> "Block":
        """Also without the brackets around a row."""
        text = self.comments.remove(self.text)
        if b"(" in text or b"[" in text:
            text = _BRACKETED_ROW.sub(rb"\1", text)
        return self._replace(text=text)


#: Takes lines, and whether they are the last. Gives them changed, with each row on the line where
#: it began; and those at the end that it must see again, with what follows them.
Rewriter = Callable[[Block, bool], tuple[bytes, bytes]]


class Lines:
    """The rest of a stream, handed out in blocks of whole lines, or of those ``arriving``."""

    def __init__(self, stream: Stream, first_line: int = 1, arriving: bool = False) -> None:
        self.stream, self._arriving = stream, arriving
        self._ended = self._after_cr = False
        self._next_line = first_line
        self._text = b""  # whole lines not yet handed out
        self._ends = np.empty(0, np.intp)  # the offset after each of them
        self._partial = b""
        self._rewriter: Rewriter | None = None
        self.comments = Comments()

    def rewrite(self, rewriter: Rewriter) -> None:
        """Pass every line that has not been handed out through ``rewriter``."""
        self._rewriter = rewriter
        self._rewrite()

    def peek(self) -> Block:
        """The next lines: about ``BLOCK_BYTES`` at first, and none at the end."""
        while not (self._text or self._ended):
            self._fill()
        return Block(self._text, self._next_line, self.comments)

    def take(self, count: int | None = None) -> Iterator[Block]:
        """The next ``count`` lines, or all that are left."""
        while count != 0 and self.peek().text:
            taken = len(self._ends) if count is None else min(count, len(self._ends))
            cut = self._ends[taken - 1]
            block = Block(self._text[:cut], self._next_line, self.comments)
            self._text, self._ends = self._text[cut:], self._ends[taken:] - cut
            self._next_line += taken
            count = None if count is None else count - taken
            yield block

    def skip_to(self, line: int) -> None:
        for _ in self.take(line - self._next_line):
            pass

    def _fill(self) -> None:
        data = self.stream.read_some() if self._arriving else self.stream.read(BLOCK_BYTES)
        self._ended = not (data if self._arriving else self.stream.peek(1))
        data, self._after_cr = data.removeprefix(b"\n" * self._after_cr), data.endswith(b"\r")
        if b"\r" in data and _has_bare_cr(data):
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        text = self._partial + data
        if self._ended:
            text = text.rstrip(b"\x1a")  # the end-of-file mark of DOS
            if text and not text.endswith(b"\n"):
                text += b"\n"
        self._ends = _line_ends(text)
        lengths = np.diff(self._ends, prepend=0, append=len(text) + 1) - 1
        if lengths.max() > limits.LINE_BYTES:
            raise _too_long(self.stream, self._next_line + int(lengths.argmax()))
        cut = text.rfind(b"\n") + 1
        self._text, self._partial = text[:cut], text[cut:]
        self._rewrite()

    def _rewrite(self) -> None:
        if self._rewriter and self._text:
            block = Block(self._text, self._next_line, self.comments)
            text, held = self._rewriter(block, self._ended)
            if text is not self._text:
                self._text, self._ends, self._partial = text, _line_ends(text), held + self._partial


class HeaderLines(NamedTuple):
    """The lines before a body that may be binary, as their numbers and words."""

    lines: list[tuple[int, list[str]]]
    next_line: int


def read_header(stream: Stream, last_word: str) -> HeaderLines:
    """Consume the lines up to the one that starts with ``last_word``, and not a byte more."""
    head = stream.peek(limits.HEADER_BYTES)
    lines = []
    ending = b""
    for number, match in enumerate(_HEADER_LINE.finditer(head), 1):
        if len(match[1]) > limits.LINE_BYTES:
            raise _too_long(stream, number)
        if words := decode(match[1]).split():
            lines.append((number, words))
        if words and words[0].lower() == last_word.lower():
            # Where bare CRs end the lines, an LF after the last one is the body's first byte.
            bare = ending == b"\r" and match[2].startswith(b"\r")
            stream.skip(match.end(1) + 1 if bare else match.end())
            return HeaderLines(lines, number + 1)
        ending = match[2]
    if len(head) < limits.HEADER_BYTES:
        raise stream.truncated(f"the header has no {last_word} line")
    raise stream.fault(f"no {last_word} line within the header limit of {len(head):,} bytes")


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def whole_number(word: str) -> int | None:
    """The value of a count in a header, or None if it is not one."""
    return int(word) if re.fullmatch(r"\+?[0-9]{1,19}", word) else None


def _line_ends(text: bytes) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1


def _has_bare_cr(text: bytes) -> bool:
    codes = np.frombuffer(text + b" ", np.uint8)
    return bool(((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any())


def _too_long(stream: Stream, line: int) -> VdbtoolError:
    cause = f"line {line:,} is longer than the limit of {limits.LINE_BYTES:,} bytes"
    return stream.fault(cause, "text needs a line for each point")
