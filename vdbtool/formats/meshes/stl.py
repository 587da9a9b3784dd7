"""Binary STL: each triangle with its own normal and corners, and nothing else."""

import struct
from typing import BinaryIO

import numpy as np

from vdbtool.errors import VdbtoolError
from vdbtool.formats.meshes.data import MeshData
from vdbtool.threads import blocks, map_ahead

MOST_TRIANGLES = 2**32 - 1
_RECORD = np.dtype([("normal", "<3f4"), ("corners", "<(3,3)f4"), ("attribute", "<u2")])


def write(file: BinaryIO, mesh: MeshData) -> None:
    if (count := len(mesh.triangles)) > MOST_TRIANGLES:
        cause = f"the mesh has {count:,} triangles, and STL holds {MOST_TRIANGLES:,}"
        raise VdbtoolError(f"{mesh.source}: {cause}", "write PLY")

    def records(span: slice) -> memoryview:
        corners = mesh.vertices.take(mesh.triangles[span], axis=0)
        a, b, c = np.ascontiguousarray(corners.transpose(1, 2, 0), np.float64)
        normals = np.cross(b - a, c - a, axis=0)
        lengths = np.sqrt((normals * normals).sum(axis=0))
        packed = np.zeros(len(corners), _RECORD)
        packed["normal"], packed["corners"] = (normals / np.where(lengths, lengths, 1)).T, corners
        return packed.view(np.uint8).data

    file.write(struct.pack("<80sI", b"vdbtool", count))  # "solid" would mean that it is text
    file.writelines(map_ahead(records, blocks(count, 1 << 14)))
