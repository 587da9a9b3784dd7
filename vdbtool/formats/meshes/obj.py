"""Wavefront OBJ. A colour follows its position as three fractions, which most readers take."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pyarrow
import pyarrow.compute
import pyarrow.csv

from vdbtool.formats.meshes.data import MeshData
from vdbtool.threads import blocks, map_ahead

_WORDS = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
_FRACTIONS = (np.arange(256) / 255).round(4)  # enough to tell the levels apart


def write(file: BinaryIO, mesh: MeshData) -> None:
    """Numbers have the fewest digits that give them back in their own type."""

    def vertices(span: slice) -> pyarrow.Buffer:
        colors = () if mesh.colors is None else _FRACTIONS.take(mesh.colors[span, :3].T)
        return _lines("v", [*mesh.vertices[span].T, *colors])

    def normals(span: slice) -> pyarrow.Buffer:
        return _lines("vn", mesh.normals[span].T.round(5))

    def faces(span: slice) -> pyarrow.Buffer:
        numbers = (pyarrow.array(c).cast("string") for c in mesh.triangles[span].T + np.int64(1))
        return _lines("f", (pyarrow.compute.binary_join_element_wise(n, n, "//") for n in numbers))

    for lines, rows in (vertices, mesh.vertices), (normals, mesh.normals), (faces, mesh.triangles):
        file.writelines(map_ahead(lines, blocks(len(rows))))


def _lines(keyword: str, columns: Iterable[object]) -> pyarrow.Buffer:
    table = pyarrow.table({str(number): column for number, column in enumerate(columns)})
    text = pyarrow.BufferOutputStream()
    keywords = pyarrow.repeat(keyword, len(table))
    pyarrow.csv.write_csv(table.add_column(0, "keyword", keywords), text, _WORDS)
    return text.getvalue()
