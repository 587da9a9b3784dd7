"""Binary PLY. plyfile spells the header and the record; the records follow a batch at a time."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyProperty

from vdbtool.formats.table import Table, TableRows, ascii_word

_WIDER = {"float16": "f4", "int64": "f8", "uint64": "f8"}  # PLY has no such types


def write(file: BinaryIO, table: Table, later: Sequence[PlyElement] = ()) -> None:
    """The header also declares the ``later`` elements, whose records the caller adds."""
    fields = table.scalar_fields(ascii_word)
    types = {name: _WIDER.get(f.dtype.name, f.dtype.str[1:]) for name, f in fields.items()}
    properties = [PlyProperty(name, code) for name, code in types.items()]
    vertices = PlyElement("vertex", properties, table.count)
    file.write(PlyData([vertices, *later], byte_order="<").header.encode() + b"\n")
    record, misfit = np.dtype(vertices.dtype("<")), ("no PLY type can", "export to NPZ or CSV")

    def records(batch: TableRows) -> np.ndarray:
        columns = {
            name: table.exactly(field.column, field.take(batch), record[name], *misfit)
            for name, field in fields.items()
        }
        return table.records(columns, record)

    for batch in table.map(table.columns, records):
        file.write(batch.view(np.uint8).data)
