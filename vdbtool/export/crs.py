"""State a coordinate system in a LAS header. ``clouds/crs.py`` reads the same three forms."""

import re
import struct

import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr

from vdbtool.errors import VdbtoolError

_GEO_KEYS, _GEO_ASCII = 34735, 34737
_MODEL_TYPE, _CITATION, _GEOGRAPHIC, _PROJECTED, _VERTICAL = 1024, 1026, 2048, 3072, 4096
_RECORD_BYTES = 65_535


def is_wkt(crs: str) -> bool:
    return bool(re.match(r"\s*\w+\s*[\[(]\s*\"", crs))


def describe_crs(header: laspy.LasHeader, crs: str | None, box: np.ndarray) -> None:
    """``crs`` is WKT, ``EPSG:n``, ``EPSG:n+m`` or a name. ``box`` holds the points."""
    header.global_encoding.wkt = is_wkt(crs) if crs else header.point_format.id >= 6
    if not crs:
        return
    text = crs.encode(errors="replace")
    if len(text) + 2 > _RECORD_BYTES:
        raise VdbtoolError(f"a coordinate system of {len(text):,} bytes does not fit a LAS header")
    if is_wkt(crs):
        header.vlrs.append(WktCoordinateSystemVlr(text.decode()))
        return
    match = re.fullmatch(r"EPSG:([0-9]+)(?:\+([0-9]+))?", crs)
    codes = [int(code) for code in match.groups() if code] if match else []
    if codes and max(codes) <= 65_535:
        # A code does not say what kind of system it is, but degrees are small numbers.
        degrees = bool((abs(box[:, :2]) <= (360, 90)).all())
        names = (_MODEL_TYPE, _GEOGRAPHIC if degrees else _PROJECTED, _VERTICAL)
        keys = [
            (key, 0, 1, value) for key, value in zip(names, [1 + degrees, *codes], strict=False)
        ]
    else:
        keys = [(_CITATION, _GEO_ASCII, len(text) + 1, 0)]
        header.vlrs.append(_projection_record(_GEO_ASCII, text + b"|\0"))
    directory = b"".join(struct.pack("<4H", *entry) for entry in [(1, 1, 0, len(keys)), *keys])
    header.vlrs.append(_projection_record(_GEO_KEYS, directory))


def _projection_record(number: int, data: bytes) -> laspy.VLR:
    return laspy.VLR("LASF_Projection", number, record_data=data)
