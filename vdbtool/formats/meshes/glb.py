"""Binary glTF 2.0: a chunk of JSON that describes one mesh, and a chunk of its arrays."""

import json
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.meshes.data import MeshData
from vdbtool.formats.table import ascii_word, first_changed, free_name
from vdbtool.kernels.device import CPU
from vdbtool.wording import byte_size, printable

MOST_BYTES = 2**32 - 1
_FLOAT, _UNSIGNED_INT, _ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 5126, 5125, 34962, 34963
_TYPES = {(): "SCALAR", (2,): "VEC2", (3,): "VEC3", (4,): "VEC4"}

#: For a mesh with no colours, which the default material would make a dark metal.
_CLAY = {
    "pbrMetallicRoughness": {
        "baseColorFactor": [0.6, 0.6, 0.6, 1],
        "metallicFactor": 0,
        "roughnessFactor": 0.6,
    },
    "doubleSided": True,
}


def write(file: BinaryIO, mesh: MeshData) -> None:
    attributes = {"POSITION": mesh.vertices, "NORMAL": mesh.normals}
    if mesh.colors is not None:
        attributes["COLOR_0"] = _linear(mesh.colors)
    for name, rows in mesh.channels.items():
        own = free_name(f"_{name.upper()}", attributes, ascii_word)
        attributes[own] = _as_floats(mesh.source, name, rows)
    arrays = [*attributes.values(), mesh.triangles.ravel()]
    text = json.dumps(_document(mesh, list(attributes), arrays), separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    binary = sum(array.nbytes for array in arrays)
    if (size := 12 + 8 + len(text) + 8 + binary) > MOST_BYTES:
        cause = f"the mesh takes {byte_size(size)}, and GLB holds {byte_size(MOST_BYTES)}"
        raise VdbtoolError(f"{mesh.source}: {cause}", "write PLY")
    file.write(struct.pack("<4sIII4s", b"glTF", 2, size, len(text), b"JSON") + text)
    file.write(struct.pack("<I4s", binary, b"BIN"))
    file.writelines(np.ascontiguousarray(array).data for array in arrays)


def _document(mesh: MeshData, names: list[str], arrays: Sequence[np.ndarray]) -> dict[str, Any]:
    """``arrays`` are the attributes of these ``names``, and then the indices."""
    views, accessors, offset = [], list[dict[str, Any]](), 0
    for number, rows in enumerate(arrays):
        is_attribute = number < len(names)
        target = _ARRAY_BUFFER if is_attribute else _ELEMENT_ARRAY_BUFFER
        views.append(dict(buffer=0, byteOffset=offset, byteLength=rows.nbytes, target=target))
        kind, shape = _FLOAT if is_attribute else _UNSIGNED_INT, _TYPES[rows.shape[1:]]
        accessors.append(dict(bufferView=number, componentType=kind, count=len(rows), type=shape))
        offset += rows.nbytes
    accessors[0]["min"], accessors[0]["max"] = CPU.measure.ranges(mesh.vertices).tolist()
    primitive = {"attributes": {name: n for n, name in enumerate(names)}, "indices": len(names)}
    label = printable(mesh.name) or "mesh"
    document = {
        "asset": {"version": "2.0", "generator": "vdbtool"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "name": label}],
        "meshes": [{"primitives": [primitive], "name": label}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": offset}],
    }
    if mesh.colors is None:
        primitive["material"], document["materials"] = 0, [_CLAY]
    return document


def _linear(colors: np.ndarray) -> np.ndarray:
    """A vertex's colour is in linear light. Alpha already is."""
    levels = np.arange(256) / 255
    light = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    linear = light.astype(np.float32)[colors]
    linear[:, 3:] = colors[:, 3:] / 255
    return linear


def _as_floats(source: str, name: str, rows: np.ndarray) -> np.ndarray:
    """An attribute is one to four finite float32. Doubles are rounded, and whole numbers never."""
    with np.errstate(all="ignore"):
        floats = rows.astype(np.float32)
    misfit: object = None
    if rows.shape[1:] not in _TYPES:
        misfit = f"{rows[0].size:,} numbers for each voxel"
    elif rows.dtype.kind != "f":
        misfit = first_changed(rows, floats.dtype)
    elif not np.isfinite(floats).all():
        misfit = rows[~np.isfinite(floats)][0]
    if misfit is not None:
        raise VdbtoolError(f"{source}: {name!r} holds {misfit}, which GLB cannot", "write PLY")
    if rows.dtype.kind == "f" and (error := np.abs(floats - rows).max(initial=0)):
        cause = f"GLB has only 32-bit floats, which change {name!r} by up to {error:.2g}"
        warn(f"{source}: {cause}; PLY keeps doubles")
    return floats
