"""Coordinate systems, which we keep as text: WKT, ``EPSG:n``, ``EPSG:n+m`` or a mere name.

pyproj says what the text means. It is slow to load, so it is imported only once it is needed.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyproj import CRS


def is_wkt(crs: str) -> bool:
    return bool(re.match(r"\s*\w+\s*[\[(]\s*\"", crs))


@lru_cache(64)
def parse(crs: str) -> "CRS | None":
    """None for what PROJ does not know, and for a name, for which it would take any near match."""
    if not (is_wkt(crs) or re.match(r"\w+:[\w:+.]+$|\+proj=", crs)):
        return None
    import pyproj

    try:
        return pyproj.CRS(crs)
    except (pyproj.exceptions.CRSError, ValueError):
        return None


def parts(system: "CRS") -> "list[CRS]":
    """The horizontal system and perhaps a vertical one, with no hints on changing datum."""
    system = system.source_crs if system.is_bound and system.source_crs else system
    return [part for sub in system.sub_crs_list for part in parts(sub)] or [system]


@lru_cache(64)
def are_same(one: str, other: str) -> bool:
    """Whether two texts are one system, whatever their names and their order of axes."""
    if one == other or not (a := parse(one)) or not (b := parse(other)):
        return one == other
    return len(parts(a)) == len(parts(b)) and all(map(_same_part, parts(a), parts(b)))


def _same_part(a: "CRS", b: "CRS") -> bool:
    if a.equals(b, ignore_axis_order=True):  # which PROJ does only for degrees
        return True
    if a.is_projected and b.is_projected and a.coordinate_operation == b.coordinate_operation:
        axes = [
            {(x.direction, round(x.unit_conversion_factor, 12)) for x in s.axis_info}
            for s in (a, b)
        ]
        bases = a.geodetic_crs, b.geodetic_crs
        if axes[0] == axes[1] and bases[0] and bases[0].equals(bases[1], ignore_axis_order=True):
            return True
    return (a.to_epsg() or -1) == b.to_epsg()


def is_in_degrees(crs: str | None) -> bool:
    return bool(crs and (system := parse(horizontal(crs))) and system.is_geographic)


def horizontal(crs: str) -> str:
    """``EPSG:n`` for ``EPSG:n+m``. Old files have vertical codes that EPSG does not."""
    return re.sub(r"^(EPSG:\d+)\+\d+$", r"\1", crs)


def title(crs: str) -> str:
    """Such as ``WGS 84 / UTM zone 32N (EPSG:32632, metre)``."""
    if not (system := parse(crs)):
        return crs[:80]
    code = ":".join(system.to_authority() or ())
    units = dict.fromkeys(axis.unit_name for axis in system.axis_info)
    return f"{system.name[:120]} ({', '.join(filter(None, [code, *units]))})"
