"""Benchmark rows as they are measured: a table, or a line of JSON each."""

import sys
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

from vdbtool.cli import console
from vdbtool.wording import printable

Row = Mapping[str, Any]  #: one measurement

#: For each heading, a format such as ``>8.2f``, and how to get a value that rows lack.
Headings = Mapping[str, str | tuple[str, Callable[[Row], Any]]]


def print_rows(rows: Iterable[Row], columns: Headings, json: bool, title: str) -> None:
    full = {k: (c, itemgetter(k)) if isinstance(c, str) else c for k, c in columns.items()}
    styles = [style for style, _ in full.values()]
    if not json:
        print(title, _line(styles, columns), sep="\n")
    for row in rows:
        if json:
            console.print_json(row)
        else:
            print(_line(styles, (value(row) for _, value in full.values())))
        sys.stdout.flush()


def _line(styles: list[str], values: Iterable[Any]) -> str:
    cells = []
    for style, value in zip(styles, values, strict=True):
        text = value is None or isinstance(value, str)
        width = style.partition(".")[0].rstrip(",")
        cells.append(format(printable(value or "-"), width) if text else format(value, style))
    return "  ".join(cells).rstrip()
