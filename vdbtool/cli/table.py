"""Benchmark rows as they are measured: a table, or a line of JSON each."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from vdbtool.cli import console
from vdbtool.wording import printable

Row = Mapping[str, Any]

#: For each heading, a format such as ``<12`` or ``>8.2f`` and how to get the value from a row.
Columns = Mapping[str, tuple[str, Callable[[Row], Any]]]


def print_rows(rows: Iterable[Row], columns: Columns, json: bool, title: str) -> None:
    if not json:
        print(title)
        print(_line(columns, columns))
    for row in rows:
        if json:
            console.print_json(row)
        else:
            print(_line(columns, (value(row) for _, value in columns.values())))
        sys.stdout.flush()


def _line(columns: Columns, values: Iterable[Any]) -> str:
    cells = []
    for (style, _), value in zip(columns.values(), values, strict=True):
        text = value is None or isinstance(value, str)
        width = style.partition(".")[0].rstrip(",")
        cells.append(format(printable(value or "-"), width) if text else format(value, style))
    return "  ".join(cells).rstrip()
