"""The first rows of a table, and what they say of its columns."""

from collections.abc import Collection, Sequence

import numpy as np

from vdbtool.arrays import are_whole
from vdbtool.formats.clouds import names
from vdbtool.formats.text.dialect import exact_integer, looks_numeric
from vdbtool.formats.text.sniff import TextLayout


class ColumnSample:
    """The first rows, column by column. Columns at the end that are always empty do not count."""

    def __init__(self, layout: TextLayout) -> None:
        rows = [row for row in layout.rows if len(row) == layout.width]
        self.cells = [list(column) for column in zip(*rows, strict=True)]
        named = reach(layout.header or [])
        filled = reach(list(map(any, self.cells))) or named or 3
        self.width = max(filled, min(named, layout.width))
        self.cells = (self.cells + [[""] * len(rows)] * self.width)[: self.width]
        self._numbers = [list(map(layout.dialect.number, column)) for column in self.cells]
        self.values = np.array(self._numbers, np.float64).reshape(self.width, len(rows)).T

    def is_text(self, index: int) -> bool:
        """Whether most cells are words. A few among numbers are faults, and reported as such."""
        pairs = zip(self.cells[index], self._numbers[index], strict=True)
        words = [n is None and not looks_numeric(cell) for cell, n in pairs if cell]
        return 2 * sum(words) > len(words)

    def dtype(self, index: int, name: str, too_narrow: Collection[tuple[str, str]]) -> str | None:
        """The first type that holds these rows and has not failed later ones, if there is one."""
        values, exact = self.values[:, index], [*map(exact_integer, self.cells[index])]
        whole = [number for number in exact if number is not None]
        low, high, all_whole = min(whole, default=0), max(whole, default=0), None not in exact
        fits = {
            "int32": names.is_label(name) and are_whole(values) and (abs(values) < 2**31).all(),
            "float64": max(-low, high) <= 2**53,
            "int64": all_whole and low >= -(2**63) and high < 2**63,
            "uint64": all_whole and low >= 0 and high < 2**64,
        }
        return next((t for t, holds in fits.items() if holds and (name, t) not in too_narrow), None)

    def is_whole(self, index: int) -> bool:
        """Whether every cell is written as an integer."""
        return None not in map(exact_integer, self.cells[index])


def reach(values: Sequence[object]) -> int:
    """The length without the empty values at the end."""
    return max((index + 1 for index, value in enumerate(values) if value), default=0)
