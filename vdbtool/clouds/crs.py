"""A LAS file's coordinate system, from its WKT or its GeoTIFF keys."""

import struct
from collections.abc import Mapping

_WKT, _GEO_KEYS, _GEO_ASCII = 2112, 34735, 34737
_MODEL_TYPE, _GEOGRAPHIC, _PROJECTED, _VERTICAL = 1024, 2048, 3072, 4096
_CITATIONS = (3073, 1026, 2049)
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
