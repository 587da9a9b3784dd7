"""CSV with a header. Every number is written with the digits that give it back exactly."""

from typing import BinaryIO

import numpy as np
import pyarrow
import pyarrow.csv

from vdbtool.arrays import to_host
from vdbtool.formats.table import Table, TableRows
from vdbtool.wording import printable

_ROWS_ONLY = pyarrow.csv.WriteOptions(include_header=False, batch_size=1 << 14)
_FORMULA_MARKS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # spreadsheets take the full-width ones too


def write(file: BinaryIO, table: Table) -> None:
    fields = table.scalar_fields(_as_text)
    file.write(",".join(map(_quoted, fields)).encode() + b"\n")

    def lines(batch: TableRows) -> pyarrow.Buffer:
        batch = {name: to_host(column) for name, column in batch.items()}
        columns = {name: _widened(field.take(batch)) for name, field in fields.items()}
        text = pyarrow.BufferOutputStream()
        pyarrow.csv.write_csv(pyarrow.table(columns), text, _ROWS_ONLY)
        return text.getvalue()

    for text in table.map(table.columns, lines):
        file.write(text)


def spelled(doubles: np.ndarray) -> list[str]:
    """Contiguous float64 in their fewest digits. Arrow's own conversions would import pandas."""
    buffers, text = [None, pyarrow.py_buffer(doubles)], pyarrow.BufferOutputStream()
    column = pyarrow.Array.from_buffers(pyarrow.float64(), len(doubles), buffers)
    pyarrow.csv.write_csv(pyarrow.Table.from_arrays([column], ["doubles"]), text, _ROWS_ONLY)
    return text.getvalue().to_pybytes().decode().split()


def _as_text(name: str) -> str:
    """No cell is a formula, even where a spreadsheet splits the header at semicolons."""
    parts = printable(name).split(";")
    return ";".join("'" * part.lstrip(' "').startswith(_FORMULA_MARKS) + part for part in parts)


def _quoted(name: str) -> str:
    return name if name.isidentifier() else '"' + name.replace('"', '""') + '"'


def _widened(values: np.ndarray) -> np.ndarray:
    """Text is read as float64, where a float32's own shortest digits are another number."""
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64) if values.dtype.kind == "f" else values
