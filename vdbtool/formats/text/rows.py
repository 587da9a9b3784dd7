"""Rows of numbers in text: the body of ASCII PLY and PCD, and all of XYZ, PTS and CSV.

``RowParser.slowly`` defines what a row means, and names the line of a fault. Arrow's CSV parser
takes every block on which it would agree, many times faster.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.formats.clouds.options import TooNarrowError
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.dialect import CONTROL_BYTE, Dialect, exact_integer, looks_numeric
from vdbtool.formats.text.lines import Block, Lines
from vdbtool.threads import map_ahead

Columns = dict[str, np.ndarray]
_EXACT_FLOATS = 2**53
_LONG_INTEGER = re.compile(rb"(?<![\d.])\d{16,20}(?![\d.])")


@dataclass
class RowParser:
    """Turns blocks of lines into columns. Threads may share it."""

    stream: Stream
    dialect: Dialect
    names: Sequence[str | None]  #: None for a column to skip
    dtypes: Sequence[np.dtype]
    pick: Callable[[list[str]], list[str]] | None = None  #: drops the lists from a ragged row
    spare: int = 0  #: the empty cells that usually end a row
    mend: Callable[[list[str]], list[str] | None] | None = None  #: a row of another length
    guessed: Collection[str] = ()  #: the columns whose type rests on the first rows alone
    rounded: Collection[str] = ()  #: those of floats, whose large whole numbers deserve a warning
    _padded: bool = False  # the last block needed tidying, so the next probably does

    def parse(self, block: Block, wanted: Collection[str]) -> Columns:
        block = block.without_comments()
        return self.quickly(block.text, wanted) or self.slowly(block, wanted)

    def quickly(self, text: bytes, wanted: Collection[str]) -> Columns | None:
        """The columns, or None if anything about the rows is unusual."""
        from vdbtool.formats.text.arrow import read_columns

        if self.pick is not None:
            return None
        chosen = self._chosen(wanted)
        types = {index: _parsed_type(self.dtypes[index]) for index in chosen}
        read = partial(read_columns, self.dialect, types, len(self.names), self.spare)
        values = None if self._padded else read(text)
        if values is None:
            values = read(self.dialect.tidy(text))
            self._padded = values is not None
        if values is None:
            return None
        columns = {name: _cast(values[i], self.dtypes[i]) for i, name in chosen.items()}
        fits = all(
            column.dtype.kind == "f" or np.array_equal(column, values[index])
            for index, column in zip(chosen, columns.values(), strict=True)
        )
        watched = (columns[name] for name in (*self.guessed, *self.rounded) if name in columns)
        large = any(_beyond_floats(column).any() for column in watched if column.dtype.kind == "f")
        return columns if fits and not (large and _LONG_INTEGER.search(text)) else None

    def slowly(self, block: Block, wanted: Collection[str]) -> Columns:
        rows = [
            (line, self._fit(cells, line))
            for line, text in block.numbered()
            if (cells := self.dialect.split(text))
        ]
        columns = {}
        for index, name in self._chosen(wanted).items():
            dtype = self.dtypes[index]
            convert = self._float if dtype.kind == "f" else partial(self._integer, np.iinfo(dtype))
            values = [convert(cells[index], name, line) for line, cells in rows]
            columns[name] = _cast(np.array(values, _parsed_type(dtype)), dtype)
            for row in np.flatnonzero(_beyond_floats(columns[name])) if dtype.kind == "f" else ():
                self._check_rounding(rows[row][1][index], name, rows[row][0])
        return columns

    def _chosen(self, wanted: Collection[str]) -> dict[int, str]:
        return {i: name for i, name in enumerate(self.names) if name and name in wanted}

    def _fit(self, cells: list[str], line: int) -> list[str]:
        cells = cells if self.pick is None else self.pick(cells)
        if len(cells) >= len(self.names) and not any(cells[len(self.names) :]):
            return cells
        if self.mend and (mended := self.mend(cells)):
            return mended
        if stray := CONTROL_BYTE.search("".join(cells)):
            raise self._fault(line, f"it holds the control byte {stray[0]!r}")
        raise self._fault(line, f"expected {len(self.names)} values, found {len(cells)}")

    def _float(self, cell: str, name: str, line: int) -> float:
        value = self.dialect.number(cell)
        if value is None:
            hint = f" where {self.dialect.decimal!r} marks decimals" if looks_numeric(cell) else ""
            hint = ", and not UTF-8: see `text_encoding=`" if "\ufffd" in cell else hint
            raise self._fault(line, f"{name} is {cell[:40]!r}, not a number{hint}")
        return value

    def _integer(self, bounds: np.iinfo, cell: str, name: str, line: int) -> int:
        value = self._float(cell, name, line)
        if value.is_integer():
            exact = exact_integer(cell) or int(value)
            if bounds.min <= exact <= bounds.max:
                return exact
        raise self._misfit(cell, name, line, bounds.dtype)

    def _check_rounding(self, cell: str, name: str, line: int) -> None:
        if (exact := exact_integer(cell)) is None or abs(exact) <= _EXACT_FLOATS:
            return
        if name in self.guessed:
            raise self._misfit(cell, name, line, np.dtype(np.float64))
        if name in self.rounded and exact != int(float(exact)):
            self.rounded = [other for other in self.rounded if other != name]
            self.stream.warn(
                f"whole numbers of {name} are rounded, as is {cell}, since it also holds "
                "fractions or gaps and is read as float64"
            )

    def _misfit(self, cell: str, name: str, line: int, dtype: np.dtype) -> VdbtoolError:
        cause = f"{name} is {cell[:40]!r}, which {dtype} cannot hold"
        if name not in self.guessed:
            return self._fault(line, cause)
        remedy = "save it as a file, which unlike a pipe can be read again in a wider type"
        error = TooNarrowError(self._fault(line, cause).cause, remedy)
        error.column = name, dtype.name
        return error

    def _fault(self, line: int, cause: str) -> VdbtoolError:
        return self.stream.fault(f"line {line:,}: {cause}", "correct or remove that line")


@dataclass
class RowReader(FieldReader):
    """``declared`` rows from the next line on, or with None as many as there are."""

    lines: Lines
    format: str
    parser: RowParser
    declared: int | None
    noun: str = "points"

    def __post_init__(self) -> None:
        self.fields = {
            n: t for n, t in zip(self.parser.names, self.parser.dtypes, strict=True) if n
        }

    def sample(self, names: Collection[str]) -> Fields:
        return self.parser.parse(self.lines.peek().first(self.declared), names)

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        if self.declared is None:
            yield from map_ahead(partial(self.parser.parse, wanted=names), self.lines.take())
        else:
            yield from self.counted(self.declared, names)
            self.check_end()

    def counted(self, declared: int, names: Collection[str]) -> Iterator[Columns]:
        """Exactly ``declared`` rows. Some lines are blank, so it may take several rounds."""
        found, parse = 0, partial(self.parser.parse, wanted=names)
        while found < declared:
            if not self.next_row():
                cause = f"{declared:,} {self.noun} declared, {found:,} found"
                raise self.lines.stream.fault(cause, "copy the file again, or correct the count")
            for columns in map_ahead(parse, self.lines.take(declared - found)):
                found += len(next(iter(columns.values())))
                yield columns

    def next_row(self) -> list[str]:
        """Move to the next line that has cells, and return them. There are none at the end."""
        return next_row(self.lines, self.parser.dialect)

    def check_end(self) -> None:
        if self.next_row():
            raise self.surplus()

    def surplus(self) -> VdbtoolError:
        more = f"more follow from line {self.lines.peek().first_line:,}"
        cause = f"{self.declared:,} {self.noun} declared, but {more}"
        return self.lines.stream.fault(cause, "correct the count")


def next_row(lines: Lines, dialect: Dialect) -> list[str]:
    while (block := lines.peek()).text:
        for line, text in block.without_comments().numbered():
            if cells := dialect.split(text):
                lines.skip_to(line)
                return cells
        lines.skip_to(line + 1)
    return []


def _beyond_floats(values: np.ndarray) -> np.ndarray:
    """Where a float64 may stand for a 64-bit whole number that it does not equal."""
    size = abs(values.astype(np.float64, copy=False))
    return (size >= _EXACT_FLOATS) & (size <= 2.0**64)


def _parsed_type(dtype: np.dtype) -> np.dtype:
    """float64 holds every narrower type exactly, and lets a whole number be written as 255.0."""
    return dtype if dtype.itemsize == 8 else np.dtype(np.float64)


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return values.astype(dtype, copy=False)
