"""The first rows of a table, and what they say of its columns."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from vdbtool.arrays import are_whole
from vdbtool.formats.clouds import names
from vdbtool.formats.text.dialect import exact_integer, is_word, looks_numeric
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


def evened(layout: TextLayout, named: int, has_columns: bool) -> tuple[TextLayout, bool]:
    """Rows of differing lengths cut to one, if what is cut is plainly no part of a point.

    That is a remark, or anything after ``--columns`` if every row goes on past them, as then says
    the second result. Otherwise a long row may be two, or have a name of two words before x.
    """
    least, most = (pick(map(len, layout.rows), default=0) for pick in (min, max))
    has_tails = has_columns and named < least < most
    if not has_tails:
        edges = (row[least - 1 : least + 1] for row in layout.rows if len(row) > least)
        in_remarks = all(any(is_word(cell, layout.dialect) for cell in edge) for edge in edges)
        if not (named and 3 <= least < most and in_remarks):
            return layout, False
    width = named if has_tails else least
    rows, header = [row[:width] for row in layout.rows], layout.header and layout.header[:width]
    return replace(layout, rows=rows, header=header, width=width), has_tails
