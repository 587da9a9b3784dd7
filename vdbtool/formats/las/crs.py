"""A LAS file's coordinate system, read and written: as WKT, or as GeoTIFF keys."""

import re
import struct
from collections.abc import Mapping

import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr

from vdbtool.errors import VdbtoolError

_WKT, _GEO_KEYS, _GEO_ASCII = 2112, 34735, 34737
_MODEL_TYPE, _GEOGRAPHIC, _PROJECTED, _VERTICAL = 1024, 2048, 3072, 4096
_CITATION = 1026
_CITATIONS = (3073, _CITATION, 2049)
_RECORD_BYTES = 65_535
_EPSG_CODES = range(1024, 32767)


def coordinate_system(records: Mapping[int, bytes]) -> str | None:
    """WKT, ``EPSG:n``, ``EPSG:n+m`` or a system's name, from projection records by their number."""
    if wkt := _text(records.get(_WKT, b"")):
        return wkt
    directory = records.get(_GEO_KEYS, b"")
    entries = list(struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8]))
    codes = {key: value for key, place, _, value in entries if place == 0}
    # The geographic system under a custom projection is not the system of the coordinates.
    projected = codes.get(_PROJECTED) or codes.get(_MODEL_TYPE) == 1
    horizontal = codes.get(_PROJECTED if projected else _GEOGRAPHIC, 0)
    if horizontal in _EPSG_CODES:
        vertical = codes.get(_VERTICAL, 0)
        return f"EPSG:{horizontal}" + (f"+{vertical}" if vertical in _EPSG_CODES else "")
    texts = {
        key: _text(records.get(_GEO_ASCII, b"")[start : start + length]).rstrip("|")
        for key, place, length, start in entries
        if place == _GEO_ASCII
    }
    return next(filter(None, map(texts.get, _CITATIONS)), None)


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace").strip()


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
        values = zip(names, [1 + degrees, *codes], strict=False)
        keys = [(key, 0, 1, value) for key, value in values]
    else:
        keys = [(_CITATION, _GEO_ASCII, len(text) + 1, 0)]
        header.vlrs.append(laspy.VLR("LASF_Projection", _GEO_ASCII, record_data=text + b"|\0"))
    directory = b"".join(struct.pack("<4H", *entry) for entry in [(1, 1, 0, len(keys)), *keys])
    header.vlrs.append(laspy.VLR("LASF_Projection", _GEO_KEYS, record_data=directory))
