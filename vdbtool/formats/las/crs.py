"""A LAS file's coordinate system, read and written: as WKT, or as GeoTIFF keys."""

import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import laspy
from laspy.vlrs.known import WktCoordinateSystemVlr

from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.crs import horizontal, is_in_degrees, is_wkt, parse, parts
from vdbtool.formats.las.notes import parse_geo_keys

if TYPE_CHECKING:
    from pyproj import CRS

PROJECTION = "LASF_Projection"
_WKT, _GEO_KEYS, _GEO_DOUBLES, _GEO_ASCII = 2112, 34735, 34736, 34737
_MODEL_TYPE, _GEOGRAPHIC, _PROJECTED, _VERTICAL = 1024, 2048, 3072, 4096
_UNITS = {_PROJECTED: 3076, _VERTICAL: 4099}
_METRE = 9001
_CITATION = 1026
_CITATIONS = (3073, _CITATION, 2049)
_RECORD_BYTES = 65_535
_EPSG_CODES = range(1024, 32767)


def coordinate_system(records: Mapping[int, bytes]) -> tuple[str | None, dict[str, str]]:
    """WKT, ``EPSG:n``, ``EPSG:n+m`` or a system's name, from projection records by their number.

    Where GeoTIFF keys say more than that text does, their records come with it, in hexadecimal.
    """
    if wkt := _text(records.get(_WKT, b"")):
        return wkt, {}
    entries, codes = parse_geo_keys(records.get(_GEO_KEYS, b""))
    numbers = (n for n in (_GEO_KEYS, _GEO_DOUBLES, _GEO_ASCII) if n in records and entries)
    verbatim = {str(number): records[number][:_RECORD_BYTES].hex() for number in numbers}
    # The geographic system under a custom projection is not the system of the coordinates.
    kind = _PROJECTED if codes.get(_PROJECTED) or codes.get(_MODEL_TYPE) == 1 else _GEOGRAPHIC
    if codes.get(kind, 0) in _EPSG_CODES:
        keys = [key for key in (kind, _VERTICAL) if codes.get(key, 0) in _EPSG_CODES]
        crs = "EPSG:" + "+".join(str(codes[key]) for key in keys)
        crs = _in_units(crs, [codes.get(_UNITS.get(key, 0)) for key in keys])
        has_unit = codes.get(_UNITS[_VERTICAL], _METRE) == _METRE or (keys[1:] and parse(crs))
        is_all = has_unit and (codes.get(_MODEL_TYPE) != 3 or not is_in_degrees(crs))
        return crs, {} if is_all else verbatim
    texts = {
        key: _text(records.get(_GEO_ASCII, b"")[start : start + length]).rstrip("|")
        for key, place, length, start in entries
        if place == _GEO_ASCII
    }
    is_all = all(key in _CITATIONS for key, *_ in entries)
    return next(filter(None, map(texts.get, _CITATIONS)), None), {} if is_all else verbatim


def _in_units(crs: str, units: list[int | None]) -> str:
    """A file may state a unit for each part that is not its code's own. That takes WKT."""
    if not any(units) or len(stated := _coded_parts(crs)) != len(units):
        return crs
    import pyproj

    known = {u.code: u for u in pyproj.get_units_map("EPSG", "linear").values()}
    pieces = list(stated)
    for number, (piece, code) in enumerate(zip(pieces, units, strict=True)):
        unit = known.get(str(code))
        is_linear = piece.is_projected or piece.is_vertical
        if unit and is_linear and piece.axis_info[0].unit_code != unit.code:
            text = {key: v for key, v in piece.to_json_dict().items() if key not in ("id", "ids")}
            text["name"] += f" ({unit.name})"
            for axis in text["coordinate_system"]["axis"]:
                axis["unit"] = dict(
                    type="LinearUnit",
                    name=unit.name,
                    conversion_factor=unit.conv_factor,
                    id=dict(authority="EPSG", code=code),
                )
            text["coordinate_system"].pop("id", None)
            pieces[number] = pyproj.CRS.from_json_dict(text)
    if all(map(pyproj.CRS.is_exact_same, pieces, stated)):
        return crs
    name = " + ".join(piece.name for piece in pieces)
    return _as_wkt(pyproj.crs.CompoundCRS(name, pieces) if pieces[1:] else pieces[0])


