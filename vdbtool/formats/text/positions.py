"""Coordinates typed or piped in as text, read as they arrive.

Numbers are separated by any run of spaces, tabs and commas; or by semicolons, and then a comma is
a decimal mark. Lines before the first row may be a title and a header. Only a header that names
the coordinates allows further columns.
"""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from vdbtool.errors import VdbtoolError

MAX_LINE = 1 << 16  # characters
_BLOCK_BYTES = 1 << 18
_MAX_TITLE_LINES = 20

# A spreadsheet's error, such as #N/A, is a bad cell and no comment.
_COMMENT = re.compile(r"#(?!N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE)!)[^\n]*|//[^\n]*")
# Only around a whole row: around one number, brackets may mean that it is negative.
_BRACKETED_ROW = re.compile(r"^[ \t]*[(\[]([^()\[\]\n]*)[)\]],?[ \t]*$", re.MULTILINE)
_UNIT = re.compile(r"\s*[(\[][^)\]\n]*[)\]]")
_BLANKS = dict.fromkeys(b"\t,;\"'\x1a\xa0", " ") | {0x2212: "-"}
_BINARY = re.compile(r"\Aply\s|\ALASF|\0")


class Batch(NamedTuple):
    positions: np.ndarray  #: (n, 3) float64
    lines: Sequence[str]  #: blank where they hold no row
    first_line: int

    def line_of(self, row: int) -> int:
        numbers = (n for n, line in enumerate(self.lines, self.first_line) if line.strip())
        return next(islice(numbers, row, None))


def read_coordinates(file: io.BufferedReader, name: str, world: bool) -> Iterator[Batch]:
    """A batch for whatever lines have come. The rows before a bad line are given before its error.

    Where a header has both ``i j k`` and ``x y z``, ``world`` says which is meant.
    """
    parser = _Parser(name, ("xyz", "ijk") if world else ("ijk", "xyz"))
    for first_line, text in _whole_lines(file, name):
        yield from parser.parse(text, first_line)
    parser.finish()


class _Parser:
    def __init__(self, name: str, axis_names: Sequence[str]) -> None:
        self._name, self._axis_names = name, axis_names
        self._titles: list[tuple[int, str]] = []
        self._header: list[str] | None = None
        self._axes = [0, 1, 2]
        self._blanks: dict[int, str] | None = None  # settled by the first row

    def parse(self, text: str, first_line: int) -> Iterator[Batch]:
        if "#" in text or "//" in text:
            text = _COMMENT.sub("", text)
        if "(" in text or "[" in text:
            text = _BRACKETED_ROW.sub(r"\1", text)
        if self._blanks is None:
            text, first_line = self._skip_preamble(text, first_line)
        cells = text.translate(self._blanks or {})
        if not cells.strip():
            return
        lines = cells.split("\n")
        if (positions := self._numbers(lines)) is not None:
            yield Batch(positions, lines, first_line)
            return
        bad = self._first_bad(lines)
        yield from self.parse("\n".join(lines[:bad]), first_line)
        raise self._bad_line(first_line + bad, text.split("\n")[bad])

    def finish(self) -> None:
        if self._blanks is None and self._titles and self._header is None:
            raise self._bad_line(*self._titles[0])

    def _skip_preamble(self, text: str, first_line: int) -> tuple[str, int]:
        lines = text.split("\n")
        for skipped, line in enumerate(lines):
            cells = line.translate(_BLANKS).split()
            if cells and (
                _is_number(cells[0]) or sum(map(_is_number, cells)) >= len(cells) / 2 > 1
            ):
                self._blanks = _BLANKS | ({ord(","): "."} if ";" in line else {})
                return "\n".join(lines[skipped:]), first_line + skipped
            if cells:
                self._read_title(first_line + skipped, line)
        return "", first_line

    def _read_title(self, number: int, line: str) -> None:
        self._titles.append((number, line))
        if len(self._titles) > _MAX_TITLE_LINES:
            raise self._bad_line(*self._titles[0])
        names = _UNIT.sub("", line).translate(_BLANKS).lower().split()
        for axes in self._axis_names:
            if set(axes) <= set(names):
                unnamed = ["index"] if line.lstrip().startswith((",", '"",')) else []
                self._header = unnamed + names
                self._axes = [self._header.index(axis) for axis in axes]
                break

    def _numbers(self, lines: list[str]) -> np.ndarray | None:
        """The rows of lines that are not all blank, or None if one of them is bad."""
        width = len(self._header) if self._header else 3
        row = np.dtype([("", "f8" if column in self._axes else "U1") for column in range(width)])
        try:
            rows = np.loadtxt(lines, row, comments=None, ndmin=1)
        except ValueError:
            return None
        return np.stack([rows[f"f{column}"] for column in self._axes], axis=1)

    def _first_bad(self, lines: list[str]) -> int:
        low, high = 0, len(lines)
        while high - low > 1:
            middle = (low + high) // 2
            half = lines[low:middle]
            is_bad = any(map(str.strip, half)) and self._numbers(half) is None
            low, high = (low, middle) if is_bad else (middle, high)
        return low

    def _bad_line(self, number: int, line: str) -> VdbtoolError:
        width = len(self._header) if self._header else 3
        wanted = f"the header's {width} columns" if width > 3 else "three numbers"
        remedy = ""
        if len(line.translate(_BLANKS).split()) > width:
            remedy = "; name further columns in a header, and use semicolons with decimal commas"
        return VdbtoolError(
            f"{self._name}: line {number}: expected {wanted}, found {line.strip()[:60]!r}{remedy}"
        )


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _whole_lines(file: io.BufferedReader, name: str) -> Iterator[tuple[int, str]]:
    """The lines that each read completes, with the first one's number."""
    number, partial = 1, ""
    for text in _decoded(file, name):
        if number == 1 and _BINARY.search(text):
            raise VdbtoolError(f"{name}: not lines of coordinates; read a point file with --from -")
        lines, ending, partial = (partial + text).rpartition("\n")
        if ending:
            yield number, lines
            number += lines.count("\n") + 1
        if len(partial) > MAX_LINE:
            raise VdbtoolError(f"{name}: line {number}: longer than {MAX_LINE:,} characters")
    yield number, partial


def _decoded(file: io.BufferedReader, name: str) -> Iterator[str]:
    source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    try:
        is_utf16 = source.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        bytes_to_text = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")
        decoder = io.IncrementalNewlineDecoder(bytes_to_text("replace"), translate=True)
        while block := source.read1(_BLOCK_BYTES):
            yield decoder.decode(block)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise VdbtoolError(f"{name}: damaged gzip data ({error}); copy it again") from None
    yield decoder.decode(b"", final=True)
