"""Print many rows at once, as tab-separated text or as a JSON object on each line.

A batch of rows is one string formatting, of a row's template repeated.
"""

import json
from collections.abc import Iterator, Mapping
from itertools import chain, count
from typing import Any, TypeAlias

import numpy as np

from vdbtool.wording import printable

#: Named arrays with a row each. Nested ones are an object, or in text their own columns.
NamedRows: TypeAlias = Mapping[str, "np.ndarray | NamedRows"]

_SPREAD = {"ijk": "ijk", "position": "xyz"}  # at the top level, these take three columns
_WORTH_ARROW = 1 << 14  # doubles in a column


def header(*tables: NamedRows) -> str:
    """The names of tables printed side by side. One that is taken gets a number: ``value_2``."""
    taken: dict[str, None] = {}
    for name in chain.from_iterable(map(_names, tables)):
        choices = chain([name], (f"{name}_{number}" for number in count(2)))
        taken[next(choice for choice in choices if choice not in taken)] = None
    return "\t".join(taken)


def _names(table: NamedRows, nested: bool = False) -> Iterator[str]:
    for name, column in table.items():
        if isinstance(column, Mapping):
            yield from _names(column, nested=True)
        elif name in _SPREAD and not nested:
            yield from _SPREAD[name]
        else:
            yield printable(name) or "unnamed"


def format_rows(table: NamedRows, as_json: bool) -> str:
    """Every row, each ending in a line feed. In text, a vector's components share a column."""
    template, count, cells = _template(table, as_json)
    return template * count % cells


def format_found(flag: str, found: np.ndarray, table: NamedRows, as_json: bool) -> str:
    """The column ``flag``, and then ``table``, which is null or empty where nothing was found."""
    kept = {flag: found[found], **_taken(table, found)}
    template, _, cells = _template(kept, as_json)
    nothing = {flag: False} | dict.fromkeys(table)
    empty = json.dumps(nothing) if as_json else "false" + "\t" * header(kept).count("\t")
    templates = np.array([empty.replace("%", "%%") + "\n", template], object)
    return "".join(templates[found.view(np.uint8)].tolist()) % cells


def _taken(table: NamedRows, rows: np.ndarray) -> NamedRows:
    return {n: _taken(c, rows) if isinstance(c, Mapping) else c[rows] for n, c in table.items()}


def _template(table: NamedRows, as_json: bool) -> tuple[str, int, tuple[Any, ...]]:
    """One row's line, the number of rows, and all their cells in order."""
    cells: list[list[Any]] = []
    template = (_json_template if as_json else _text_template)(table, cells)
    return template + "\n", len(cells[0]), tuple(chain.from_iterable(zip(*cells, strict=True)))


def _text_template(table: NamedRows, cells: list[list[Any]], nested: bool = False) -> str:
    parts = []
    for name, column in table.items():
        if isinstance(column, Mapping):
            parts.append(_text_template(column, cells, nested=True))
            continue
        components = _components(column)
        cells += map(_text_cells, components)
        gap = "\t" if name in _SPREAD and not nested else ","
        parts.append(gap.join(["%s"] * len(components)))
    return "\t".join(filter(None, parts))


def _json_template(table: NamedRows, cells: list[list[Any]]) -> str:
    parts = []
    for name, column in table.items():
        if isinstance(column, Mapping):
            value = _json_template(column, cells)
        else:
            components = _components(column)
            cells += map(_json_cells, components)
            value = ", ".join(['"%s"' if column.dtype.kind == "U" else "%s"] * len(components))
            value = f"[{value}]" if column.ndim > 1 else value
        parts.append(f"{json.dumps(name).replace('%', '%%')}: {value}")
    return "{" + ", ".join(parts) + "}"


def _components(column: np.ndarray) -> np.ndarray:
    return column.T if column.ndim > 1 else column[None]


def _text_cells(column: np.ndarray) -> list[Any]:
    """A float has the fewest digits that give it back in its own type."""
    if column.dtype.kind == "b":
        return np.array(["false", "true"], object)[column.view(np.uint8)].tolist()
    if column.dtype in (np.float16, np.float32):  # slow to spell, so each is spelled only once
        distinct, which = np.unique(column.view(f"u{column.itemsize}"), return_inverse=True)
        return distinct.view(column.dtype).astype(str).astype(object)[which].tolist()
    return (_doubles(column) if column.dtype == np.float64 else column).tolist()


def _doubles(column: np.ndarray) -> np.ndarray:
    """Objects that print as Python's floats do. Arrow spells most of them alike, and faster."""
    if len(column) < _WORTH_ARROW:
        return column.astype(object)
    from vdbtool.formats.text.writer import spelled

    with np.errstate(invalid="ignore"):
        size = abs(column := column.astype(np.float64))
        alike = (size >= 1e-4) & (size < 1e9) & (size != np.floor(size))  # no exponent, and no .0
    cells = np.empty(len(column), object)
    cells[alike] = np.array(spelled(column[alike]), object)
    cells[~alike] = column[~alike]
    return cells


def _json_cells(column: np.ndarray) -> list[Any]:
    """A float is exact as a float64, which is how JSON is read."""
    if column.dtype.kind != "f":
        return _text_cells(column)
    cells = _doubles(column)
    cells[~np.isfinite(column)] = "null"
    return cells.tolist()
