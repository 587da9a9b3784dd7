"""How a row of text is split and its numbers are spelled: line by line, and a block at once."""

import csv
import math
import re
from dataclasses import dataclass

import numpy as np

# A mark opens a comment at the start of a line or after a space. One pattern for each, because a
# pattern that begins with a literal is searched for many times faster.
_COMMENTS = {
    mark: re.compile(re.escape(mark) + rb"(?<!\S" + re.escape(mark) + rb")[^\n]*")
    for mark in (b"#", b"//")
}
_QUOTED_OR_WORD = re.compile(r'"([^"]*)"|(\S+)')
MISSING = frozenset({"", "NA", "N/A", "n/a", "NULL", "null", "None"})
_WINDOWS_SPECIAL = re.compile(r"[+-]?(?:1\.#(inf|ind|qnan|snan)0*|nan\(\w*\))")
_SPACE, _NEWLINE = b" \n"


@dataclass(frozen=True)
class Dialect:
    delimiter: str = " "  #: a space stands for any run of spaces and tabs
    decimal: str = "."

    def split(self, line: str) -> list[str]:
        """The cells of a line that has no comment. A blank row has none."""
        if self.delimiter == " ":
            if '"' not in line:
                return line.split()
            return [quoted or word for quoted, word in _QUOTED_OR_WORD.findall(line)]
        rows = csv.reader([line], delimiter=self.delimiter, skipinitialspace=True)
        cells = [cell.strip() for cell in next(rows)]
        return cells if any(cells) else []

    def number(self, cell: str) -> float | None:
        """A cell's value: NaN if it is marked as missing, and None if it is not a number."""
        if cell in MISSING:
            return math.nan
        if self.decimal == ",":
            if "." in cell:  # perhaps a thousands separator
                return None
            cell = cell.replace(",", ".")
        try:
            return None if "_" in cell else float(cell)
        except ValueError:
            return _unusual_number(cell.lower())

    def tidy(self, text: bytes) -> bytes:
        """The same rows with no padding, and with one delimiter between cells."""
        if self.delimiter != " ":
            return _without_padding(text, self.delimiter.encode())
        if b"\t" in text:
            text = text.replace(b"\t", b" ")
        codes = np.frombuffer(text, np.uint8)
        keep = codes != _SPACE
        keep[:-1] |= codes[1:] > _SPACE  # the last space before a cell
        codes = codes[keep]
        indent = codes == _SPACE
        indent[1:] &= codes[:-1] == _NEWLINE
        return (codes[~indent] if indent.any() else codes).tobytes()


def without_comments(text: bytes) -> bytes:
    for mark, pattern in _COMMENTS.items():
        if mark[:1] in text:
            text = pattern.sub(b"", text)
    return text


def decimal_mark(text: bytes) -> str:
    """The decimal mark of rows in which a comma cannot be the delimiter."""
    return "," if b"," in text and not re.search(rb"\.[0-9]", text) else "."


def _without_padding(text: bytes, delimiter: bytes) -> bytes:
    """Drop the spaces that touch a delimiter or a line end. Those inside a cell stay."""
    text = Dialect().tidy(text) if delimiter != b"\t" else text
    codes = np.frombuffer(text, np.uint8)
    edge = codes == delimiter[0]
    beside = np.zeros_like(edge)
    beside[1:] = edge[:-1]
    beside[:-1] |= edge[1:]
    return codes[~(beside & (codes == _SPACE))].tobytes()


def _unusual_number(cell: str) -> float | None:
    if special := _WINDOWS_SPECIAL.fullmatch(cell):
        return float(cell.replace("1.#", "").rstrip("0")) if special[1] == "inf" else math.nan
    try:  # a typeset minus sign, or Fortran's exponent letter
        return float(cell.replace("\N{MINUS SIGN}", "-").replace("d", "e"))
    except ValueError:
        return None
