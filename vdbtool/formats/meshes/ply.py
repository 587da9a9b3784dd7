"""Binary PLY: the vertices as a table of points, and then the faces."""

from collections.abc import Collection
from functools import partial
from typing import BinaryIO

import numpy as np
from plyfile import PlyElement, PlyListProperty

from vdbtool.arrays import row_dtype
from vdbtool.formats.meshes.data import MeshData
from vdbtool.formats.ply import writer
from vdbtool.formats.table import Table, TableRows, free_name
from vdbtool.kernels.device import CPU
from vdbtool.threads import blocks

_FACE = np.dtype([("count", "u1"), ("vertices", "V12")])


def write(file: BinaryIO, mesh: MeshData) -> None:
    faces = PlyElement("face", [PlyListProperty("vertex_indices", "u1", "i4")], len(mesh.triangles))
    writer.write(file, _vertex_table(mesh), later=[faces])
    for span in blocks(len(mesh.triangles)):
        records = np.empty(span.stop - span.start, _FACE)
        records["count"], records["vertices"] = 3, mesh.triangles[span].view("V12")[:, 0]
        file.write(records.view(np.uint8).data)


def _vertex_table(mesh: MeshData) -> Table:
    columns = {"xyz": mesh.vertices, "normal": mesh.normals}
    if mesh.colors is not None:
        columns["color"] = mesh.colors
    for name, rows in mesh.channels.items():
        columns[free_name(name, columns)] = rows

    def read(span: slice, wanted: Collection[str]) -> TableRows:
        return {name: columns[name][span] for name in wanted}

    return Table(
        mesh.source,
        len(mesh.vertices),
        {name: row_dtype(rows) for name, rows in columns.items()},
        lambda: (partial(read, span) for span in blocks(len(mesh.vertices))),
        CPU,
        voxel_size=0,
    )
