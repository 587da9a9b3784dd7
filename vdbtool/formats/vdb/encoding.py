"""The small parts of a ``.vdb`` file as bytes: strings, metadata and transforms."""

import struct
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from vdbtool.formats.vdb.layout import TYPE_DTYPES
from vdbtool.grid.transform import Transform

Metadata: TypeAlias = Mapping[str, str | bool | np.ndarray]

#: OpenVDB's name for each type of number or vector that we write.
TYPE_NAMES = {
    TYPE_DTYPES[name]: name
    for name in "int8 int16 int32 int64 float double vec3i vec3s vec3d".split()
}


def string(text: str) -> bytes:
    return _sized(text.encode(errors="replace"))


def metadata(items: Metadata) -> bytes:
    entries = (string(name) + _typed(value) for name, value in sorted(items.items()))
    return struct.pack("<I", len(items)) + b"".join(entries)


def transform_map(transform: Transform) -> bytes:
    scale = transform.matrix.diagonal()
    if transform.axis_aligned and scale.all():
        name = "ScaleTranslateMap" if np.ptp(scale) else "UniformScaleTranslateMap"
        with np.errstate(all="ignore"):
            numbers = [transform.origin, scale, abs(scale), 1 / scale, scale**-2, 0.5 / scale]
        return string(name) + np.array(numbers, "<f8").tobytes()
    matrix = np.eye(4)
    matrix[:3, :3], matrix[3, :3] = transform.matrix.T, transform.origin
    return string("AffineMap") + matrix.astype("<f8").tobytes()


def _typed(value: str | bool | np.ndarray) -> bytes:
    if isinstance(value, str):
        return string("string") + string(value)
    if isinstance(value, bool):
        return string("bool") + _sized(bytes([value]))
    return string(TYPE_NAMES[np.dtype((value.dtype, value.shape))]) + _sized(value.tobytes())


def _sized(content: bytes) -> bytes:
    return struct.pack("<I", len(content)) + content