def _coded_parts(crs: str) -> "list[CRS]":
    """The systems that ``EPSG:n`` or ``EPSG:n+m`` names, if each is a single one."""
    codes = crs[5:].split("+") if re.fullmatch(r"(?i)EPSG:\d{4,5}(\+\d{4,5})?", crs) else []
    systems = [system for code in codes if (system := parse(f"EPSG:{code}"))]
    return systems if sum(len(parts(s)) for s in systems) == len(systems) == len(codes) else []


def _as_wkt(system: "CRS") -> str:
    """LAS asks for version 1, which cannot express every system."""
    from pyproj.exceptions import CRSError

    with suppress(CRSError):
        return system.to_wkt("WKT1_GDAL") or system.to_wkt()
    return system.to_wkt()


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace").strip()


def describe_crs(header: laspy.LasHeader, crs: str | None, verbatim: Mapping[str, str]) -> None:
    """Point formats from 6 on take only WKT. The others keep the input's kind of record."""
    is_new = header.point_format.id >= 6
    header.global_encoding.wkt = is_new or bool(crs and is_wkt(crs) and not verbatim)
    if not is_new and not verbatim and (keys := _keys_of(crs or "")):
        verbatim = _directory(keys)
    elif crs and not is_wkt(crs) and (is_new or not verbatim):
        if not (system := parse(crs)) and (system := parse(horizontal(crs))):
            warn(f"the vertical code of {crs} is unknown, so it is left out of the WKT")
        if system:
            crs, header.global_encoding.wkt = _as_wkt(system), True
    if crs and header.global_encoding.wkt:
        wkt = crs if is_wkt(crs) else 'LOCAL_CS["{}"]'.format(crs.replace('"', '""'))
        header.vlrs.append(WktCoordinateSystemVlr(_fitting(wkt).decode()))
        if verbatim:
            kind = f"point format {header.point_format.id} takes no GeoTIFF keys"
            warn(f"{kind}, so a custom projection or unit of height in the input's is left out")
        return
    if crs and not verbatim:
        text = _fitting(crs)
        verbatim = _directory([(_CITATION, _GEO_ASCII, len(text) + 1, 0)])
        verbatim[str(_GEO_ASCII)] = (text + b"|\0").hex()
    for number, record in verbatim.items():
        header.vlrs.append(laspy.VLR(PROJECTION, int(number), record_data=bytes.fromhex(record)))


def _keys_of(crs: str) -> list[tuple[int, int, int, int]]:
    """The kind of system, its codes and their units. There are none if codes do not describe it."""
    if not (match := re.fullmatch(r"(?i)EPSG:(\d{4,5})(?:\+(\d{4,5}))?", crs)):
        return []
    values: dict[int, int] = {}
    for code, usual in zip(match.groups(), (_PROJECTED, _VERTICAL), strict=True):
        part = parse(f"EPSG:{code}") if code else None
        if (part and part.is_compound) or int(code or 0) >> 16:
            return []
        key = _GEOGRAPHIC if part and (part.is_geographic or part.is_geocentric) else usual
        values |= {key: int(code)} if code else {}
        if usual == _PROJECTED:
            values[_MODEL_TYPE] = 1 if key == usual else 3 if part and part.is_geocentric else 2
        if part and key in _UNITS and part.axis_info and part.axis_info[0].unit_code.isdecimal():
            values[_UNITS[key]] = int(part.axis_info[0].unit_code)
    return [(key, 0, 1, value) for key, value in sorted(values.items())]


def _directory(keys: list[tuple[int, int, int, int]]) -> dict[str, str]:
    entries = [(1, 1, 0, len(keys)), *keys]
    return {str(_GEO_KEYS): b"".join(struct.pack("<4H", *entry) for entry in entries).hex()}


def _fitting(crs: str) -> bytes:
    text = crs.encode(errors="replace")
    if len(text) + 2 > _RECORD_BYTES:
        raise VdbtoolError(f"a coordinate system of {len(text):,} bytes does not fit a LAS header")
    return text
