"""How a row of text is split and its numbers are spelled: line by line, and a block at once."""

import csv
import math
import re
from dataclasses import dataclass

import numpy as np

SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING = frozenset({"", "NA", "N/A", "n/a", "NULL", "null", "None", *SHEET_ERRORS})

# Thousands separators are certain only where the decimal mark follows them.
_GROUPED = {
    mark: re.compile(rf"[+-]?\d{{1,3}}(?:[{other}'\xa0\u202f]\d{{3}})+[{mark}]\d+")
    for mark, other in ((".", ","), (",", "."))
}
_WINDOWS_SPECIAL = re.compile(r"[+-]?(?:1[.,]#(inf|ind|qnan|snan)0*|nan\(\w*\))")
CONTROL_BYTE = re.compile(r"[\x00-\x08\x0e-\x19\x1b\x7f]")
_SPACE, _NEWLINE = b" \n"

#: As a delimiter: any run of blanks, quotes, semicolons and commas, unless those mark decimals.
LOOSE = ""
_LOOSE_GAP = re.compile(r"""[\s;,|"'\x1a]+""")
_GLUED_COMMENT = re.compile(r"(?<=[\d.])(?:#|//).*")


@dataclass(frozen=True)
class Dialect:
    delimiter: str = " "  #: a space stands for any run of spaces and tabs
    decimal: str = "."

    def split(self, line: str) -> list[str]:
        """The cells of a line that has no comment. A blank row has none."""
        if self.delimiter == LOOSE:
            line = _GLUED_COMMENT.sub("", line).replace(self.decimal, ".")
            return [cell.replace(".", self.decimal) for cell in _LOOSE_GAP.split(line) if cell]
        if self.delimiter == " ":
            if line.isascii() and '"' not in line:
                return line.split()
            line = line.replace("\t", " ").strip(" ")
        rows = csv.reader([line], delimiter=self.delimiter, skipinitialspace=True)
        cells = [cell.strip() for cell in next(rows)]
        return cells if any(cells) else []

    def number(self, cell: str) -> float | None:
        """A cell's value: NaN if it is marked as missing, and None if it is not a number."""
        if cell in MISSING:
            return math.nan
        try:
            return self._plain_number(cell)
        except ValueError:
            return self._unusual_number(cell.lower().replace("\N{MINUS SIGN}", "-"))

    def _plain_number(self, cell: str) -> float:
        if "_" in cell or (self.decimal == "," and "." in cell):
            raise ValueError(cell)
        return float(cell.replace(self.decimal, "."))

    def _unusual_number(self, cell: str) -> float | None:
        if special := _WINDOWS_SPECIAL.fullmatch(cell):
            return math.nan if special[1] != "inf" else -math.inf if cell[0] == "-" else math.inf
        if _GROUPED[self.decimal].fullmatch(cell):
            cell = re.sub(rf"[^\d{self.decimal}-]", "", cell)
        try:
            return self._plain_number(cell.replace("d", "e"))  # Fortran's exponent letter
        except ValueError:
            return None

    def tidy(self, text: bytes) -> bytes:
        """The same rows with no padding, and with one delimiter between cells."""
        if self.delimiter != " ":
            delimiter = self.delimiter.encode()
            empty_row = rb"\n[%b]+\r?(?=\n)" % delimiter  # as a spreadsheet saves a blank one
            return re.sub(empty_row, b"", b"\n" + _without_padding(text, delimiter))
        if b"\t" in text:
            text = text.replace(b"\t", b" ")
        codes = np.frombuffer(text, np.uint8)
        keep = codes != _SPACE
        keep[:-1] |= codes[1:] > _SPACE  # the last space before a cell
        codes = codes[keep]
        indent = codes == _SPACE
        indent[1:] &= codes[:-1] == _NEWLINE
        return (codes[~indent] if indent.any() else codes).tobytes()


def count_numbers(cells: list[str], dialect: Dialect) -> int:
    return sum(bool(cell) and dialect.number(cell) is not None for cell in cells)


def is_word(cell: str, dialect: Dialect) -> bool:
    return (
        dialect.number(cell) is None and not looks_numeric(cell) and not CONTROL_BYTE.search(cell)
    )


def exact_integer(cell: str) -> int | None:
    """The value of a cell that is all digits, if it could fit in 64 bits."""
    return int(cell) if re.fullmatch(r"[+-]?[0-9]{1,23}", cell) else None


def looks_numeric(cell: str) -> bool:
    """Whether a cell is meant as a number, in this dialect or in another."""
    return bool(re.fullmatch(r"[+-]?\d{1,3}(?:[.,'\s]\d{3})*(?:[.,]\d+)?|[+-]?\d+[.,]\d+", cell))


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
