"""Binary PLY. plyfile spells the header and the record; the records follow a batch at a time."""

from typing import BinaryIO

import numpy as np
from plyfile import PlyData, PlyElement, PlyProperty

from vdbtool.formats.table import Table, ascii_word, first_changed

_WIDER = {"float16": "f4", "int64": "f8", "uint64": "f8"}  # PLY has no such types


def write(file: BinaryIO, table: Table) -> None:
    fields = table.scalar_fields(ascii_word)
    types = {name: _WIDER.get(f.dtype.name, f.dtype.str[1:]) for name, f in fields.items()}
    properties = [PlyProperty(name, code) for name, code in types.items()]
    vertices = PlyElement("vertex", properties, table.count)
    file.write(PlyData([vertices], byte_order="<").header.encode() + b"\n")
    for batch in table.batches(table.columns):
        records = np.empty(len(batch["xyz"]), vertices.dtype("<"))
        for name, field in fields.items():
            values, stored = field.take(batch), records.dtype[name]
            if stored != field.dtype and (value := first_changed(values, stored)) is not None:
                raise table.misfit(field.column, value, "no PLY type can", "export to NPZ or CSV")
            records[name] = values
        file.write(records.data)
