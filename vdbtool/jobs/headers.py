"""What the headers of several point files have in common."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from vdbtool.errors import warn
from vdbtool.formats.crs import are_same, title
from vdbtool.formats.las.notes import LasNotes, shared_notes


class FileHeader(NamedTuple):
    name: str
    format: str
    position_dtype: np.dtype
    attributes: dict[str, np.dtype]
    points: int | None
    crs: str | None
    las: LasNotes


def common_attributes(headers: list[FileHeader]) -> tuple[dict[str, np.dtype], dict[str, str]]:
    """The attributes that every file has, and for each of the others, a file that lacks it."""
    common, lacking = {}, {}
    for name in {name: None for header in headers for name in header.attributes}:
        shape = next(h.attributes[name].shape for h in headers if name in h.attributes)
        unlike = [h for h in headers if getattr(h.attributes.get(name), "shape", None) != shape]
        if unlike:
            lacking[name] = unlike[0].name
        else:
            base = reduce(np.promote_types, (h.attributes[name].base for h in headers))
            common[name] = np.dtype((base, shape))
            wide = (h.name for h in headers if h.attributes[name].base.str[1:] in ("i8", "u8"))
            if base.kind == "f" and (file := next(wide, None)):
                rounded = "float64 to suit the other inputs, which rounds whole numbers past 2^53"
                warn(f"{file}: its 64-bit {name} is read as {rounded}")
    return common, lacking


def common_crs(stated: Sequence[tuple[str, str | None]]) -> str | None:
    """The first coordinate system that any of these named inputs states."""
    systems = [(name, crs) for name, crs in stated if crs]
    for name, crs in systems:
        if not are_same(crs, systems[0][1]):
            warn(
                f"{name}: its coordinate system is {title(crs)}, not that of {systems[0][0]}, "
                f"{title(systems[0][1])}, which the grid will state; positions are not converted"
            )
            break
    return systems[0][1] if systems else None


def common_las(stated: Sequence[tuple[str, LasNotes]], has_time: bool) -> LasNotes:
    """What these named inputs all say. GPS times of two kinds cannot be told apart afterwards."""
    kinds = {"gps_time" in notes: name for name, notes in stated}
    if has_time and len(kinds) > 1:
        warn(
            f"{kinds[True]}: its GPS time is adjusted standard time, and that of {kinds[False]} is "
            "not said to be; they are joined as they are"
        )
    return shared_notes([notes for _, notes in stated])
